"""The recipes for tables."""

from collections.abc import Mapping
from typing import Any

from gymnasium import Space

_PAPER = {"gamma": 0.95, "final_epsilon": 0, "exploration_steps": 0, "schedule_steps": 100_000}
# Zero is the only first value that suits rewards of any size.
_TUNED = {"normalise_rewards": True, "initial_deviation": 0, "final_epsilon": 0.1, "schedule_steps": 100_000}
_STEP_SIZES = {"learning_rate", "rate_exponent", "final_learning_rate"}


def for_tabular(recipe: str, observations: Space, actions: Space, given: Mapping[str, Any]) -> dict[str, Any]:
    if recipe == "paper":
        return dict(_PAPER)
    return _TUNED | {
        # Averaging would ignore a step size that was asked for.
        "averaging": _STEP_SIZES.isdisjoint(given),
        "exploration_steps": given.get("schedule_steps", _TUNED["schedule_steps"]) // 2,
    }
