"""How learners share the processor's cores with clients and with each other."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import ThreadpoolController

from agentd.learners import passes

# Multiplications in one row's forward pass. Image networks are above this, and gain from threads.
_WORTH_THREADS = 5_000_000
_OPENMP = ThreadpoolController().select(user_api="openmp").lib_controllers


def give_way() -> None:
    """Makes this thread offer its core between kernels, or a step that wakes there would wait out a time slice."""
    # Unlike os.sched_yield in older Pythons, this lets go of the GIL meanwhile.
    passes.between_kernels.set(ctypes.CDLL(None).sched_yield)


@contextmanager
def threads_for(cost: int) -> Iterator[None]:
    """Keeps a small learner on one core.

    torch spreads even a copy of a small network over its OpenMP threads, which then spin: that wastes
    every other core, and is slower whenever a simulator is using one. Unlike `torch.set_num_threads`,
    this is quick, and affects only the calling thread.
    """
    usual = torch.get_num_threads()
    libraries = _OPENMP if cost < _WORTH_THREADS else []
    for library in libraries:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library in libraries:
            library.set_num_threads(usual)
