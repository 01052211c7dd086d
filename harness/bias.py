"""Bias: the agent's estimate Q(s, a) less the discounted return that it then really collects."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from harness.loop import Episode
from harness.statistics import Interval, ratio_interval

# A return counts once the rewards missing from its end would weigh less than this.
TAIL_WEIGHT = 0.005
LONGEST_RUN_ON = 10_000


@dataclass(frozen=True)
class Bias:
    """Means over all the steps measured. With none, they are None and `note` says why."""

    mean: float | None
    ci: Interval | None
    mean_estimate: float | None
    mean_discounted_return: float | None
    gamma: float
    steps: int
    note: str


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


def measure(episodes: Sequence[Episode], gamma: float, clipped: bool = False) -> Bias:
    """`clipped` says that the agent learned rewards clipped to [-1, 1], so those are what it estimates."""
    # The same steps count in every episode, even in one that terminated: keeping late steps only from
    # the episodes that happened to end would invent a bias.
    cut = min((len(episode.rewards) for episode in episodes if not episode.terminated), default=None)
    limit = episodes[0].limit
    usable = limit if cut is None else int(max(0, min(limit, cut - horizon(gamma) + 1)))
    if not usable:
        needs = "to their end" if gamma == 1 else f"for {horizon(gamma):,} steps"
        note = f"cannot tell: episodes are cut at {cut:,} steps, but gamma {gamma:g} needs them to run {needs}"
        return Bias(None, None, None, None, gamma, 0, note)

    # Steps are pooled: a mean of episodes' means would overweight the short, unlucky ones.
    counts = [min(usable, len(episode.rewards)) for episode in episodes]
    estimates = np.array([sum(episode.estimates[:usable]) for episode in episodes])
    rewards = (np.clip(episode.rewards, -1, 1).tolist() if clipped else episode.rewards for episode in episodes)
    returns = np.array([discounted_returns(seen, gamma)[:usable].sum() for seen in rewards])
    steps = sum(counts)
    notes = [f"episodes are cut at {cut:,} steps, so only each one's first {usable:,} count"] if usable < limit else []
    if clipped:
        notes.append("its rewards are clipped to [-1, 1], as the agent learned them")
    return Bias(
        mean=float((estimates - returns).sum() / steps),
        ci=ratio_interval((estimates - returns).tolist(), counts),
        mean_estimate=float(estimates.sum() / steps),
        mean_discounted_return=float(returns.sum() / steps),
        gamma=gamma,
        steps=steps,
        note="; ".join(notes),
    )
