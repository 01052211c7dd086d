"""Checks what Python callers pass, as the commands' options check what is typed."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from agentd.common import values
from agentd.common.options import LONGEST_HISTORY
from agentd_client import InvalidInput
from harness.envs.given import GivenTask
from harness.envs.task import Task

Folder = str | os.PathLike[str] | None


def count(name: str, value: Any, least: int = 1, most: int = values.LARGEST_COUNT) -> Any:
    """None stays None."""
    try:
        return None if value is None else values.count(value, least, most)
    except ValueError as error:
        raise InvalidInput(f"{name}: {error}") from None


def seed(value: Any) -> Any:
    return count("seed", value, 0, 2**128)


def folder(given: Folder) -> Path | None:
    return None if given is None else Path(given).expanduser()


def task(
    env: Any, arguments: Mapping[str, Any] | None, max_steps: int | None, wrappers: Sequence[str], history: int | None
) -> Task:
    wrappers = [wrappers] if isinstance(wrappers, str) else wrappers
    if not all(isinstance(wrapper, str) for wrapper in wrappers):
        raise InvalidInput("wrappers are texts such as 'module:Class'; to use an object, wrap the environment yourself")
    max_steps, history = count("max_steps", max_steps), count("history", history, most=LONGEST_HISTORY)
    named = Task.named(env if isinstance(env, str) else "", dict(arguments or {}), max_steps, wrappers, history)
    return named if isinstance(env, str) else GivenTask.of(env, named)
