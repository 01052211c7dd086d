"""The paper's Theorem 1: how much of a target's bias was carried over from earlier updates."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from agentd.simulation import Simulation
from agentd_client import InvalidInput
from harness.envs.tabular import Bandit
from harness.experiments.reproduce.runs import mean_and_error, run_seeds

EXAMPLE = {"learning_rate": 0.5, "rate_exponent": 0, "epsilon_exponent": 1, "initial_deviation": 1}
PUBLISHED = {"t": 4, "total": 1.28, "propagated": 1.06}
_MOST_VALUES = 10**7


@dataclass(frozen=True)
class Propagation:
    algo: str
    settings: dict[str, Any]
    runs: int
    seed: int
    steps: list[dict[str, float]]
    """For each t: `total`, `propagated` and `current`, each with its `_stderr`."""
    published: dict[str, float] | None


def split(total: np.ndarray, gamma: float, alpha: float) -> np.ndarray:
    """The propagated part, `gamma sum_{i<t} alpha (1 - alpha)^(t-i-1) z_i`, of `z` as [runs, steps]."""
    propagated = np.zeros_like(total)
    for t in range(1, total.shape[1]):
        propagated[:, t] = (1 - alpha) * propagated[:, t - 1] + gamma * alpha * total[:, t - 1]
    return propagated


def run(
    algo: str, settings: dict[str, Any], steps: int, runs: int, seed: int, on_steps: Callable[[int], None]
) -> Propagation:
    """On the bandit, whose true values are 0, all of `z_t = gamma max_a Q_t` is bias."""
    simulation = Simulation(algo, EXAMPLE | settings, Bandit().model)
    used = simulation.spec.settings
    if used["rate_exponent"]:
        raise InvalidInput("Theorem 1 needs a constant step size: set learning_rate, and leave rate_exponent at 0")
    if runs * steps > _MOST_VALUES:
        raise InvalidInput(f"--runs times --steps may be at most {_MOST_VALUES:,}")
    total = used["gamma"] * simulation.run(range(steps + 1), run_seeds(seed, runs), on_steps).highest_value
    propagated = split(total, used["gamma"], max(used["learning_rate"], used["final_learning_rate"]))
    columns: dict[str, Any] = {"t": range(steps + 1)}
    for name, part in {"total": total, "propagated": propagated, "current": total - propagated}.items():
        columns[name], columns[f"{name}_stderr"] = mean_and_error(part)
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    is_example = simulation.spec.algorithm == "q" and not settings
    return Propagation(simulation.spec.algorithm, used, runs, seed, rows, PUBLISHED if is_example else None)
