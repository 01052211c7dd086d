"""The kernels in numba, for one member's contiguous arrays. `portable` says what each one means."""

import numpy as np
from numba import njit

from agentd.learners.kernels.portable import NORM_EPSILON
from agentd.learners.kernels.products import dense_product, kernel, product, suits_sparse, transposed
from agentd.learners.kernels.vectors import add_scaled, load, store

# Sums may be reordered, and so vectorised. NaN and infinity keep their meaning.
summing_kernel = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz"})

_ZERO, _ONE, _NO_FLOOR = np.float32(0), np.float32(1), np.float32(-np.inf)
# Not Python's True and False, for each of which numba would compile a function again.
_AS_IS, _FLIPPED = np.False_, np.True_
# A dead unit's moments would decay into denormals, which many processors handle very slowly.
_NEGLIGIBLE_MEAN, _NEGLIGIBLE_SQUARE = np.float32(1e-18), np.float32(1e-30)


@kernel
def linear(out: np.ndarray, inputs: np.ndarray, weight: np.ndarray, bias: np.ndarray, relu: bool) -> None:
    product(out, inputs, weight, bias, _ZERO if relu else _NO_FLOOR, _AS_IS)


@kernel
def _multiply(out: np.ndarray, left: np.ndarray, right: np.ndarray, flip: bool) -> None:
    product(out, left, right, np.zeros(out.shape[1], np.float32), _NO_FLOOR, flip)


@kernel
def weight_gradient(d_weight: np.ndarray, d_bias: np.ndarray, inputs: np.ndarray, d_out: np.ndarray) -> None:
    rows, width = d_out.shape
    d_bias[:] = 0
    if width < 16:
        # Products are fast along the right operand's rows, so that should be the wide one.
        flipped = np.empty((width, len(d_weight)), np.float32)
        _multiply(flipped, transposed(d_out), inputs, _AS_IS)
        for j in range(width):
            for k in range(len(d_weight)):
                d_weight[k, j] = flipped[j, k]
    elif suits_sparse(width):
        _multiply(d_weight, transposed(inputs), d_out, _AS_IS)
    else:
        dense_product(d_weight, inputs, 1, len(d_weight), d_out, d_bias, _NO_FLOOR)
    for j in range(0, width - 15, 16):
        total = load(d_bias, j, 16)
        for i in range(rows):
            total = add_scaled(total, _ONE, load(d_out, i * width + j, 16))
        store(d_bias, j, total)
    for j in range(width - width % 16, width):
        for i in range(rows):
            d_bias[j] += d_out[i, j]


@kernel
def input_gradient(d_inputs: np.ndarray, d_out: np.ndarray, weight: np.ndarray) -> None:
    _multiply(d_inputs, d_out, weight, _FLIPPED)


@kernel
def relu_gradient(d_out: np.ndarray, out: np.ndarray) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            d_out[i, j] *= _ONE if out[i, j] > 0 else _ZERO


@summing_kernel
def norm_relu(
    out: np.ndarray, values: np.ndarray, inverse_std: np.ndarray, gain: np.ndarray, shift: np.ndarray
) -> None:
    rows, width = values.shape
    for i in range(rows):
        mean = variance = _ZERO
        for j in range(width):
            mean += values[i, j]
        mean /= np.float32(width)
        for j in range(width):
            variance += (values[i, j] - mean) ** 2
        inverse_std[i] = scale = _ONE / np.sqrt(variance / np.float32(width) + np.float32(NORM_EPSILON))
        for j in range(width):
            values[i, j] = (values[i, j] - mean) * scale
        for j in range(width):
            value = values[i, j] * gain[j] + shift[j]
            out[i, j] = _ZERO if value < 0 else value


@summing_kernel
def norm_relu_gradient(
    d_out: np.ndarray,
    d_gain: np.ndarray,
    d_shift: np.ndarray,
    out: np.ndarray,
    standardised: np.ndarray,
    inverse_std: np.ndarray,
    gain: np.ndarray,
) -> None:
    rows, width = out.shape
    d_gain[:] = 0
    d_shift[:] = 0
    for i in range(rows):
        mean = slope = _ZERO
        for j in range(width):
            passed = d_out[i, j] * (_ONE if out[i, j] > 0 else _ZERO)
            d_gain[j] += passed * standardised[i, j]
            d_shift[j] += passed
            d_out[i, j] = passed * gain[j]
        for j in range(width):
            mean += d_out[i, j]
            slope += d_out[i, j] * standardised[i, j]
        mean /= np.float32(width)
        slope /= np.float32(width)
        scale = inverse_std[i]
        for j in range(width):
            d_out[i, j] = (d_out[i, j] - mean - standardised[i, j] * slope) * scale


@kernel
def patches(out: np.ndarray, images: np.ndarray, size: int, stride: int) -> None:
    rows, down, across, _, run = out.shape
    _, height, width, channels = images.shape
    flat_out, flat_images = out.reshape(-1), images.reshape(-1)
    to = 0
    for row in range(rows):
        for y in range(down):
            for x in range(across):
                for line in range(size):
                    at = ((row * height + y * stride + line) * width + x * stride) * channels
                    if run >= 8:
                        # The last eight may overlap the eight before.
                        for j in range(0, run - 8, 8):
                            store(flat_out, to + j, load(flat_images, at + j, 8))
                        store(flat_out, to + run - 8, load(flat_images, at + run - 8, 8))
                    else:
                        for j in range(run):
                            flat_out[to + j] = flat_images[at + j]
                    to += run


@kernel
def descend(
    weights: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    mean_decay: float,
    square_decay: float,
    momentum: bool,
    centred: bool,
    rate: float,
    epsilon: float,
    shrink: float,
) -> None:
    mean_rate, square_rate = np.float32(1 - mean_decay), np.float32(1 - square_decay)
    for i in range(len(weights)):
        slope = gradient[i]
        first = mean[i] + mean_rate * (slope - mean[i])
        second = square[i] + square_rate * (slope * slope - square[i])
        mean[i] = first * (_ZERO if abs(first) < _NEGLIGIBLE_MEAN else _ONE)
        square[i] = second * (_ZERO if second < _NEGLIGIBLE_SQUARE else _ONE)
        variance = max(second - first * first, _ZERO) if centred else second
        step = (first if momentum else slope) / (np.sqrt(variance) + np.float32(epsilon))
        weights[i] = weights[i] * np.float32(shrink) - np.float32(rate) * step
