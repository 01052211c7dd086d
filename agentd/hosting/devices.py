"""Which device each agent gets."""

import logging
import re
from functools import cached_property

import torch

from agentd.hosting.kinds import AgentKind
from agentd_client.errors import InvalidInput

log = logging.getLogger(__name__)

_CPU = torch.device("cpu")
# With less work, launching a GPU's kernels and waiting for them would take as long as a CPU needs for it all.
_FEWEST_WEIGHTS, _FEWEST_WEIGHTS_TIMES_BATCH = 10_000_000, 25_000_000


class Devices:
    """`auto` gives a GPU only to agents that are large enough to gain by it."""

    def __init__(self, name: str) -> None:
        self.name = name.strip().lower()
        self._named = None if self.name == "auto" else _checked(self.name)

    def for_policy(self, kind: AgentKind) -> torch.device:
        return self._choose(kind.policy_bytes // 4 >= _FEWEST_WEIGHTS)

    def for_learner(self, kind: AgentKind) -> torch.device:
        batch = kind.spec.settings.get("batch_size", 0)
        return self._choose(kind.policy_bytes // 4 * batch >= _FEWEST_WEIGHTS_TIMES_BATCH)

    def _choose(self, is_large: bool) -> torch.device:
        return self._named or (self._largest if is_large else _CPU)

    @cached_property
    def _largest(self) -> torch.device:
        if not torch.cuda.is_available():
            return _CPU
        if reason := _without_kernels(torch.device("cuda")):
            log.warning("using the CPU: %s", reason)
            return _CPU
        return torch.device("cuda")


def _checked(name: str) -> torch.device:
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
