"""Losses. Each gives one for every row, and `LOSSES` has those on TD errors by the names of the setting `loss`."""

from collections.abc import Callable

from torch import Tensor
from torch.nn import functional

LARGEST_ERROR = 1e9  # keeps squared gradients finite in float32
SATURATED = 1.5  # where tanh passes 0.9
_GREED, _LARGEST_EXPONENT = 2.0, 3.0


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


def weighted_cloning(outputs: Tensor, stored: Tensor, advantages: Tensor) -> Tensor:
    """Regression on stored actions, the better ones weighing more (Peng et al. 2019; Nair et al. 2020).

    It never leaves them, and where a log has one action for each state, it is plain cloning. Advantages count in their
    own size, so it needs no units.
    """
    size = advantages.square().mean().sqrt().clamp(min=1e-12)
    weights = (_GREED * advantages / size).clamp(max=_LARGEST_EXPONENT).exp()
    return imitation(outputs, stored, weights / weights.mean())


def saturation(outputs: Tensor) -> Tensor:
    return (outputs.abs() - SATURATED).relu().square().sum(1)
