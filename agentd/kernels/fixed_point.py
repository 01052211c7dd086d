"""Matrix products in 16-bit fixed point, for updates: twice the terms a cycle, about as exact as bfloat16.

Each row on the left and each column on the right is scaled to unit length. No dot product can then leave [-1, 1],
so the sums stay in 16 bits too; one that wraps round on the way comes back. As in float32, zeros are skipped.
"""

import numpy as np

from agentd.kernels.compiling import kernel, part, summing_part
from agentd.kernels.products import NO_FLOOR, ZERO, aligned, transposed
from agentd.kernels.vectors import (
    HAS_FIXED_POINT,
    add_scaled_fractions,
    at_least,
    filled,
    load,
    lowest_bit,
    nonzero_bits,
    plus,
    store,
    times,
    to_fixed,
    to_floats,
)

# A stripe of the right operand, _STRIPE x _WIDE, takes half of a first-level cache, and has one mask word a row.
_WIDE, _STRIPE = 128, 64
# Rounding errors grow with the number of terms, so longer sums are made of several this long.
_DEPTH = 256
# Fewer rows or terms would not repay the conversions.
_FEWEST = 32
# Unit length, less room for rounding. A product is in 32768ths.
_UNIT = np.float32(32000)
_PRODUCT = np.float32(32768 / 32000**2)
_LEAST_SQUARE = np.float32(1e-30)


def suits(rows: int, depth: int, width: int, flip_right: bool) -> bool:
    fewest_rows = 2 * _FEWEST if flip_right else _FEWEST
    return HAS_FIXED_POINT and width % _WIDE == 0 and rows >= fewest_rows and depth >= _FEWEST


@summing_part
def _fix_rows(fixed: np.ndarray, masks: np.ndarray, lengths: np.ndarray, left: np.ndarray, top: int) -> None:
    """Converts `left[:, top : top + _DEPTH]`, into `fixed` [stripes, rows, _STRIPE] and its `masks` of non-zeros."""
    rows, depth = left.shape
    count = min(_DEPTH, depth - top)
    whole, tail = count - count % _STRIPE, np.zeros(_STRIPE, np.float32)
    for i in range(rows):
        square, start = _LEAST_SQUARE, i * depth + top
        for k in range(count):
            square += left[i, np.uintp(top + k)] ** 2
        lengths[i] = np.sqrt(square)
        scale = filled(_UNIT / lengths[i], _STRIPE)
        for k in range(whole, count):
            tail[k - whole] = left[i, top + k]
        for k in range(0, count, _STRIPE):
            terms = to_fixed(times(load(left, start + k, _STRIPE) if k < whole else load(tail, 0, _STRIPE), scale))
            store(fixed, k * rows + i * _STRIPE, terms)
            masks[k // _STRIPE, i] = nonzero_bits(terms)


@part
def _fix_columns(panel: np.ndarray, lengths: np.ndarray, right: np.ndarray, top: int, column: int) -> None:
    """Converts `right[top : top + _DEPTH, column : column + _WIDE]`."""
    depth, width = right.shape
    count, corner = min(_DEPTH, depth - top), top * width + column
    for j in range(0, _WIDE, 64):
        squares = filled(_LEAST_SQUARE, 64)
        for k in range(count):
            values = load(right, corner + k * width + j, 64)
            squares = plus(squares, times(values, values))
        store(lengths, j, squares)
    scales = np.empty(_WIDE, np.float32)
    for j in range(_WIDE):
        lengths[j] = np.sqrt(lengths[j])
        scales[j] = _UNIT / lengths[j]
    for k in range(count):
        for j in range(0, _WIDE, 32):
            scaled = times(load(right, corner + k * width + j, 32), load(scales, j, 32))
            store(panel, k * _WIDE + j, to_fixed(scaled))


@kernel
def multiply(
    out: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    bias: np.ndarray,
    relu: bool,
    flip_left: bool,
    flip_right: bool,
) -> None:
    """`products.multiply`, for contiguous arrays of a shape that `suits`."""
    left, right = transposed(left) if flip_left else left, transposed(right) if flip_right else right
    (rows, depth), width = left.shape, out.shape[1]
    fixed, masks = np.empty(rows * _DEPTH, np.int16), np.empty((_DEPTH // _STRIPE, rows), np.uint64)
    panel, sums = aligned(_DEPTH * _WIDE // 2).view(np.int16), aligned(rows * _WIDE // 2).view(np.int16)
    row_lengths, column_lengths = np.empty(rows, np.float32), np.empty(_WIDE, np.float32)
    for top in range(0, depth, _DEPTH):
        count = min(_DEPTH, depth - top)
        block_floor = ZERO if relu and top + count == depth else NO_FLOOR
        _fix_rows(fixed, masks, row_lengths, left, top)
        for column in range(0, width, _WIDE):
            _fix_columns(panel, column_lengths, right, top, column)
            for first in range(0, count, _STRIPE):
                for i in range(rows):
                    total = load(sums, i * _WIDE, _WIDE) if first else filled(np.int16(0), _WIDE)
                    mask, factors = masks[first // _STRIPE, i], first * rows + i * _STRIPE
                    while mask:
                        k = lowest_bit(mask)
                        mask &= mask - np.uint64(1)
                        weights = load(panel, first * _WIDE + k * _WIDE, _WIDE)
                        total = add_scaled_fractions(total, fixed[np.uintp(factors + k)], weights)
                    store(sums, i * _WIDE, total)
            for i in range(rows):
                scale = filled(_PRODUCT * row_lengths[i], 32)
                for j in range(0, _WIDE, 32):
                    at = i * width + column + j
                    before = load(out, at, 32) if top else load(bias, column + j, 32)
                    found = times(to_floats(load(sums, i * _WIDE + j, 32)), load(column_lengths, j, 32))
                    store(out, at, at_least(plus(before, times(scale, found)), block_floor))
