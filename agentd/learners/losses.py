"""Losses. Each gives one for every row, and `LOSSES` has those on TD errors by the names of the setting `loss`."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

LARGEST_ERROR = 1e9  # keeps squared gradients finite in float32
SATURATED = 1.5  # where tanh passes 0.9


def squared(estimates: Tensor, targets: Tensor) -> Tensor:
    return 2 * functional.huber_loss(estimates, targets, reduction="none", delta=LARGEST_ERROR)


def huber(estimates: Tensor, targets: Tensor) -> Tensor:
    return functional.huber_loss(estimates, targets, reduction="none")


LOSSES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {"mse": squared, "huber": huber}


def imitation(outputs: Tensor, stored: Tensor, leads: Tensor) -> Tensor:
    """Climbing finds only the nearest peak, so a stored action that the critics prefer draws the actor toward it.

    The slope is that action's lead times its distance, however flat tanh has become.
    """
    return leads * ((outputs.tanh() - stored).detach() * outputs).sum(1)


def saturation(outputs: Tensor) -> Tensor:
    return (outputs.abs() - SATURATED).relu().square().sum(1)
