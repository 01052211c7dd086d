"""Figures over episodes and over the runs of a comparison, and the one interval that all of them have."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats

Interval = tuple[float, float]

Strata = Sequence[Sequence[float]]
"""One score for each run, grouped by environment."""


@dataclass(frozen=True)
class Mean:
    mean: float
    ci: Interval | None


@dataclass(frozen=True)
class Estimate:
    value: float
    ci: Interval | None


def interval(value: float, left_out: Sequence[np.ndarray], samples: int, tail: float = 0.025) -> Interval:
    """Student's t interval on the jackknife's standard error, lengthened on the side to which the samples skew.

    `left_out` has, for each stratum, the figure with each of its samples left out in turn. `samples` is one more
    than the degrees of freedom, and `tail` the chance of missing on each side. For a mean of symmetric samples, this
    is the textbook t interval.
    """
    pulls = np.concatenate([(each.mean() - each) * np.sqrt(1 - 1 / len(each)) for each in left_out])
    error = np.linalg.norm(pulls)
    if not error:
        return value, value
    reach = stats.t.isf(tail, samples - 1)
    # The first Cornish-Fisher term of a t statistic. A few samples may skew either way, so it never shortens a side.
    lean = np.sum((pulls / error) ** 3) * (2 * reach**2 + 1) / 6
    return float(value - (reach - min(lean, 0)) * error), float(value + (reach + max(lean, 0)) * error)


def pooled_mean(totals: np.ndarray, counts: np.ndarray, tail: float = 0.025) -> Mean:
    """sum(totals) / sum(counts): a mean over steps, with episodes as the samples. One episode gives no interval."""
    mean = float(totals.sum() / counts.sum())
    if len(totals) < 2:
        return Mean(mean, None)
    return Mean(mean, interval(mean, [(totals.sum() - totals) / (counts.sum() - counts)], len(totals), tail))


def mean_interval(values: Sequence[float], tail: float = 0.025) -> Interval | None:
    return pooled_mean(np.asarray(values, float), np.ones(len(values)), tail).ci


def samples_needed(distance: float, spread: float, taken: int) -> int | None:
    """About how many samples in all would put the interval to one side of a value that is `distance` from the mean.

    That happens four times in five, if the mean and the spread are true. None if it is over a million.
    """
    reach = stats.norm.isf(0.025) + stats.norm.ppf(0.8)
    if reach * spread >= 1000 * distance:
        return None
    # Two more make up for Student's t. An interval that skew has lengthened needs more than the formula says.
    needed = max((reach * spread / distance) ** 2 + 2, 2 * taken)
    step = 10 ** max(0, math.floor(math.log10(needed)) - 1)
    return math.ceil(needed / step) * step


def is_clearly_better(ours: Sequence[float], theirs: Sequence[float], tries: int) -> bool:
    """From returns on the same seeds, where ours are the best of `tries`.

    The tries share a 5% chance of calling an equal policy better (Bonferroni's correction).
    """
    gain = mean_interval(np.subtract(ours, theirs).tolist(), tail=0.05 / tries)
    return gain is not None and gain[0] > 0


def stratified_mean(strata: Strata) -> Estimate:
    """Every environment weighs the same."""
    return _estimate(strata, lambda groups: np.mean([group.mean() for group in groups]))


def interquartile_mean(strata: Strata) -> Estimate:
    """The mean of the middle half of all the runs (Agarwal et al. 2021)."""
    # Were one fewer trimmed when a run is left out, the extremes would count in the interval and not in the figure.
    trimmed = sum(map(len, strata)) // 4

    def middle(groups: list[np.ndarray]) -> np.floating:
        scores = np.sort(np.concatenate(groups))
        return scores[trimmed : len(scores) - trimmed].mean()

    return _estimate(strata, middle, ignored=2 * trimmed)


def probability_of_improvement(ours: Strata, theirs: Strata) -> Estimate:
    """The chance that one of our runs beats one of theirs, on a random environment. A tie counts half."""

    def chance(groups: list[np.ndarray]) -> np.floating:
        pairs = zip(groups[: len(ours)], groups[len(ours) :], strict=True)
        return np.mean([_share_beaten(own, np.sort(other)) for own, other in pairs])

    found = _estimate([*ours, *theirs], chance)
    # When no runs overlap, leaving one out changes nothing, and that says nothing of how sure the figure is.
    if found.ci is None or np.isclose(*found.ci):
        return Estimate(found.value, None)
    return Estimate(found.value, (max(0.0, found.ci[0]), min(1.0, found.ci[1])))


def _share_beaten(own: np.ndarray, ordered: np.ndarray) -> float:
    return (ordered.searchsorted(own, "left") + ordered.searchsorted(own, "right")).mean() / (2 * len(ordered))


def _estimate(strata: Strata, statistic: Callable[[list[np.ndarray]], np.floating], ignored: int = 0) -> Estimate:
    """With an interval, unless a stratum has a single run. The statistic leaves out `ignored` of the runs."""
    groups = [np.asarray(stratum, float) for stratum in strata]
    value = float(statistic(groups))
    if min(map(len, groups)) < 2:
        return Estimate(value, None)
    left_out = [
        np.array([statistic([*groups[:at], np.delete(group, run), *groups[at + 1 :]]) for run in range(len(group))])
        for at, group in enumerate(groups)
    ]
    # One stratum may hold all of the variance, so the smallest limits the degrees of freedom.
    samples = min(*map(len, groups), sum(map(len, groups)) - ignored)
    return Estimate(value, interval(value, left_out, samples))
