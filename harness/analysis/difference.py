"""Two policies' returns on the same seeds: which is better, and how sure that is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np

from harness.analysis.statistics import Mean, pooled_mean, samples_needed

_WORST = 3
_DIGITS = 12


class Standing(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    SAME = "the same"
    CANNOT_TELL = "cannot tell"


@dataclass(frozen=True)
class Pair:
    episode: int
    seed: int
    """What the environment was reset with."""
    ours: float
    theirs: float


@dataclass(frozen=True)
class Against:
    """The other side's results. The `difference` is our return less theirs."""

    name: str
    version: int | None
    returns: list[float]
    mean_return: float
    difference: Mean
    spread: float | None
    """The standard deviation of the episodes' differences."""
    verdict: Standing
    episodes_needed: int | None
    worst: list[Pair]

    def clears(self, gain: float) -> bool:
        """Whether the whole interval is above `gain`. One episode has no interval."""
        return self.difference.ci is not None and self.difference.ci[0] > gain

    def episodes_to_tell(self, gain: float) -> int | None:
        return _episodes_to_tell(self.difference, self.spread, len(self.returns), gain)


def compare(
    name: str, version: int | None, ours: Sequence[float], theirs: Sequence[float], seeds: Sequence[int]
) -> Against:
    # The same rewards, summed in another order, differ in their last digits.
    largest = np.abs([ours, theirs]).max()
    gains = np.subtract(ours, theirs).round(_DIGITS - math.ceil(math.log10(largest or 1)))
    is_constant = len(gains) > 1 and not np.ptp(gains)
    first = float(gains[0])
    difference = Mean(first, (first, first)) if is_constant else pooled_mean(gains, np.ones(len(gains)))
    low, high = difference.ci or (-math.inf, math.inf)
    if low > 0 or high < 0:
        verdict = Standing.BETTER if low > 0 else Standing.WORSE
    else:
        verdict = Standing.SAME if low == high else Standing.CANNOT_TELL
    spread = float((gains - first).std(ddof=1)) if difference.ci else None
    needed = _episodes_to_tell(difference, spread, len(gains), 0)
    worst = [Pair(at, seeds[at], ours[at], theirs[at]) for at in gains.argsort(kind="stable")[:_WORST].tolist()]
    return Against(name, version, list(theirs), float(np.mean(theirs)), difference, spread, verdict, needed, worst)


def _episodes_to_tell(difference: Mean, spread: float | None, played: int, gain: float) -> int | None:
    """None if the interval already lies to one side of `gain`, or if no number of episodes is likely to move it."""
    if not (difference.ci and spread and difference.ci[0] <= gain <= difference.ci[1]):
        return None
    return samples_needed(abs(difference.mean - gain), spread, played)
