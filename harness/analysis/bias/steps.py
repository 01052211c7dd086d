"""Which steps of some episodes can be measured, their returns, and means over them."""

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np

from harness.analysis.episodes import Episode
from harness.analysis.statistics import Mean, pooled_mean

# A return counts once the rewards missing from its end would weigh less than this.
TAIL_WEIGHT = 0.005
LONGEST_RUN_ON = 10_000
# A position counts while at least this share of episodes is left to run far enough past it.
_FEWEST_UNCUT = 0.25


def horizon(gamma: float) -> float:
    """How many rewards a return needs."""
    if gamma in (0, 1):
        return math.inf if gamma else 1
    return math.floor(math.log(TAIL_WEIGHT) / math.log(gamma)) + 1


def run_on(gamma: float) -> int:
    """Steps to play past the time limit, so that every step before it can be measured."""
    return 0 if gamma == 1 else int(min(horizon(gamma) - 1, LONGEST_RUN_ON))


def discounted_returns(rewards: Sequence[float], gamma: float) -> np.ndarray:
    backwards = itertools.accumulate(reversed(rewards), lambda later, reward: reward + gamma * later)
    return np.fromiter(backwards, float, len(rewards))[::-1]


class Steps:
    """The measurable steps of all the episodes, end to end.

    Late steps have whole returns only in the episodes that happened to terminate, so keeping all of those would
    invent a bias. Each step is therefore weighted by the inverse of its chance of not being cut short, and
    positions where that chance is small are left out. When all episodes are cut at one limit, every weight is 1.
    """

    def __init__(self, episodes: Sequence[Episode], gamma: float, clipped: bool) -> None:
        lengths = np.array([len(episode.rewards) for episode in episodes])
        terminated = np.array([episode.terminated for episode in episodes])
        cuts, uncut = _chances_of_passing(lengths, terminated)
        self.cut = int(cuts[uncut[1:] < _FEWEST_UNCUT][0]) if uncut[-1] < _FEWEST_UNCUT else None
        limit, needed = episodes[0].limit, horizon(gamma)
        self.usable = limit if self.cut is None else int(max(0, min(limit, self.cut - needed + 1)))

        # The steps that count are the first ones of each episode. Narrow types matter at millions of steps.
        self._counts = counts = np.where(terminated, lengths, lengths - needed + 1).clip(0, self.usable).astype(int)
        self.episode = np.arange(len(episodes), dtype=np.int32).repeat(counts)
        self.position = np.concatenate([np.arange(count, dtype=np.int32) for count in counts])
        self.remaining = lengths.astype(np.int32).repeat(counts) - self.position
        self.terminates = terminated.repeat(counts)
        self.weights = 1 / uncut[np.searchsorted(cuts, self.position + np.minimum(self.remaining, needed))]

        self._gamma, self._starts = gamma, lengths.cumsum() - lengths
        self._all_errors, self.returns = np.empty(lengths.sum()), np.empty(counts.sum())
        for episode, start, count, end in zip(episodes, self._starts, counts, counts.cumsum(), strict=True):
            returns = discounted_returns(
                np.clip(episode.rewards, -1, 1).tolist() if clipped else episode.rewards, gamma
            )
            self._all_errors[start : start + len(returns)] = np.asarray(episode.estimates) - returns
            self.returns[end - count : end] = returns[:count]
        self.estimates = self.pick(episode.estimates for episode in episodes)
        self.errors = self.estimates - self.returns

    def __len__(self) -> int:
        return len(self.episode)

    def pick(self, columns: Iterable[Sequence[float]]) -> np.ndarray:
        """From one column for each episode."""
        return np.concatenate([np.asarray(one)[:count] for one, count in zip(columns, self._counts, strict=True)])

    def inherited(self, distance: int | np.ndarray) -> np.ndarray:
        """The part of each step's error that is born `distance` or more steps later."""
        later = self._all_errors.take(self._starts.repeat(self._counts) + self.position + distance, mode="clip")
        later *= self._gamma**distance
        later[distance >= self.remaining] = 0
        return later

    def average(self, values: np.ndarray, where: np.ndarray | slice = slice(None)) -> float:
        """Steps are pooled: a mean of episodes' means would overweight the short, unlucky ones."""
        return float(np.average(values[where], weights=self.weights[where]))

    def mean(self, values: np.ndarray, where: np.ndarray | slice = slice(None), tail: float = 0.025) -> Mean:
        """The average, with its interval."""
        episode, weights = self.episode[where], self.weights[where]
        totals, counts = np.bincount(episode, weights * values[where]), np.bincount(episode, weights)
        return pooled_mean(totals[counts > 0], counts[counts > 0], tail)


def _chances_of_passing(lengths: np.ndarray, terminated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lengths at which episodes were cut, and the chance of passing the first 0, 1, 2, ... of them uncut.

    This is the Kaplan-Meier estimate, with terminations as the censoring.
    """
    cuts, stopped = np.unique(lengths[~terminated], return_counts=True)
    passed = len(lengths) - np.searchsorted(np.sort(lengths), cuts, side="right")
    return cuts, np.cumprod([1, *(passed / (passed + stopped))])
