"""Keeps small learners on one core.

torch spreads even a copy of a small network over its OpenMP threads, which then spin: that wastes every
other core, and is slower whenever a simulator is using one.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from threadpoolctl import ThreadpoolController

# Multiplications in one row's forward pass. Image networks are above this, and gain from threads.
_WORTH_THREADS = 5_000_000
_OPENMP = ThreadpoolController().select(user_api="openmp").lib_controllers


@contextmanager
def threads_for(cost: int) -> Iterator[None]:
    """Affects only the calling thread, unlike `torch.set_num_threads`, which is also slow."""
    usual = torch.get_num_threads()
    libraries = _OPENMP if cost < _WORTH_THREADS else []
    for library in libraries:
        library.set_num_threads(1)
    try:
        yield
    finally:
        for library in libraries:
            library.set_num_threads(usual)
