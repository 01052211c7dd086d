"""The kernels in torch. Results go into the leading arguments; a members' axis may lead each shape."""

import torch
from torch import Tensor

NORM_EPSILON = 1e-5


def linear(out: Tensor, inputs: Tensor, weight: Tensor, bias: Tensor, relu: bool) -> None:
    """[rows, n] from [rows, k], [k, n] and [n]."""
    torch.baddbmm(bias.unsqueeze(-2), inputs, weight, out=out)
    if relu:
        out.relu_()


def weight_gradient(d_weight: Tensor, d_bias: Tensor, inputs: Tensor, d_out: Tensor) -> None:
    d_weight.copy_(inputs.mT @ d_out)
    d_bias.copy_(d_out.sum(-2))


def input_gradient(d_inputs: Tensor, d_out: Tensor, weight: Tensor) -> None:
    torch.bmm(d_out, weight.mT, out=d_inputs)


def relu_gradient(d_out: Tensor, out: Tensor) -> None:
    d_out.mul_(out > 0)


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


def patches(out: Tensor, images: Tensor, size: int, stride: int) -> None:
    """[rows, y, x, size, size * channels] from [rows, height, width, channels].

    A convolution is then `linear` on the patches.
    """
    windows = images.unfold(-3, size, stride).unfold(-3, size, stride).movedim(-3, -1)
    out.view(windows.shape).copy_(windows)


def patches_gradient(d_images: Tensor, d_patches: Tensor, size: int, stride: int) -> None:
    d_patches = d_patches.unflatten(-1, (size, -1))
    down, across = (stride * (count - 1) + 1 for count in d_patches.shape[-5:-3])
    d_images.zero_()
    for y in range(size):
        for x in range(size):
            d_images[..., y : y + down : stride, x : x + across : stride, :] += d_patches[..., y, x, :]


def descend(
    weights: Tensor,
    gradient: Tensor,
    mean: Tensor,
    square: Tensor,
    mean_decay: float,
    square_decay: float,
    momentum: bool,
    centred: bool,
    rate: float,
    epsilon: float,
    shrink: float,
) -> None:
    """One step of Adam (`momentum`) or RMSprop (plain or `centred`) on flat buffers."""
    mean.lerp_(gradient, 1 - mean_decay)
    square.mul_(square_decay).addcmul_(gradient, gradient, value=1 - square_decay)
    variance = torch.addcmul(square, mean, mean, value=-1).clamp_(min=0) if centred else square
    weights.mul_(shrink).addcdiv_(mean if momentum else gradient, variance.sqrt().add_(epsilon), value=-rate)
