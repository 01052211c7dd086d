"""Values as averages that forget no reward.

An entry is `mean reward + gamma * share of steps that went on * V`. The first two are facts about the environment, so
all tries weigh alike. Only V, the mean value of the states that came next, changes with learning and has to forget.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from agentd.algorithms.settings import TabularSettings
from agentd.learners.tabular.compiling import inlined, unsigned

# V's n-th step size is (H + 1) / (H + n) (Jin et al. 2018). H is this many times the entry's own horizon.
_HASTE = 2.0
# A long horizon would keep that near 1 for hundreds of tries, so it is at most n^-this.
_RATE_EXPONENT = 0.375
_LONGEST_HORIZON = 1000.0
_SLOWEST_HORIZON_RATE = 0.05
# The largest reward counts for at most this many times the second largest, so that one glitch cannot decide all.
_FENCE = 100.0


class Averages(NamedTuple):
    rewards: np.ndarray  # [states, members, actions], as are the next two
    continued: np.ndarray  # tries that did not terminate
    ahead: np.ndarray  # V
    horizons: np.ndarray  # [states, actions]: the discounted steps that may follow, for which errors are passed on
    largest: np.ndarray  # the reward of the largest size, and what it counts for
    largest_at: np.ndarray  # the state, member and action that earned it

    @classmethod
    def fresh(cls, states: int, members: int, actions: int, settings: TabularSettings) -> Self | None:
        if not settings.averaging:
            return None
        shape = states, members, actions
        horizons = np.full((states, actions), 1 / max(1 - settings.gamma, 1 / _LONGEST_HORIZON))
        continued, largest_at = np.zeros(shape, np.int64), np.zeros(3, np.int64)
        return cls(np.zeros(shape), continued, np.zeros(shape), horizons, np.zeros(2), largest_at)

    def adopt(
        self, values: np.ndarray, counts: np.ndarray, rewards: np.ndarray, continued: np.ndarray, gamma: float
    ) -> None:
        """Sets each entry's parts so that they add up to its value."""
        self.continued[:] = continued.clip(0, counts)
        discounts = gamma * self.continued / counts.clip(1)
        self.rewards[:] = np.where(discounts, rewards, values) * (counts > 0)
        np.divide(values - self.rewards, discounts, out=self.ahead, where=discounts > 0)

    @staticmethod
    def size(states: int, members: int, actions: int) -> int:
        """In bytes."""
        return 8 * states * actions * (1 + 3 * members)


@inlined
def record(
    averages: Averages, counts: np.ndarray, entry: tuple, reward: float, value: float, next_state: int, discount: float
) -> None:
    """Takes in a try that `counts` already includes, and whose next state has this `value`."""
    state, member, action = entry
    count, horizon, following = counts[entry], averages.horizons[state, action], 0.0
    averages.rewards[entry] += (reward - averages.rewards[entry]) / count
    if discount:
        averages.continued[entry] += 1
        haste, continued = _HASTE * horizon, averages.continued[entry]
        step_size = min((haste + 1) / (haste + continued), continued**-_RATE_EXPONENT)
        averages.ahead[entry] += step_size * (value - averages.ahead[entry])
        following = _longest(averages.horizons[next_state], counts[next_state, member])
    rate = max(1 / count, _SLOWEST_HORIZON_RATE)
    averages.horizons[state, action] += rate * (min(discount * (1 + following), _LONGEST_HORIZON) - horizon)


@inlined
def _longest(horizons: np.ndarray, counts: np.ndarray) -> float:
    """Of the actions tried, if any: one that is illegal, or that a controller shuns, keeps its first guess for ever."""
    longest = -1.0
    for action in range(len(horizons)):
        if counts[action]:
            longest = max(longest, horizons[action])
    return horizons[0] if longest < 0 else longest


@inlined
def value_of(averages: Averages, entry: tuple, count: int, gamma: float) -> float:
    return averages.rewards[entry] + gamma * averages.continued[entry] / count * averages.ahead[entry]


@inlined
def fence(averages: Averages, entry: tuple, reward: float, second_size: float) -> tuple[float, tuple, float]:
    """What this reward counts for. Also where the largest earlier one was earned, and how much more that now counts."""
    largest, counted, at = averages.largest[0], averages.largest[1], averages.largest_at
    earlier = unsigned(at[0]), unsigned(at[1]), unsigned(at[2])
    limit = _FENCE * second_size if second_size else math.inf
    fenced, recounted = min(max(reward, -limit), limit), min(max(largest, -limit), limit)
    averages.largest[1] = recounted
    if abs(reward) > abs(largest):
        averages.largest[0], averages.largest[1] = reward, fenced
        at[0], at[1], at[2] = entry
    return fenced, earlier, recounted - counted
