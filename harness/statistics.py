"""Confidence intervals, over episodes and over the runs of a comparison."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy  # Its parts load on first use, and `eval` should not wait a second for `stats`.

Interval = tuple[float, float]


def mean_interval(values: Sequence[float]) -> Interval | None:
    """A 95% interval for the mean, resampling episodes. None with fewer than two."""
    episodes = len(values)
    if episodes < 2:
        return None
    # Plain percentiles are too narrow for a few episodes, so widen them as Student's t would.
    level = min(0.9999, 2 * scipy.special.ndtr(_student_reach(episodes)) - 1)
    return _bootstrap([np.asarray(values, float)], lambda group: group.mean(-1), level, 9_999, 2**20 // episodes)


def student_quantile(count: int) -> float:
    """Half of a 95% Student's t interval, in standard errors."""
    return scipy.special.stdtrit(count - 1, 0.975)


Strata = Sequence[Sequence[float]]
"""One score for each run, grouped by environment."""


@dataclass(frozen=True)
class Estimate:
    value: float
    ci: Interval | None


def stratified_mean(strata: Strata) -> Estimate:
    """Every environment weighs the same."""
    return _estimate(strata, lambda *groups: np.mean([group.mean(-1) for group in groups], 0))


def interquartile_mean(strata: Strata) -> Estimate:
    """The mean of the middle half of all the runs (Agarwal et al. 2021)."""
    return _estimate(strata, lambda *groups: scipy.stats.trim_mean(np.concatenate(groups, -1), 0.25, axis=-1))


def probability_of_improvement(ours: Strata, theirs: Strata) -> Estimate:
    """The chance that one of our runs beats one of theirs, on a random environment. A tie counts half."""

    def chance(*groups: np.ndarray) -> np.ndarray:
        pairs = zip(groups[: len(ours)], groups[len(ours) :], strict=True)
        return np.mean([(np.sign(x[..., :, None] - y[..., None, :]).mean((-2, -1)) + 1) / 2 for x, y in pairs], 0)

    found = _estimate([*ours, *theirs], chance)
    # When no runs overlap, every resample agrees, and that says nothing of how sure the figure is.
    if found.ci is None or found.ci[0] == found.ci[1]:
        return Estimate(found.value, None)
    return Estimate(found.value, (max(0.0, found.ci[0]), min(1.0, found.ci[1])))


def _estimate(strata: Strata, statistic: Callable[..., np.ndarray]) -> Estimate:
    """With a 95% interval that resamples each stratum on its own, unless one of them has a single run."""
    groups = [np.asarray(stratum, float) for stratum in strata]
    value, sizes = float(statistic(*groups)), [len(group) for group in groups]
    if min(sizes) < 2:
        return Estimate(value, None)
    spread = _bootstrap(groups, statistic, 0.95, 2_000, 2**22 // max(sizes) ** 2)
    # A resampled mean never leaves the range of the runs, and with a few runs the truth often does. So the
    # interval is stretched, not just taken at further percentiles. One stratum may hold all of the variance.
    stretch = _student_reach(min(sizes)) / scipy.special.ndtri(0.975)
    low, high = (float(value + (end - value) * stretch) for end in spread)
    return Estimate(value, (low, high))


def _bootstrap(
    groups: list[np.ndarray], statistic: Callable[..., np.ndarray], level: float, resamples: int, batch: int
) -> Interval:
    """The percentile interval. `statistic` takes each group as [resamples, size], up to `batch` resamples at once."""
    random, batch, found = np.random.default_rng(0), max(1, batch), []
    for done in range(0, resamples, batch):
        count = min(batch, resamples - done)
        found.append(statistic(*(group[random.integers(len(group), size=(count, len(group)))] for group in groups)))
    tail = (1 - level) / 2
    low, high = np.quantile(np.concatenate(found), [tail, 1 - tail])
    return float(low), float(high)


def _student_reach(count: int) -> float:
    """Half of a 95% Student's t interval, in bootstrap standard errors."""
    return student_quantile(count) * np.sqrt(count / (count - 1))
