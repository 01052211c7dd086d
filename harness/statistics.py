"""Confidence intervals over episodes."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

Interval = tuple[float, float]


def ratio_interval(totals: Sequence[float], counts: Sequence[float]) -> Interval | None:
    """A 95% interval for sum(totals) / sum(counts), resampling episodes. None with fewer than two."""
    episodes = len(totals)
    if episodes < 2:
        return None
    # Plain percentiles are too narrow for a few episodes, so widen them as Student's t would.
    reach = stats.t.ppf(0.975, episodes - 1) * np.sqrt(episodes / (episodes - 1))
    result = stats.bootstrap(
        (np.asarray(totals, float), np.asarray(counts, float)),
        lambda total, count, axis: total.sum(axis) / count.sum(axis),
        paired=True,
        method="percentile",
        confidence_level=min(0.9999, 2 * stats.norm.cdf(reach) - 1),
        batch=max(1, 2**20 // episodes),
        rng=np.random.default_rng(0),
    )
    return float(result.confidence_interval.low), float(result.confidence_interval.high)


def mean_interval(values: Sequence[float]) -> Interval | None:
    return ratio_interval(values, [1] * len(values))
