"""The memory that a host's agents share."""

import gc
import os
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field

import torch

from agentd_client.errors import LimitExceeded


def _physical_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


@dataclass(frozen=True)
class Limits:
    agents: int = 1_000
    streams: int = 1_024
    agent_memory: int = field(default_factory=lambda: _physical_memory() // 2)
    total_memory: int = field(default_factory=lambda: _physical_memory() * 3 // 4)


class Budget:
    """Charges each learner and policy its full size for as long as anything refers to it."""

    def __init__(self, limits: Limits, unload_idle: Callable[[], None]) -> None:
        self._limits, self._unload_idle = limits, unload_idle
        self._lock = threading.Lock()
        # Refunds come from the garbage collector, at any moment, and a dict's pop needs no lock.
        self._charges: dict[object, int] = {}

    @property
    def used(self) -> int:
        return sum(self._charges.copy().values())

    def build[Built](self, make: Callable[[], Built], size: int) -> Built:
        if size > self._limits.agent_memory:
            raise LimitExceeded(
                f"this agent needs {size / 1e9:,.3g} GB, and one may have {self._limits.agent_memory / 1e9:.3g} GB; "
                "lower replay_size, hidden or batch_size, or use a network where a table would be too large"
            )
        charge = object()
        if not self._reserve(charge, size):
            self._unload_idle()
            gc.collect()
            if not self._reserve(charge, size):
                raise LimitExceeded(
                    f"this needs {size / 1e9:.3g} GB, but agents in use hold {self.used / 1e9:.3g} GB "
                    f"of the {self._limits.total_memory / 1e9:.3g} GB for all"
                )
        try:
            # Tensors made under an embedded caller's inference mode could never be updated outside it.
            with torch.inference_mode(False):
                built = make()
        except BaseException:
            del self._charges[charge]
            raise
        weakref.finalize(built, self._charges.pop, charge)
        return built

    def _reserve(self, charge: object, size: int) -> bool:
        with self._lock:
            if self.used + size <= self._limits.total_memory:
                self._charges[charge] = size
            return charge in self._charges
