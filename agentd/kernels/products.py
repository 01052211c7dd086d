"""Matrix products for one core, in float32.

Half or more of a ReLU layer's outputs are zero, and skipping them beats BLAS. The routes that a layer may take add
each output's terms in the same order, so a row's result is the same to the bit in any batch: an episode does not
depend on which other environments or clients shared its forward passes.
"""

import numpy as np

from agentd.kernels.compiling import kernel, part, summing_part
from agentd.kernels.vectors import (
    add_scaled,
    at_least,
    load,
    lowest_bit,
    nonzero_bits,
    store,
    transpose_tile,
)

# A panel of the right operand, _STRIPE x _WIDE, takes half of a first-level cache, and has one mask word a row.
_WIDE, _STRIPE = 64, 64
# The dense tile, _TALL x _NARROW, fills twelve of AVX2's sixteen registers.
_TALL, _NARROW = 6, 16
# Above this share of non-zeros, the dense route's reuse of each load wins, unless the sums are short.
_SPARSE_BELOW, _SHALLOW = 0.7, 32
_FEW_COLUMNS = 8
ZERO, NO_FLOOR = np.float32(0), np.float32(-np.inf)


@part
def transposed(matrix: np.ndarray) -> np.ndarray:
    rows, columns = matrix.shape
    out = np.empty((columns, rows), np.float32)
    tiled_rows, tiled_columns = rows - rows % 8, columns - columns % 8
    # Sixteen by sixteen uses each cache line whole, on both sides.
    for top in range(0, tiled_rows, 16):
        for j in range(0, tiled_columns, 8):
            for i in range(top, min(top + 16, tiled_rows), 8):
                transpose_tile(out, j * rows + i, rows, matrix, i * columns + j, columns)
    for j in range(columns):
        for i in range(tiled_rows if j < tiled_columns else 0, rows):
            out[j, i] = matrix[i, j]
    return out


@part
def aligned(size: int) -> np.ndarray:
    """Starts on a cache line: numba aligns to half of one, which would split every AVX-512 load."""
    spare = np.empty(size + 15, np.float32)
    skip = (-np.intp(spare.ctypes.data) % 64) // 4
    return spare[skip : skip + size]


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
    """`left @ right + bias` for contiguous arrays, with an optional ReLU. A flip transposes that operand."""
    (rows, width), depth = out.shape, left.size // len(out)
    floor = ZERO if relu else NO_FLOOR
    if width <= _FEW_COLUMNS:
        columns = right if flip_right else transposed(right)
        if flip_left:
            _row_sums(out, left, columns, bias, floor)
        else:
            _dot_products(out, left, columns, bias, floor)
    elif width % _WIDE == 0 and (rows < _TALL or depth <= _SHALLOW or _density(left) < _SPARSE_BELOW):
        if flip_right and depth % 8:
            right, flip_right = transposed(right), False
        _sparse_product(out, transposed(left) if flip_left else left, right, bias, floor, flip_right)
    else:
        down, along = (1, rows) if flip_left else (depth, 1)
        _dense_product(out, left, down, along, transposed(right) if flip_right else right, bias, floor)


@part
def _density(matrix: np.ndarray) -> float:
    """The share of non-zeros, from a few rows."""
    rows, columns = matrix.shape
    sampled = nonzero = 0
    for i in range(0, rows, rows // 4 + 1):
        sampled += columns
        for k in range(columns):
            nonzero += matrix[i, k] != 0
    return nonzero / sampled


@summing_part
def _dot_products(out: np.ndarray, left: np.ndarray, columns: np.ndarray, bias: np.ndarray, floor: float) -> None:
    for i in range(len(left)):
        for j in range(len(columns)):
            total = bias[j]
            for k in range(left.shape[1]):
                total += left[i, k] * columns[j, k]
            out[i, j] = floor if total < floor else total


@summing_part
def _row_sums(out: np.ndarray, flipped: np.ndarray, columns: np.ndarray, bias: np.ndarray, floor: float) -> None:
    """Builds each column of the result from whole rows of `flipped`, which thus needs no transposing."""
    totals = np.empty(len(out), np.float32)
    for j in range(len(columns)):
        totals[:] = bias[j]
        for k in range(len(flipped)):
            factor = columns[j, k]
            for i in range(len(out)):
                totals[i] += factor * flipped[k, i]
        for i in range(len(out)):
            out[i, j] = floor if totals[i] < floor else totals[i]


@part
def nonzero_mask(array: np.ndarray, start: int, count: int) -> np.uint64:
    """Bit k is set where element `start + k` of a contiguous array is not zero, for up to 64."""
    if count >= 64:
        return nonzero_bits(load(array, start, 64))
    mask = np.uint64(0)
    for k in range(0, count - 7, 8):
        mask |= nonzero_bits(load(array, start + k, 8)) << np.uint64(k)
    for k in range(count - count % 8, count):
        mask |= nonzero_bits(load(array, start + k, 1)) << np.uint64(k)
    return mask


@part
def _sparse_product(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, bias: np.ndarray, floor: float, flip: bool
) -> None:
    (rows, depth), width, terms = left.shape, out.shape[1], left.reshape(-1)
    # Copying a panel into contiguous memory pays only when many rows use it.
    pack = flip or rows >= _TALL
    source, step = (aligned(_STRIPE * _WIDE), _WIDE) if pack else (right.reshape(-1), width)
    masks = np.empty(rows, np.uint64)
    for top in range(0, depth, _STRIPE):
        count = min(_STRIPE, depth - top)
        stripe_floor = floor if top + count == depth else NO_FLOOR
        for i in range(rows):
            masks[i] = nonzero_mask(terms, i * depth + top, count)
        for column in range(0, width, _WIDE):
            corner = top * width + column
            if flip:
                for j in range(0, _WIDE, 8):
                    for k in range(0, count, 8):
                        transpose_tile(source, k * _WIDE + j, _WIDE, right, (column + j) * depth + top + k, depth)
            elif pack:
                for k in range(count):
                    store(source, k * _WIDE, load(right, corner + k * width, _WIDE))
            origin = 0 if pack else corner
            for i in range(rows):
                total = load(out, i * width + column, _WIDE) if top else load(bias, column, _WIDE)
                mask = masks[i]
                while mask:
                    k = lowest_bit(mask)
                    mask &= mask - np.uint64(1)
                    weights = load(source, origin + k * step, _WIDE)
                    total = add_scaled(total, terms[np.uintp(i * depth + top + k)], weights)
                store(out, i * width + column, at_least(total, stripe_floor))


@part
def _dense_product(
    out: np.ndarray, left: np.ndarray, down: int, along: int, right: np.ndarray, bias: np.ndarray, floor: float
) -> None:
    """Term k of row i is at `i * down + k * along` in `left`, which may thus be transposed."""
    rows, (depth, width), terms = len(out), right.shape, left.reshape(-1)
    # The panel's last row is the bias.
    panel = aligned((depth + 1) * _NARROW).reshape(depth + 1, _NARROW)
    ragged = np.empty((rows if width % _NARROW else 0, _NARROW), np.float32)
    for column in range(0, width, _NARROW):
        count = min(_NARROW, width - column)
        if count == _NARROW:
            for k in range(depth):
                store(panel, k * _NARROW, load(right, k * width + column, _NARROW))
        else:
            panel[:] = 0
            for j in range(count):
                for k in range(depth):
                    panel[k, j] = right[k, column + j]
        for j in range(count):
            panel[depth, j] = bias[column + j]
        target, origin, step = (out, column, width) if count == _NARROW else (ragged, 0, _NARROW)
        for a in range(0, rows, _TALL):
            # Past the last row, the tile computes that row again.
            last = rows - 1
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            e, f = min(a + 4, last), min(a + 5, last)
            sum_a = sum_b = sum_c = sum_d = sum_e = sum_f = load(panel, depth * _NARROW, _NARROW)
            for k in range(depth):
                weights = load(panel, k * _NARROW, _NARROW)
                sum_a = add_scaled(sum_a, terms[np.uintp(a * down + k * along)], weights)
                sum_b = add_scaled(sum_b, terms[np.uintp(b * down + k * along)], weights)
                sum_c = add_scaled(sum_c, terms[np.uintp(c * down + k * along)], weights)
                sum_d = add_scaled(sum_d, terms[np.uintp(d * down + k * along)], weights)
                sum_e = add_scaled(sum_e, terms[np.uintp(e * down + k * along)], weights)
                sum_f = add_scaled(sum_f, terms[np.uintp(f * down + k * along)], weights)
            store(target, origin + a * step, at_least(sum_a, floor))
            store(target, origin + b * step, at_least(sum_b, floor))
            store(target, origin + c * step, at_least(sum_c, floor))
            store(target, origin + d * step, at_least(sum_d, floor))
            store(target, origin + e * step, at_least(sum_e, floor))
            store(target, origin + f * step, at_least(sum_f, floor))
        if count < _NARROW:
            for j in range(count):
                for i in range(rows):
                    out[i, column + j] = ragged[i, j]
