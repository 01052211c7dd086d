"""The kernels that a GPU runs in plain torch. Results go into the leading arguments."""

from typing import NamedTuple

import torch
from torch import Tensor

NORM_EPSILON = 1e-5
UNJUDGED = 2.0**100
"""The regret of a row that has not been sampled yet. It is finite, as all that is saved must be."""


class Descent(NamedTuple):
    """AdamW if it has `momentum`, or else RMSprop, plain or `centred`."""

    rate: float
    mean_decay: float
    square_decay: float
    epsilon: float
    weight_decay: float
    momentum: bool
    centred: bool


def column_sums(out: Tensor, matrix: Tensor) -> None:
    torch.sum(matrix, -2, out=out)


def relu_gradient(d_out: Tensor, out: Tensor) -> None:
    torch.ops.aten.threshold_backward.grad_input(d_out, out, 0, grad_input=d_out)


def blend(slow: Tensor, fast: Tensor, share: float) -> None:
    slow.lerp_(fast, share)


def limit_norm(vector: Tensor, most: float) -> None:
    vector.mul_((most / (torch.linalg.vector_norm(vector) + 1e-6)).clamp_(max=1))


def descend(
    weights: Tensor,
    gradient: Tensor,
    mean: Tensor,
    square: Tensor,
    count: Tensor,
    rate_share: Tensor,
    descent: Descent,
) -> None:
    """Step number `count` on flat buffers, at that share of the descent's rate. Those two have one element each."""
    first_rate, mean_decay, square_decay, epsilon, weight_decay, momentum, centred = descent
    rate = first_rate * rate_share
    weights.mul_((1 - rate * weight_decay).float())
    mean.lerp_(gradient, 1 - mean_decay)
    square.mul_(square_decay).addcmul_(gradient, gradient, value=1 - square_decay)
    variance = torch.addcmul(square, mean, mean, value=-1).clamp_(min=0) if centred else square
    if momentum:
        variance = variance / (1 - square_decay ** count.double()).float()
        rate = rate / (1 - mean_decay ** count.double())
    weights.sub_(rate.float() * (mean if momentum else gradient) / variance.sqrt().add_(epsilon))


def follow(
    rows: Tensor,
    totals: Tensor,
    discounts: Tensor,
    links: Tensor,
    rewards: Tensor,
    terminated: Tensor,
    regrets: Tensor,
    tolerance: Tensor,
    units: Tensor,
    n_step: int,
    gamma: float,
) -> None:
    """Moves each row on to the last of up to n steps. Writes their discounted rewards, and the discount after them.

    It stops before a row whose regret is past the `tolerance`. `units` holds the factor on rewards, and the size that
    they are first cut down to.
    """

    def scaled() -> Tensor:
        return (rewards[rows].double().clamp(-units[1], units[1]) * units[0]).float()

    totals.copy_(scaled())
    discounts.fill_(gamma)
    for _ in range(n_step - 1):
        ahead = (rows + links[rows]) % len(links)
        goes_on = (ahead != rows) & (regrets[ahead] <= tolerance)
        rows.copy_(torch.where(goes_on, ahead, rows))
        totals.addcmul_(discounts, scaled() * goes_on)
        discounts.mul_(torch.where(goes_on, gamma, 1.0))
    discounts.masked_fill_(terminated[rows], 0)


def revise_regrets(
    regrets: Tensor, tolerance: Tensor, rows: Tensor, found: Tensor, multiple: float, weight: float
) -> None:
    """Stores what was `found` for the rows. Moves `tolerance` toward that multiple of their mean change."""
    changes = (found - regrets[rows]).abs()
    comparable = changes < UNJUDGED / 2**10
    pulls = torch.where(comparable, multiple * changes - tolerance, 0)
    tolerance.add_(pulls.mean(), alpha=weight)
    # Where a row repeats, the same one of its values stays in every run.
    regrets.scatter_reduce_(0, rows, found, "amax", include_self=False)
