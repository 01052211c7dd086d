"""Bootstrap rules, as pure functions. Every target is `y = r + discount * V`; these give V.

Values have the shape [..., batch, actions], with estimators along a leading axis where a rule uses
several. An actor-critic has one action: its target action. Only tensors' own methods are used, so
that reading the table of algorithms does not import torch.
"""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

# The value of a masked action: below any real one, yet finite, so that rules may subtract it or weigh it by zero.
ILLEGAL = -1e30


def maximum(values: Tensor) -> Tensor:
    """`max_a Q(s', a)`: Q-learning, which overestimates (Watkins 1989). Returns [batch]."""
    return values.amax(-1)


def double(selecting: Tensor, evaluating: Tensor) -> Tensor:
    """`Q_B(s', argmax_a Q_A(s', a))`, which underestimates (van Hasselt 2010). Returns [batch]."""
    return evaluating.gather(-1, selecting.argmax(-1, keepdim=True)).squeeze(-1)


def optimistic_turn(t: int, m: int, n: int) -> bool:
    """Fixed alternation: m optimistic targets, then n pessimistic ones."""
    return t % (m + n) < m


def optimistic_probability(td_optimistic: Tensor, td_pessimistic: Tensor, tau: float) -> Tensor:
    """Adaptive alternation, the paper's Eq. 6: the target nearer to Q(s, a) is the likelier one.

    TD errors are [batch], in the environment's reward units. The paper's ratio of exponentials
    overflows float32 at MuJoCo's values; this sigmoid is the same number.
    """
    return (tau * (td_pessimistic.abs() - td_optimistic.abs())).sigmoid()


def averaged(members: Tensor) -> Tensor:
    """`max_a mean_i Q_i(s', a)` (Anschel et al. 2017). Returns [batch]."""
    return maximum(members.mean(0))


def maxmin(members: Tensor) -> Tensor:
    """`max_a min_i Q_i(s', a)` (Lan et al. 2020); for twin critics, TD3's rule. Returns [batch]."""
    return maximum(members.amin(0))


def self_correcting(values: Tensor, previous: Tensor, beta: float) -> Tensor:
    """`Q_previous(s', argmax_a [Q - beta (Q - Q_previous)])` (Zhu and Rigotti 2021). Returns [batch]."""
    return double(values - beta * (values - previous), previous)


def softmax(values: Tensor, tau: float) -> Tensor:
    """`sum_a softmax(tau Q)_a Q(s', a)` (Song et al. 2019). Returns [batch]."""
    logits = tau * (values - values.amax(-1, keepdim=True))
    return (logits.masked_fill(values <= ILLEGAL, -math.inf).softmax(-1) * values).sum(-1)


def weighted_double(selecting: Tensor, evaluating: Tensor, c: float) -> Tensor:
    """`w Q_A(a*) + (1 - w) Q_B(a*)` (Zhang et al. 2017). Returns [batch].

    `w = d / (c + d)`, where d is Q_B's gap between the actions that Q_A ranks first and last.
    """
    at_best = double(selecting, evaluating)
    gap = (at_best - double(-selecting.masked_fill(selecting <= ILLEGAL, math.inf), evaluating)).abs()
    return at_best.lerp(maximum(selecting), gap / (c + gap))


def ensemble_bootstrapped(members: Tensor, k: int) -> Tensor:
    """The other members' mean at `argmax_a Q_k(s', a)` (EBQL, Peer et al. 2021). Returns [batch]."""
    return double(members[k], (members.sum(0) - members[k]) / (len(members) - 1))


def next_subsets(subset: int, members: int, overestimates: bool) -> tuple[int, int]:
    """The least and the most members that AdaEQ's next minimum may span (Wang et al. 2021)."""
    return (min(subset + 1, members), members) if overestimates else (2, max(subset - 1, 2))
