"""The derivatives of `losses`."""

from agentd.learners.losses import LARGEST_ERROR
from agentd.targets import Array

# The error past which the slope stays as it is, and the factor on it.
SLOPES = {"mse": (LARGEST_ERROR, 2), "huber": (1.0, 1)}


def slopes(loss: str, estimates: Array, targets: Array) -> Array:
    """Of each member's mean loss, by its `estimates`."""
    bound, factor = SLOPES[loss]
    return (estimates - targets).clip(-bound, bound) * (factor / len(targets))
