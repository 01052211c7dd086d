"""The kernels in numba, for one member's contiguous arrays. Results go into the leading arguments."""

import numpy as np

from agentd.kernels.compiling import kernel, summing_kernel
from agentd.kernels.convolutions import FILTERS, blank_canvas, place_on_canvas, spread
from agentd.kernels.portable import NORM_EPSILON, UNJUDGED, Descent
from agentd.kernels.vectors import at_least, filled, load, plus, store

_ZERO, _ONE = np.float32(0), np.float32(1)
# A dead unit's moments would decay into denormals, which many processors handle very slowly.
_NEGLIGIBLE_MEAN, _NEGLIGIBLE_SQUARE = np.float32(1e-18), np.float32(1e-30)


@kernel
def column_sums(out: np.ndarray, matrix: np.ndarray) -> None:
    rows, width = matrix.shape
    # The plain loop is slow along short rows, such as a convolution's.
    if width % FILTERS == 0 and width <= 4 * FILTERS:
        for j in range(0, width, FILTERS):
            total = filled(_ZERO, FILTERS)
            for i in range(rows):
                total = plus(total, load(matrix, i * width + j, FILTERS))
            store(out, j, total)
        return
    out[:] = 0
    for i in range(rows):
        for j in range(width):
            out[j] += matrix[i, j]


@kernel
def convolve(out: np.ndarray, images: np.ndarray, weight: np.ndarray, bias: np.ndarray, relu: bool) -> None:
    """[rows, y, x, filters] from [rows, height, width, channels] and [3 * 3 * channels, filters]."""
    (rows, down, across, _), (_, height, width, _) = out.shape, images.shape
    canvas, biases = blank_canvas(height, width), load(bias, 0, FILTERS)
    for row in range(rows):
        for at in range(0, len(canvas), FILTERS):
            store(canvas, at, biases)
        spread(canvas, images[row], weight, np.False_)
        for y in range(down):
            for x in range(across):
                found = load(canvas, place_on_canvas(y, x, width), FILTERS)
                store(out, ((row * down + y) * across + x) * FILTERS, at_least(found, _ZERO) if relu else found)


@kernel
def convolve_gradient(d_weight: np.ndarray, d_out: np.ndarray, images: np.ndarray) -> None:
    (rows, down, across, _), (_, height, width, _) = d_out.shape, images.shape
    canvas = blank_canvas(height, width)
    d_weight[:] = 0
    for row in range(rows):
        for y in range(down):
            for x in range(across):
                slopes = load(d_out, ((row * down + y) * across + x) * FILTERS, FILTERS)
                store(canvas, place_on_canvas(y, x, width), slopes)
        spread(canvas, images[row], d_weight, np.True_)


@kernel
def join_four_frames(out: np.ndarray, frames: np.ndarray) -> None:
    """From [rows, 4, pixels] to [rows, pixels * 4]. Only a fixed number of frames vectorises."""
    for row in range(len(frames)):
        for pixel in range(frames.shape[2]):
            for frame in range(4):
                out[row, 4 * pixel + frame] = frames[row, frame, pixel]


@kernel
def relu_gradient(d_out: np.ndarray, out: np.ndarray) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            d_out[i, j] *= _ONE if out[i, j] > 0 else _ZERO


@summing_kernel
def norm_relu(
    out: np.ndarray, values: np.ndarray, inverse_std: np.ndarray, gain: np.ndarray, shift: np.ndarray
) -> None:
    """LayerNorm over each row, then ReLU. Leaves `values` standardised, for the gradient."""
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
    """Turns `d_out` into the gradient before the norm."""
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
def blend(slow: np.ndarray, fast: np.ndarray, share: float) -> None:
    for i in range(len(slow)):
        slow[i] += np.float32(share) * (fast[i] - slow[i])


@summing_kernel
def limit_norm(vector: np.ndarray, most: float) -> None:
    square = _ZERO
    for i in range(len(vector)):
        square += vector[i] * vector[i]
    scale = np.float32(most / (np.sqrt(square) + 1e-6))
    if scale < 1:
        for i in range(len(vector)):
            vector[i] *= scale


@kernel
def descend(
    weights: np.ndarray,
    gradient: np.ndarray,
    mean: np.ndarray,
    square: np.ndarray,
    count: np.ndarray,
    rate_share: np.ndarray,
    descent: Descent,
) -> None:
    first_rate, mean_decay, square_decay, plain_epsilon, weight_decay, momentum, centred = descent
    plain_rate = first_rate * rate_share[0]
    # Adam's bias corrections, folded into the rate and epsilon.
    correction = np.sqrt(1 - square_decay ** float(count[0])) if momentum else 1.0
    rate = np.float32(plain_rate * correction / (1 - mean_decay ** float(count[0]) if momentum else 1.0))
    epsilon, shrink = np.float32(plain_epsilon * correction), np.float32(1 - plain_rate * weight_decay)
    mean_rate, square_rate = np.float32(1 - mean_decay), np.float32(1 - square_decay)
    for i in range(len(weights)):
        slope = gradient[i]
        first = mean[i] + mean_rate * (slope - mean[i])
        second = square[i] + square_rate * (slope * slope - square[i])
        mean[i] = first * (_ZERO if abs(first) < _NEGLIGIBLE_MEAN else _ONE)
        square[i] = second * (_ZERO if second < _NEGLIGIBLE_SQUARE else _ONE)
        variance = max(second - first * first, _ZERO) if centred else second
        step = (first if momentum else slope) / (np.sqrt(variance) + epsilon)
        weights[i] = weights[i] * shrink - rate * step


@kernel
def follow(
    rows: np.ndarray,
    totals: np.ndarray,
    discounts: np.ndarray,
    links: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    regrets: np.ndarray,
    tolerance: np.ndarray,
    units: np.ndarray,
    n_step: int,
    gamma: float,
) -> None:
    scale, fence = units[0], units[1]
    for i in range(len(rows)):
        row = rows[i]
        total, discount = min(max(rewards[row], -fence), fence), gamma
        for _ in range(n_step - 1):
            ahead = row + links[row]
            ahead -= len(links) * (ahead >= len(links))
            if ahead == row or regrets[ahead] > tolerance[0]:
                break
            row = ahead
            total += discount * min(max(rewards[row], -fence), fence)
            discount *= gamma
        totals[i], discounts[i], rows[i] = total * scale, 0.0 if terminated[row] else discount, row


@kernel
def revise_regrets(
    regrets: np.ndarray, tolerance: np.ndarray, rows: np.ndarray, found: np.ndarray, multiple: float, weight: float
) -> None:
    pull = 0.0
    for i in range(len(rows)):
        change = abs(found[i] - regrets[rows[i]])
        if change < UNJUDGED / 2**10:
            pull += multiple * change - tolerance[0]
    tolerance[0] += weight * pull / len(rows)
    for i in range(len(rows)):
        regrets[rows[i]] = found[i]
