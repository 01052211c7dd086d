"""The recipes for tables."""

from collections.abc import Mapping
from typing import Any

from gymnasium import Space

# fmt: off
_PAPER_TABULAR = {
    "gamma": 0.95, "rate_exponent": 0.8, "final_learning_rate": 0, "final_epsilon": 0, "exploration_steps": 0,
    "schedule_steps": 100_000,
}
_TUNED_TABULAR = {"rate_exponent": 0.4, "final_learning_rate": 0.01, "final_epsilon": 0.1, "schedule_steps": 100_000}
# fmt: on


def for_tabular(recipe: str, observations: Space, actions: Space, given: Mapping[str, Any]) -> dict[str, Any]:
    if recipe == "paper":
        return dict(_PAPER_TABULAR)
    return _TUNED_TABULAR | {"exploration_steps": given.get("schedule_steps", _TUNED_TABULAR["schedule_steps"]) // 2}
