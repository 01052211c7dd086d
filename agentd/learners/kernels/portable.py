"""The kernels in torch. Results go into the leading arguments; a members' axis may lead each shape."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import torch
from torch import Tensor

NORM_EPSILON = 1e-5
UNJUDGED = 2.0**100
"""The regret of a row that has not been sampled yet. It is finite, as all that is saved must be."""


class Method(NamedTuple):
    """AdamW if it has `momentum`, or else RMSprop, plain or `centred`."""

    rate: float
    mean_decay: float
    square_decay: float
    epsilon: float
    weight_decay: float
    momentum: bool
    centred: bool


def multiply(
    out: Tensor, left: Tensor, right: Tensor, bias: Tensor | None, relu: bool, flip_left: bool, flip_right: bool
) -> None:
    """`left @ right + bias`, with an optional ReLU. A flip transposes that operand."""
    left, right = left.mT if flip_left else left, right.mT if flip_right else right
    if bias is not None:
        torch.baddbmm(bias.unsqueeze(-2), left, right, out=out)
    elif out.is_contiguous():
        torch.bmm(left, right, out=out)
    else:
        out.copy_(left @ right)
    if relu:
        out.relu_()


def column_sums(out: Tensor, matrix: Tensor) -> None:
    torch.sum(matrix, -2, out=out)


def convolve(out: Tensor, images: Tensor, weight: Tensor, bias: Tensor, stride: int, relu: bool) -> None:
    """[rows, y, x, filters] from [rows, height, width, channels] and [size, size, channels, filters]."""
    with _repeatable(out):
        for i in range(len(out)):
            _planes(out[i]).copy_(torch.conv2d(_planes(images[i]), _filters(weight[i]), bias[i], stride))
    if relu:
        out.relu_()


def convolve_gradient(
    d_weight: Tensor, d_images: Tensor | None, d_out: Tensor, images: Tensor, weight: Tensor, stride: int
) -> None:
    wanted = [d_images is not None, True, False]
    with _repeatable(d_out):
        for i in range(len(d_out)):
            operands = _planes(d_out[i]), _planes(images[i]), _filters(weight[i])
            geometry = [stride] * 2, [0] * 2, [1] * 2, False, [0] * 2, 1
            by_images, by_weight, _ = torch.ops.aten.convolution_backward(*operands, None, *geometry, wanted)
            _filters(d_weight[i]).copy_(by_weight)
            if d_images is not None:
                _planes(d_images[i]).copy_(by_images)


def _planes(images: Tensor) -> Tensor:
    return images.permute(0, 3, 1, 2)


def _filters(weight: Tensor) -> Tensor:
    return weight.permute(3, 2, 0, 1)


@contextmanager
def _repeatable(operand: Tensor) -> Iterator[None]:
    """In float32, whatever the process has set. `cudnn.flags` fails once anyone has set `conv.fp32_precision`."""
    backend: Any = torch.backends.cudnn if operand.is_cuda else torch.backends.mkldnn
    changes: list[tuple[Any, str, Any]] = []
    if backend.conv.fp32_precision not in ("none", "ieee"):
        changes += [(backend.conv, "fp32_precision", "ieee")]
    if operand.is_cuda:
        changes += [(backend, "enabled", True), (backend, "deterministic", True), (backend, "benchmark", False)]
    with ExitStack() as undo:
        for owner, name, value in changes:
            if (before := getattr(owner, name)) != value:
                undo.callback(setattr, owner, name, before)
                setattr(owner, name, value)
        yield


def relu_gradient(d_out: Tensor, out: Tensor) -> None:
    torch.ops.aten.threshold_backward.grad_input(d_out, out, 0, grad_input=d_out)


def norm_relu(out: Tensor, values: Tensor, inverse_std: Tensor, gain: Tensor, shift: Tensor) -> None:
    """LayerNorm over each row, then ReLU. Leaves `values` standardised, for the gradient."""
    values.sub_(values.mean(-1, keepdim=True))
    torch.rsqrt(values.square().mean(-1) + NORM_EPSILON, out=inverse_std)
    values.mul_(inverse_std.unsqueeze(-1))
    torch.addcmul(shift.unsqueeze(-2), values, gain.unsqueeze(-2), out=out).relu_()


def norm_relu_gradient(
    d_out: Tensor,
    d_gain: Tensor,
    d_shift: Tensor,
    out: Tensor,
    standardised: Tensor,
    inverse_std: Tensor,
    gain: Tensor,
) -> None:
    """Turns `d_out` into the gradient before the norm."""
    relu_gradient(d_out, out)
    d_gain.copy_((d_out * standardised).sum(-2))
    d_shift.copy_(d_out.sum(-2))
    d_out.mul_(gain.unsqueeze(-2))
    correction = d_out.mean(-1, keepdim=True) + standardised * (d_out * standardised).mean(-1, keepdim=True)
    d_out.sub_(correction).mul_(inverse_std.unsqueeze(-1))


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
    method: Method,
) -> None:
    """Step number `count` on flat buffers, at that share of the method's rate. Those two have one element each."""
    first_rate, mean_decay, square_decay, epsilon, weight_decay, momentum, centred = method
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
        torch.where(goes_on, discounts * gamma, discounts, out=discounts)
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
