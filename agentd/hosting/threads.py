"""How learners share the processor's cores with clients and with each other."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import ThreadpoolController

# Multiplications in one row's forward pass. Image networks are above this, and gain from threads.
_WORTH_THREADS = 5_000_000
_OPENMP = ThreadpoolController().select(user_api="openmp").lib_controllers


def give_way() -> None:
    """Lowers this thread's priority, or a step that wakes on its core would wait out its time slice."""
    thread = threading.get_native_id()
    os.setpriority(os.PRIO_PROCESS, thread, os.getpriority(os.PRIO_PROCESS, thread) + 10)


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
