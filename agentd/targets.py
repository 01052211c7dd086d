"""Bootstrap rules, as pure functions. Every target is `y = r + discount * V`; these give V.

Values have the shape [batch, actions], with estimators along a leading axis where a rule uses
several. An actor-critic has one action: its target action. They are NumPy arrays or torch tensors,
and `library` gives the module of either, so that reading the table of algorithms does not import torch.
"""

import math
import sys
from typing import Any

import numpy as np

Array = Any

# The value of a masked action: below any real one, yet finite, so that rules may subtract it or weigh it by zero.
ILLEGAL = -1e30
# Steered alternation measures its bias once in this many steps, and then moves its share by at most this much.
STEERING_PERIOD, _MOST_STEERING = 1_000, 0.1


def library(values: Array) -> Any:
    return np if isinstance(values, np.ndarray) else sys.modules["torch"]


def legal(values: Array, illegal: Array | None) -> Array:
    return values if illegal is None else library(values).where(illegal, ILLEGAL, values)


def chosen(values: Array, actions: Array) -> Array:
    """`Q(s, a)` for one action a row. Returns [batch]."""
    return values[library(values).arange(len(actions), device=actions.device), actions]


def maximum(values: Array) -> Array:
    """`max_a Q(s', a)`: Q-learning, which overestimates (Watkins 1989). Returns [batch]."""
    return values[:, 0] if values.shape[1] == 1 else chosen(values, values.argmax(-1))


def double(selecting: Array, evaluating: Array) -> Array:
    """`Q_B(s', argmax_a Q_A(s', a))`, which underestimates (van Hasselt 2010). Returns [batch]."""
    return chosen(evaluating, selecting.argmax(-1))


def optimistic_turn(t: int, m: int, n: int) -> bool:
    """Fixed alternation: m optimistic targets, then n pessimistic ones."""
    return t % (m + n) < m


def optimistic_probability(td_optimistic: Array, td_pessimistic: Array, tau: float) -> Array:
    """Adaptive alternation, the paper's Eq. 6: the target nearer to Q(s, a) is the likelier one.

    TD errors are [batch], in the environment's reward units. The paper's ratio of exponentials
    overflows float32 at MuJoCo's values; this sigmoid, written through tanh, is the same number.
    """
    return 0.5 + 0.5 * library(td_optimistic).tanh(tau / 2 * (abs(td_pessimistic) - abs(td_optimistic)))


def steered(share: float, error: float, size: float) -> float:
    """The next share of optimistic targets, from Q's `error` on returns of this `size` (after Dorka et al. 2022)."""
    step = min(max(error / size, -_MOST_STEERING), _MOST_STEERING) if size else 0.0
    return min(max(share - step, 0.0), 1.0)


def balance(mean: Array, high: Array, low: Array, estimates: Array, eta: float) -> Array:
    """Balanced Q-learning's weight on the `high` target, from the `mean` of earlier ones (Karimpanal et al. 2023)."""
    gap = high - low
    return (mean + eta * (low + mean * gap - estimates) / library(gap).where(gap > 0, gap, math.inf)).clip(0, 1)


def minimum(values: Array) -> Array:
    """`min_a Q(s', a)`, over the legal actions. Returns [batch]."""
    return double(_reversed(values), values)


def _reversed(values: Array) -> Array:
    """The legal actions in the opposite order, and the others still last."""
    return library(values).where(values > ILLEGAL, -values, -math.inf)


def averaged(members: Array) -> Array:
    """`max_a mean_i Q_i(s', a)` (Anschel et al. 2017). Returns [batch]."""
    return maximum(members.sum(0) / len(members))


def maxmin(members: Array) -> Array:
    """`max_a min_i Q_i(s', a)` (Lan et al. 2020); for twin critics, TD3's rule. Returns [batch]."""
    return maximum(library(members).amin(members, 0))


def order(members: Array, rank: int) -> Array:
    """`max_a` of the members' `rank`-th smallest `Q_i(s', a)` (Tan et al. 2024). Returns [batch]."""
    return maximum((np.sort(members, 0) if isinstance(members, np.ndarray) else members.sort(0).values)[rank - 1])


def deviation_below(members: Array) -> Array:
    """`max_a (mean_i - std_i) Q_i(s', a)`, the far end of AEQ's range (Gong et al. 2023). Returns [batch]."""
    mean, deviations = members.sum(0) / len(members), library(members).where(members > ILLEGAL, members, 0)
    deviations = deviations - deviations.sum(0) / len(members)
    return maximum(mean - ((deviations**2).sum(0) / (len(members) - 1)) ** 0.5)


def self_correcting(values: Array, previous: Array, beta: float) -> Array:
    """`Q_previous(s', argmax_a [Q - beta (Q - Q_previous)])` (Zhu and Rigotti 2021). Returns [batch]."""
    return double(values - beta * (values - previous), previous)


def softmax(values: Array, tau: float) -> Array:
    """`sum_a softmax(tau Q)_a Q(s', a)` (Song et al. 2019). Returns [batch]."""
    weights = library(values).exp(tau * (values - maximum(values)[:, None])) * (values > ILLEGAL)
    return (weights * values).sum(-1) / weights.sum(-1)


def weighted_double(selecting: Array, evaluating: Array, c: float) -> Array:
    """`w Q_A(a*) + (1 - w) Q_B(a*)` (Zhang et al. 2017). Returns [batch].

    `w = d / (c + d)`, where d is Q_B's gap between the actions that Q_A ranks first and last.
    """
    at_best = double(selecting, evaluating)
    gap = abs(at_best - double(_reversed(selecting), evaluating))
    return at_best + (maximum(selecting) - at_best) * (gap / (c + gap))


def ensemble_bootstrapped(members: Array, k: int) -> Array:
    """The other members' mean at `argmax_a Q_k(s', a)` (EBQL, Peer et al. 2021). Returns [batch]."""
    return double(members[k], (members.sum(0) - members[k]) / (len(members) - 1))


def next_subsets(subset: int, members: int, overestimates: bool) -> tuple[int, int]:
    """The least and the most members that AdaEQ's next minimum may span (Wang et al. 2021)."""
    return (min(subset + 1, members), members) if overestimates else (2, max(subset - 1, 2))
