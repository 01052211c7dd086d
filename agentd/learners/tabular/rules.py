"""The rules of `agentd.targets` for one transition of a table, where a torch call would cost a hundred updates.

Q_k is the table that is being updated.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from agentd.learners.tabular.compiling import inlined, unsigned
from agentd.learners.tabular.draws import below


class Lookahead(NamedTuple):
    """What a rule may use. `values` and `previous` are [members, legal actions] at s'."""

    values: np.ndarray
    previous: np.ndarray
    member: int
    best: int  # argmax_a Q_k(s', a), found once for both rules of an alternation
    subset: int
    order: np.ndarray
    random: np.ndarray
    tau: float
    beta: float
    c: float
    rank: int


_RULES: list[Any] = []


def rule(function: Callable[[Lookahead], float]) -> int:
    """Gives a rule its number for `value_by`. Passed as functions, rules would defeat numba's cache."""
    _RULES.append(inlined(function))
    return len(_RULES) - 1


@inlined
def argmax(row: np.ndarray) -> int:
    best, highest = unsigned(0), row[0]
    for action in range(unsigned(1), unsigned(len(row))):
        best = action if row[action] > highest else best
        highest = max(highest, row[action])
    return best


@rule
def maximum(at: Lookahead) -> float:
    """`max_a Q_k(s', a)` (Watkins 1989)."""
    return at.values[at.member, at.best]


@rule
def double(at: Lookahead) -> float:
    """`Q_other(s', argmax_a Q_k(s', a))`, of two tables (van Hasselt 2010)."""
    return at.values[unsigned(not at.member), at.best]


@rule
def minimum(at: Lookahead) -> float:
    """`min_a Q_k(s', a)`."""
    lowest = math.inf
    for value in at.values[at.member]:
        lowest = min(lowest, value)
    return lowest


@rule
def averaged(at: Lookahead) -> float:
    """`max_a mean_i Q_i(s', a)` (Anschel et al. 2017)."""
    highest = -math.inf
    for action in range(at.values.shape[1]):
        highest = max(highest, total(at.values, action))
    return highest / len(at.values)


@rule
def maxmin(at: Lookahead) -> float:
    """`max_a min_i Q_i(s', a)` (Lan et al. 2020)."""
    return _maxmin(at.values, at.order)


@rule
def subset_maxmin(at: Lookahead) -> float:
    """Maxmin over `subset` random tables (REDQ, Chen et al. 2021; AdaEQ, Wang et al. 2021)."""
    order = at.order
    for place in range(at.subset):
        other = place + below(at.random, len(order) - place)
        order[place], order[other] = order[other], order[place]
    return _maxmin(at.values, order[: at.subset])


@rule
def order(at: Lookahead) -> float:
    """`max_a` of the tables' `rank`-th smallest `Q_i(s', a)` (Tan et al. 2024)."""
    highest = -math.inf
    for action in range(at.values.shape[1]):
        # That is the largest entry with fewer than `rank` below it.
        for value in at.values[:, action]:
            if value > highest:
                smaller = 0
                for other in at.values[:, action]:
                    smaller += other < value
                highest = value if smaller < at.rank else highest
    return highest


@rule
def self_correcting(at: Lookahead) -> float:
    """`Q(s', argmax_a [Q - beta (Q - Q_previous)])` (Zhu and Rigotti 2021)."""
    row, previous = at.values[at.member], at.previous[at.member]
    best, highest = 0, -math.inf
    for action in range(len(row)):
        corrected = row[action] - at.beta * (row[action] - previous[action])
        if corrected > highest:
            best, highest = action, corrected
    return row[best]


@rule
def softmax(at: Lookahead) -> float:
    """`sum_a softmax(tau Q)_a Q(s', a)` (Song et al. 2019)."""
    row = at.values[at.member]
    highest, weights, weighted = row[at.best], 0.0, 0.0
    for value in row:
        weight = math.exp(at.tau * (value - highest))
        weights += weight
        weighted += weight * value
    return weighted / weights


@rule
def weighted_double(at: Lookahead) -> float:
    """`w Q_k(a*) + (1 - w) Q_other(a*)`, as in `targets.weighted_double` (Zhang et al. 2017)."""
    own, other = at.values[at.member], at.values[unsigned(not at.member)]
    best, worst = at.best, 0
    for action in range(1, len(own)):
        if own[action] < own[worst]:
            worst = action
    gap = abs(other[best] - other[worst])
    return other[best] + gap / (at.c + gap) * (own[best] - other[best])


@rule
def ensemble_bootstrapped(at: Lookahead) -> float:
    """The other tables' mean at `argmax_a Q_k(s', a)` (EBQL, Peer et al. 2021)."""
    return (total(at.values, at.best) - at.values[at.member, at.best]) / (len(at.values) - 1)


@inlined
def total(values: np.ndarray, action: int) -> float:
    if len(values) == 2:  # the usual case, where setting up a loop is most of the work
        return values[0, action] + values[1, action]
    result = 0.0
    for member in range(len(values)):
        result += values[member, action]
    return result


@inlined
def _maxmin(values: np.ndarray, members: np.ndarray) -> float:
    highest = -math.inf
    for action in range(values.shape[1]):
        lowest = math.inf
        for member in members:
            lowest = min(lowest, values[member, action])
        highest = max(highest, lowest)
    return highest


def _switch(first: int, last: int) -> Any:
    """A compiled function that applies any of the rules from `first` to `last`, by its number."""
    if first == last:
        only = _RULES[first]
        return inlined(lambda number, at: only(at))
    middle = (first + last) // 2
    early, late = _switch(first, middle), _switch(middle + 1, last)
    return inlined(lambda number, at: early(number, at) if number <= middle else late(number, at))


value_by = _switch(0, len(_RULES) - 1)
