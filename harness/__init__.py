"""Drives Gymnasium environments against agents, and reports scores and Q-value bias. See docs/harness.md."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.api.judging import evaluate
    from harness.api.training import train

__all__ = ["evaluate", "train"]

_HOMES = {"evaluate": "harness.api.judging", "train": "harness.api.training"}


def __getattr__(name: str) -> Any:
    """Late, so that `--help` waits for neither."""
    if name not in _HOMES:
        raise AttributeError(f"module 'harness' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*globals(), *__all__]
