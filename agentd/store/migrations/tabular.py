"""Brings tabular agents from format 1 to format 2, in which `tuned` tables average their rewards."""

import math
from typing import Any

import numpy as np

_OLD_STEP_SIZES = {"learning_rate": 1, "rate_exponent": 0.4, "final_learning_rate": 0.01}


def settings(old: dict[str, Any], recipe: str) -> dict[str, Any]:
    """What the old `tuned` recipe chose is replaced. What a user chose keeps its meaning."""
    new = old | {"averaging": False, "normalise_rewards": False}
    if recipe != "tuned":
        return new
    if all(old.get(name, value) == value for name, value in _OLD_STEP_SIZES.items()):
        new |= {"averaging": True, "rate_exponent": 0.8, "final_learning_rate": 0.0}
    if old.get("initial_deviation", 0.01) == 0.01:
        new["initial_deviation"] = 0.0
    # Any other tau or c was given in the environment's units. AdaEQ is the rule with both a subset and a c.
    usual_c = 0.3 if "subset" in old else 1
    return new | {"normalise_rewards": old.get("tau", 1) == 1 and old.get("c", usual_c) == usual_c}


def policy(arrays: dict[str, Any], settings: dict[str, Any], steps: int) -> dict[str, Any]:
    """An old policy does not say where its steps went, so they are spread evenly."""
    q = arrays["q"][...]
    tries = np.full(q.shape, math.ceil(steps / q.size), np.int64)
    # How a value splits into reward and future is not known, so it stands for tries that paid it and ended.
    evidence = _remembered(tries) if settings["averaging"] else tries, q, np.zeros(q.shape)
    return arrays | {"evidence": np.stack(evidence, axis=-1, dtype=np.float64)}


def learner(
    arrays: dict[str, Any], values: dict[str, Any], settings: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    added = {"tables.reward_sizes": np.zeros(2)}
    if settings["averaging"]:
        counts = _remembered(arrays["tables.counts"][...])
        states, _, actions = counts.shape
        added |= {
            "tables.counts": counts,
            # As in `policy`, a value stands for tries that paid it and ended.
            "averages.rewards": np.where(counts, arrays["tables.values"][...], 0.0),
            "averages.continued": np.zeros_like(counts),
            "averages.ahead": np.zeros(counts.shape),
            "averages.horizons": np.full((states, actions), 1 / max(1 - settings["gamma"], 0.001)),
            "averages.largest": np.zeros(2),
            "averages.largest_at": np.zeros(3, np.int64),
        }
    return arrays | added, {"last_choice": None, "head_start": False} | values


def _remembered(tries: np.ndarray) -> np.ndarray:
    """A step size of a is as noisy as a mean of 2 / a - 1 tries. Counting more would preserve what it got wrong."""
    steps = np.maximum(tries.clip(1) ** -_OLD_STEP_SIZES["rate_exponent"], _OLD_STEP_SIZES["final_learning_rate"])
    return np.minimum(tries, (2 / steps - 1).round().astype(np.int64))
