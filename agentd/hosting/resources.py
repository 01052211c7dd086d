"""The device and the memory that a host's agents share."""

import gc
import logging
import os
import re
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

import torch

from agentd_client.errors import InvalidInput, LimitExceeded

log = logging.getLogger(__name__)

Built = TypeVar("Built")


def _physical_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


@dataclass(frozen=True)
class Limits:
    agents: int = 1_000
    streams: int = 1_024
    agent_memory: int = field(default_factory=lambda: _physical_memory() // 2)
    total_memory: int = field(default_factory=lambda: _physical_memory() * 3 // 4)


def choose_device(name: str) -> torch.device:
    name = name.strip().lower()
    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
        if name == "cuda" and (reason := _without_kernels(torch.device(name))):
            log.warning("using the CPU: %s", reason)
            name = "cpu"
    if not re.fullmatch(r"cpu|cuda(:(0|[1-9][0-9]?))?", name):
        raise InvalidInput(f"unknown device {name!r}; use auto, cpu, cuda or cuda:N")
    device = torch.device(name)
    if device.type == "cuda" and (device.index or 0) >= torch.cuda.device_count():
        found = torch.cuda.device_count() or "no"
        raise InvalidInput(f"device {name} is not available (torch finds {found} CUDA devices); use --device cpu")
    if device.type == "cuda" and (reason := _without_kernels(device)):
        raise InvalidInput(f"{reason}, or use --device cpu")
    return device


def _without_kernels(device: torch.device) -> str | None:
    """Decided from torch's list, since trying a kernel would take memory on the GPU for every command."""
    built = torch.cuda.get_arch_list()
    targets = [found.groups() for target in built if (found := re.fullmatch(r"(sm|compute)_(\d+)([a-z]?)", target))]
    if not targets:
        return None  # ROCm
    major, minor = torch.cuda.get_device_capability(device)
    own = 10 * major + minor
    for kind, digits, suffix in targets:
        # Machine code runs on later GPUs of its generation, PTX on any later one, and an "a" target on just one.
        spans_generations = kind == "compute" and not suffix
        last = int(digits) if suffix == "a" else own if spans_generations else int(digits) // 10 * 10 + 9
        if int(digits) <= own <= last:
            return None
    return f"this torch has no kernels for the GPU (sm_{own}), only for {', '.join(built)}; install a build that has"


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

    def build(self, make: Callable[[], Built], size: int) -> Built:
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
