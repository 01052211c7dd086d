"""Table 1 of "Revisiting Overestimation Bias of Q-learning": its tasks, its rows and its figures."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from harness.envs.tabular import Bandit, Gridworld, ModelEnv, Roulette

RUNS = 1_000
GRIDWORLD_STEP_REWARDS = (-6, 4)


class Experiment(NamedTuple):
    make: Callable[..., ModelEnv]
    steps: int
    rate_exponent: float
    measure: str
    score: Callable[[Any, np.ndarray], np.ndarray]
    """From a simulation's curves and their step counts, [runs, marks]."""
    digits: int
    arguments: dict[str, Any] = {}  # noqa: RUF012 (never changed)


def _gridworld(size: int) -> Experiment:
    make, arguments = partial(Gridworld, size), {"step_rewards": GRIDWORLD_STEP_REWARDS}
    return Experiment(make, 50_000, 1.0, "mean reward a step", lambda runs, steps: runs.reward / steps, 3, arguments)


EXPERIMENTS = {
    "bandit": Experiment(Bandit, 10_000, 0.8, "max Q (the truth is 0)", lambda runs, steps: runs.highest_value, 3),
    "roulette": Experiment(
        Roulette, 1_000_000, 0.8, '% of steps that "leave"', lambda runs, steps: 100 * runs.first_actions / steps, 2
    ),
    "gridworld-3": _gridworld(3),
    "gridworld-4": _gridworld(4),
}


class TableRow(NamedTuple):
    label: str
    algo: str
    settings: dict[str, Any]
    published: dict[str, float]


def _row(label: str, algo: str, settings: dict[str, Any], *figures: float) -> TableRow:
    return TableRow(label, algo, settings, dict(zip(EXPERIMENTS, figures, strict=False)))


def _aq(m: int, n: int, *figures: float) -> TableRow:
    return _row(f"AQ({m},{n})", "aq", {"m": m, "n": n, "clock": "visits"}, *figures)


def _adaaq(tau: float, *figures: float) -> TableRow:
    return _row(f"AdaAQ({tau})", "adaaq", {"tau": tau}, *figures)


_PAPERS_BASELINES = "averaged", "maxmin", "self-correcting", "softmax", "weighted-double", "redq", "ebql", "adaeq"
_BASELINES = *_PAPERS_BASELINES, "order", "balanced", "steered"

ROWS = [
    _row("Q-learning", "q", {"members": 2}, 3.35, 40.83, -0.855, -0.941),
    _row("Double Q", "double-q", {}, -1.72, 26.15, -0.665, -0.845),
    _aq(1, 4, -0.882, 49.88, -0.535, -0.776),
    _aq(2, 4, -0.321, 83.73, -0.516, -0.744),
    _aq(4, 4, 0.472, 87.43, -0.492, -0.730),
    _aq(8, 4, 1.56, 77.83, -0.598, -0.774),
    _aq(16, 4, 2.59, 56.04, -0.733, -0.863),
    _aq(4, 1, 2.26, 63.32, -0.581, -0.797),
    _aq(4, 2, 1.37, 82.70, -0.527, -0.747),
    _aq(4, 8, -0.0704, 85.69, -0.580, -0.789),
    _aq(4, 16, -0.350, 78.26, -0.598, -0.828),
    _adaaq(1, 0.00414, 92.00, -0.160, -0.504),
    _adaaq(2, 0.00501, 90.53, -0.157, -0.497),
    _adaaq(5, 0.00932, 90.78, -0.125, -0.476),
    _adaaq(10, 0.0108, 91.24, -0.120, -0.493),
    _adaaq(100, 0.0161, 93.59, -0.150, -0.509),
    *(_row(f"{rule}-q", f"{rule}-q", {}) for rule in _BASELINES),
]

UNSTATED = (
    "Q-learning has two independent tables, one updated at random (members=2).",
    "AQ alternates on the updated table's visits to (s, a), not on the global step (clock=visits).",
    "Gridworld steps pay -6 or +4, not the printed -12 or +10 (step_rewards=-6,4).",
)


def known_reason(task: str, algo: str) -> str | None:
    """Why a cell is not expected to agree."""
    if algo == "adaaq" and task in ("bandit", "roulette"):
        return (
            "The published bandit and roulette runs scored each target by the size of its value, not by its TD error "
            "as Eq. 6 does. That favours values near zero, the true answer of both tasks. Ours follow Eq. 6."
        )
    return None
