"""Confidence intervals, over episodes and over the runs of a comparison."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

Interval = tuple[float, float]


def mean_interval(values: Sequence[float]) -> Interval | None:
    """A 95% interval for the mean, resampling episodes. None with fewer than two."""
    episodes = len(values)
    if episodes < 2:
        return None
    # Plain percentiles are too narrow for a few episodes, so widen them as Student's t would.
    reach = _student_reach(episodes)
    result = stats.bootstrap(
        (np.asarray(values, float),),
        np.mean,
        method="percentile",
        confidence_level=min(0.9999, 2 * stats.norm.cdf(reach) - 1),
        batch=max(1, 2**20 // episodes),
        rng=np.random.default_rng(0),
    )
    return float(result.confidence_interval.low), float(result.confidence_interval.high)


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
    return _estimate(strata, lambda *groups: stats.trim_mean(np.concatenate(groups, -1), 0.25, axis=-1))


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
    spread = stats.bootstrap(
        groups,
        lambda *resampled, axis: statistic(*resampled),
        n_resamples=2_000,
        method="percentile",
        batch=max(1, 2**22 // max(sizes) ** 2),
        rng=np.random.default_rng(0),
    ).confidence_interval
    # A resampled mean never leaves the range of the runs, and with a few runs the truth often does. So the
    # interval is stretched, not just taken at further percentiles. One stratum may hold all of the variance.
    stretch = _student_reach(min(sizes)) / stats.norm.ppf(0.975)
    low, high = (float(value + (end - value) * stretch) for end in spread)
    return Estimate(value, (low, high))


def _student_reach(count: int) -> float:
    """Half of a 95% Student's t interval, in bootstrap standard errors."""
    return stats.t.ppf(0.975, count - 1) * np.sqrt(count / (count - 1))
