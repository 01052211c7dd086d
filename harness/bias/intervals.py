"""Intervals for a mean over steps, with episodes as the samples."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from harness.statistics import Interval

_RESAMPLES = 1000
# With more episodes, resampling is slow and changes little.
_MOST_RESAMPLED = 500
# A resample of near-equal episodes has almost no error, and would stretch the interval without end.
_SMALLEST_ERROR_SHARE = 0.2


@dataclass(frozen=True)
class Mean:
    mean: float
    ci: Interval | None


def pooled_mean(totals: np.ndarray, counts: np.ndarray) -> Mean:
    """sum(totals) / sum(counts), with a 95% interval that spans Student's and the studentised bootstrap's.

    Episodes' total errors are skewed, and on such data a percentile bootstrap of 10 to 20 covers only 87 to 90%.
    """
    episodes = len(totals)
    if episodes < 2:
        return Mean(float(totals[0] / counts[0]), None)
    mean, error = _with_error(totals, counts)
    below = above = stats.t.ppf(0.975, episodes - 1)
    if error and episodes <= _MOST_RESAMPLED:
        picks = np.random.default_rng(0).integers(episodes, size=(_RESAMPLES, episodes))
        means, errors = _with_error(totals[picks], counts[picks])
        low, high = np.quantile((means - mean) / np.maximum(errors, _SMALLEST_ERROR_SHARE * error), [0.025, 0.975])
        below, above = max(below, high), max(above, -low)
    return Mean(float(mean), (float(mean - below * error), float(mean + above * error)))


def _with_error(totals: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ratio and its standard error, over the last axis."""
    episodes, steps = totals.shape[-1], counts.sum(-1)
    mean = totals.sum(-1) / steps
    squares = np.square(totals - mean[..., None] * counts).sum(-1)
    return mean, np.sqrt(squares * episodes / (episodes - 1)) / steps
