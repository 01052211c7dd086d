"""Kernels in Triton, each bound to its arguments. They mean what those of `compiled` and `products` do.

Inside a CUDA graph, a small update takes as long as its number of launches, so each here is one or two.
Arrays have a members' axis, and are dense within a member unless they come with strides.
"""

import math
from contextlib import nullcontext
from functools import partial
from typing import Any

import torch
import triton
from torch import Tensor
from triton import language as tl

from agentd.kernels import Step
from agentd.kernels.portable import NORM_EPSILON, Descent

__all__ = ["descend", "follow", "multiply", "norm_relu", "norm_relu_gradient"]

_SMALLEST_TILE = 16  # that tl.dot takes
_MANY_OUTPUTS = 2**20  # enough to fill a GPU with large tiles
_BLOCK = 1024


def _bind(kernel: Any, grid: tuple[int, ...], *arguments: Any, **constants: Any) -> Step:
    # Now, so that no client's step waits for the compiler.
    with torch.cuda.device(arguments[0].device) if arguments[0].is_cuda else nullcontext():
        kernel.warmup(*arguments, grid=grid, **constants)
    return partial(kernel[grid], *arguments, **constants)


def _tile(size: int, most: int) -> int:
    return max(_SMALLEST_TILE, min(most, triton.next_power_of_2(size)))


def multiply(
    out: Tensor,
    left: Tensor,
    right: Tensor,
    bias: Tensor | None,
    relu: bool,
    flip_left: bool,
    flip_right: bool,
    rough: bool,
) -> Step:
    left, right = left.mT if flip_left else left, right.mT if flip_right else right
    (members, rows, width), depth = out.shape, left.shape[-1]
    most = (64, 128, 32) if out.numel() >= _MANY_OUTPUTS else (32, 32, 64) if rough else (16, 16, 64)
    down, across, deep = map(_tile, (rows, width, depth), most)
    grid = triton.cdiv(rows, down), triton.cdiv(width, across), members
    strides = *out.stride(), *left.stride(), *right.stride(), 0 if bias is None else bias.stride(0)
    tile = {"down": down, "across": across, "deep": deep}
    return _bind(_multiply, grid, out, left, right, bias, rows, width, depth, *strides, relu=relu, rough=rough, **tile)


@triton.jit
def _nearest_tf32(values):
    """The tensor cores drop the low bits, which alone would shrink every product."""
    return (values.to(tl.int32, bitcast=True) + 0x1000).to(tl.float32, bitcast=True)


@triton.jit
def _multiply(
    out, left, right, bias, rows, width, depth, out_member, out_row, out_column,
    left_member, left_row, left_step, right_member, right_step, right_column, bias_member,
    relu: tl.constexpr, rough: tl.constexpr, down: tl.constexpr, across: tl.constexpr, deep: tl.constexpr,
):  # fmt: skip
    i = (tl.program_id(0) * down + tl.arange(0, down)).to(tl.int64)[:, None]
    j = (tl.program_id(1) * across + tl.arange(0, across)).to(tl.int64)[None, :]
    member = tl.program_id(2).to(tl.int64)
    left += member * left_member + i * left_row
    right += member * right_member + j * right_column
    total = tl.zeros((down, across), tl.float32)
    for start in range(0, depth, deep):
        k = (start + tl.arange(0, deep)).to(tl.int64)
        a = tl.load(left + k[None, :] * left_step, (i < rows) & (k[None, :] < depth), 0.0)
        b = tl.load(right + k[:, None] * right_step, (k[:, None] < depth) & (j < width), 0.0)
        if rough:
            total = tl.dot(_nearest_tf32(a), _nearest_tf32(b), total, input_precision="tf32")
        else:
            total = tl.dot(a, b, total, input_precision="ieee")
    if bias is not None:
        total += tl.load(bias + member * bias_member + j, j < width, 0.0)
    if relu:
        total = tl.where(total < 0, 0.0, total)
    tl.store(out + member * out_member + i * out_row + j * out_column, total, (i < rows) & (j < width))


def _row_blocks(matrix: Tensor) -> tuple[tuple[int, int], dict[str, int]]:
    """A grid and its constants, for a kernel that takes whole rows."""
    members, rows, width = matrix.shape
    across = triton.next_power_of_2(width)
    down, warps = max(1, _BLOCK // across), min(16, max(4, across // 512))
    return (triton.cdiv(rows, down), members), {"down": down, "across": across, "num_warps": warps}


@triton.jit
def _whole_rows(rows, width, down: tl.constexpr, across: tl.constexpr):
    """This block's rows among all members', its columns, and which of each exist."""
    row, column = (tl.program_id(0) * down + tl.arange(0, down))[:, None], tl.arange(0, across)[None, :]
    return tl.program_id(1).to(tl.int64) * rows + row, column, row < rows, column < width


def norm_relu(out: Tensor, values: Tensor, inverse_std: Tensor, gain: Tensor, shift: Tensor) -> Step:
    grid, block = _row_blocks(values)
    sizes = *values.shape[1:], gain.stride(0)
    return _bind(_norm_relu, grid, out, values, inverse_std, gain, shift, *sizes, NORM_EPSILON, **block)


@triton.jit
def _norm_relu(
    out, values, inverse_std, gain, shift, rows, width, stride, epsilon, down: tl.constexpr, across: tl.constexpr
):
    row, column, in_rows, in_width = _whole_rows(rows, width, down, across)
    at, inside, own = row * width + column, in_rows & in_width, tl.program_id(1).to(tl.int64) * stride + column
    found = tl.load(values + at, inside, 0.0)
    found = tl.where(inside, found - tl.sum(found, 1)[:, None] / width, 0.0)
    scale = tl.rsqrt(tl.sum(found * found, 1)[:, None] / width + epsilon)
    found *= scale
    tl.store(inverse_std + row, scale, in_rows)
    tl.store(values + at, found, inside)
    found = found * tl.load(gain + own, in_width, 0.0) + tl.load(shift + own, in_width, 0.0)
    tl.store(out + at, tl.where(found < 0, 0.0, found), inside)


def norm_relu_gradient(
    d_out: Tensor, d_gain: Tensor, d_shift: Tensor, out: Tensor, standardised: Tensor, inverse_std: Tensor, gain: Tensor
) -> Step:
    (members, rows, width), (grid, block) = d_out.shape, _row_blocks(d_out)
    across = 8
    by_columns = _bind(
        _gain_gradient, (triton.cdiv(width, across), members), d_gain, d_shift, d_out, out, standardised,
        rows, width, d_gain.stride(0), down=_tile(rows, 256), across=across,
    )  # fmt: skip
    by_rows = _bind(
        _norm_gradient, grid, d_out, out, standardised, inverse_std, gain, rows, width, gain.stride(0), **block
    )
    return lambda: (by_columns(), by_rows())


@triton.jit
def _gain_gradient(
    d_gain, d_shift, d_out, out, standardised, rows, width, stride, down: tl.constexpr, across: tl.constexpr
):
    column, member = tl.program_id(0) * across + tl.arange(0, across), tl.program_id(1).to(tl.int64)
    gains, shifts = tl.zeros((down, across), tl.float32), tl.zeros((down, across), tl.float32)
    for start in range(0, rows, down):
        row = (start + tl.arange(0, down))[:, None]
        at, inside = (member * rows + row) * width + column[None, :], (row < rows) & (column[None, :] < width)
        passed = tl.where(tl.load(out + at, inside, 0.0) > 0, tl.load(d_out + at, inside, 0.0), 0.0)
        gains += passed * tl.load(standardised + at, inside, 0.0)
        shifts += passed
    tl.store(d_gain + member * stride + column, tl.sum(gains, 0), column < width)
    tl.store(d_shift + member * stride + column, tl.sum(shifts, 0), column < width)


@triton.jit
def _norm_gradient(
    d_out, out, standardised, inverse_std, gain, rows, width, stride, down: tl.constexpr, across: tl.constexpr
):
    row, column, in_rows, in_width = _whole_rows(rows, width, down, across)
    at, inside = row * width + column, in_rows & in_width
    passed = tl.where(tl.load(out + at, inside, 0.0) > 0, tl.load(d_out + at, inside, 0.0), 0.0)
    passed *= tl.load(gain + tl.program_id(1).to(tl.int64) * stride + column, in_width, 0.0)
    found = tl.load(standardised + at, inside, 0.0)
    correction = (tl.sum(passed, 1)[:, None] + found * tl.sum(passed * found, 1)[:, None]) / width
    tl.store(d_out + at, (passed - correction) * tl.load(inverse_std + row, in_rows, 0.0), inside)


def descend(
    weights: Tensor, gradient: Tensor, mean: Tensor, square: Tensor, count: Tensor, rate_share: Tensor, descent: Descent
) -> Step:
    rate, mean_decay, square_decay, epsilon, weight_decay, momentum, centred = descent
    decays = 1 - mean_decay, 1 - square_decay, math.log(mean_decay), math.log(square_decay)
    return _bind(
        _descend, (triton.cdiv(len(weights), _BLOCK),), weights, gradient, mean, square, count, rate_share,
        len(weights), rate, *decays, epsilon, weight_decay, momentum=momentum, centred=centred, block=_BLOCK,
    )  # fmt: skip


@triton.jit
def _descend(
    weights, gradient, mean, square, count, rate_share, size, rate, mean_rate, square_rate, mean_log, square_log,
    epsilon, weight_decay, momentum: tl.constexpr, centred: tl.constexpr, block: tl.constexpr,
):  # fmt: skip
    at = tl.program_id(0).to(tl.int64) * block + tl.arange(0, block)
    inside, rate = at < size, rate * tl.load(rate_share).to(tl.float32)
    slope, first, second = tl.load(gradient + at, inside), tl.load(mean + at, inside), tl.load(square + at, inside)
    first += mean_rate * (slope - first)
    second += square_rate * (slope * slope - second)
    tl.store(mean + at, first, inside)
    tl.store(square + at, second, inside)
    if centred:
        second = tl.maximum(second - first * first, 0.0)
    if momentum:
        steps = tl.load(count).to(tl.float64)
        slope = first / (1 - tl.exp(steps * mean_log)).to(tl.float32)
        second /= (1 - tl.exp(steps * square_log)).to(tl.float32)
    moved = tl.load(weights + at, inside) * (1 - rate * weight_decay) - rate * slope / (tl.sqrt(second) + epsilon)
    tl.store(weights + at, moved, inside)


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
) -> Step:
    arrays, block = (rows, totals, discounts, links, rewards, terminated, regrets, tolerance, units), 128
    return _bind(_follow, (triton.cdiv(len(rows), block),), *arrays, len(rows), len(links), n_step, gamma, block=block)


@triton.jit
def _scaled(rewards, units):
    fence = tl.load(units + 1)
    return (tl.minimum(tl.maximum(rewards.to(tl.float64), -fence), fence) * tl.load(units)).to(tl.float32)


@triton.jit
def _follow(
    rows, totals, discounts, links, rewards, terminated, regrets, tolerance, units, size, capacity, n_step, gamma,
    block: tl.constexpr,
):  # fmt: skip
    at = tl.program_id(0) * block + tl.arange(0, block)
    row = tl.load(rows + at, at < size, 0)
    total, discount = _scaled(tl.load(rewards + row), units), tl.zeros((block,), tl.float32) + gamma
    for _ in range(n_step - 1):
        ahead = (row + tl.load(links + row)) % capacity
        goes_on = (ahead != row) & (tl.load(regrets + ahead) <= tl.load(tolerance))
        row = tl.where(goes_on, ahead, row)
        total += discount * _scaled(tl.load(rewards + row, goes_on, 0.0), units)
        discount = tl.where(goes_on, discount * gamma, discount)
    tl.store(rows + at, row, at < size)
    tl.store(totals + at, total, at < size)
    tl.store(discounts + at, tl.where(tl.load(terminated + row), 0.0, discount), at < size)
