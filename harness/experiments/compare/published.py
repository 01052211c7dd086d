"""The scores of "Revisiting Overestimation Bias of Q-learning" on its deep tasks."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Published:
    algorithm: str
    score: float
    best_baseline: float
    steps: int
    measure: str


_TRAINING, _GREEDY = "the last 100 training episodes", "10 greedy episodes of the -v2 task, with a SAC actor"

SCORES = {
    "pixelcopter": Published("adaadqn", 37.89, 30.13, 1_000_000, _TRAINING),
    "breakout": Published("adaadqn", 13.89, 10.64, 1_000_000, _TRAINING),
    "asterix": Published("adaadqn", 16.13, 9.77, 3_000_000, _TRAINING),
    "hopper": Published("adaaddpg", 3296.87, 3033.64, 300_000, _GREEDY),
    "ant": Published("adaaddpg", 3321.97, 2818.44, 500_000, _GREEDY),
    "walker2d": Published("adaaddpg", 4786.20, 4248.04, 1_000_000, _GREEDY),
}
