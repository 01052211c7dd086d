"""Bootstrap rules, as pure functions. Every target is `y = r + discount * V`; these give V.

Values have the shape [..., batch, actions], with estimators along a leading axis where a rule uses
several. An actor-critic has one action: its target action.
"""

import torch
from torch import Tensor


def maximum(values: Tensor) -> Tensor:
    """`max_a Q(s', a)`: Q-learning, which overestimates (Watkins 1989). Returns [batch]."""
    return values.amax(-1)


def double(selecting: Tensor, evaluating: Tensor) -> Tensor:
    """`Q_B(s', argmax_a Q_A(s', a))`, which underestimates (van Hasselt 2010). Returns [batch]."""
    return evaluating.gather(-1, selecting.argmax(-1, keepdim=True)).squeeze(-1)


def averaged(members: Tensor) -> Tensor:
    """`max_a mean_i Q_i(s', a)` (Anschel et al. 2017). Returns [batch]."""
    return maximum(members.mean(0))


def maxmin(members: Tensor) -> Tensor:
    """`max_a min_i Q_i(s', a)` (Lan et al. 2020); for twin critics, TD3's rule. Returns [batch]."""
    return maximum(members.amin(0))


def optimistic_turn(t: int, m: int, n: int) -> bool:
    """Fixed alternation: m optimistic targets, then n pessimistic ones."""
    return t % (m + n) < m


def optimistic_probability(td_optimistic: Tensor, td_pessimistic: Tensor, tau: float) -> Tensor:
    """Adaptive alternation, the paper's Eq. 6: the target nearer to Q(s, a) is the likelier one.

    TD errors are [batch], in the environment's reward units. The paper's ratio of exponentials
    overflows float32 at MuJoCo's values; this sigmoid is the same number.
    """
    return torch.sigmoid(tau * (td_pessimistic.abs() - td_optimistic.abs()))
