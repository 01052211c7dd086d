"""Matrix products for one core, in float32.

Half or more of a ReLU layer's outputs are zero, and skipping them beats BLAS. Both routes add each
output's terms in the same order, so a row's result is the same to the bit in any batch: an episode
does not depend on which other environments or clients shared its forward passes.
"""

import numpy as np
from numba import njit

from agentd.learners.kernels.vectors import (
    SET_BITS,
    add_scaled,
    at_least,
    list_nonzero,
    load,
    store,
    transpose_tile,
)

kernel = njit(cache=True, nogil=True, error_model="numpy")

# A panel of the right operand, _DEPTH x _WIDE, fills a 32 KB first-level cache.
_WIDE, _DEPTH = 64, 128
# The dense tile, _TALL x _NARROW, fills twelve of AVX2's sixteen registers.
_TALL, _NARROW = 6, 16
# Above this share of non-zeros, the dense route's reuse of each load wins.
_SPARSE_BELOW = 0.68
_NO_FLOOR = np.float32(-np.inf)


@kernel
def transposed(matrix: np.ndarray) -> np.ndarray:
    rows, columns = matrix.shape
    out = np.empty((columns, rows), np.float32)
    tiled_rows, tiled_columns = rows - rows % 8, columns - columns % 8
    # Sixteen columns at a time use each cache line whole.
    for band in range(0, tiled_columns, 16):
        for i in range(0, tiled_rows, 8):
            for j in range(band, min(band + 16, tiled_columns), 8):
                transpose_tile(out, j * rows + i, rows, matrix, i * columns + j, columns)
    for j in range(columns):
        for i in range(tiled_rows if j < tiled_columns else 0, rows):
            out[j, i] = matrix[i, j]
    return out


@kernel
def _aligned(size: int) -> np.ndarray:
    """Starts on a cache line: numba aligns to half of one, which would split every AVX-512 load."""
    spare = np.empty(size + 15, np.float32)
    skip = (-np.intp(spare.ctypes.data) % 64) // 4
    return spare[skip : skip + size]


@kernel
def suits_sparse(width: int) -> bool:
    return width % _WIDE == 0


@kernel
def product(out: np.ndarray, left: np.ndarray, right: np.ndarray, bias: np.ndarray, floor: float, flip: bool) -> None:
    """`out = max(left @ right + bias, floor)`, for contiguous arrays. `flip` uses `right` transposed."""
    rows, depth = left.shape
    sampled = nonzero = 0
    for i in range(0, rows, rows // 8 + 1):
        sampled += depth
        for k in range(depth):
            nonzero += left[i, k] != 0
    sparse = suits_sparse(out.shape[1]) and (rows < _TALL or nonzero < _SPARSE_BELOW * sampled)
    if flip and not (sparse and depth % 8 == 0):
        right, flip = transposed(right), False
    if sparse:
        _sparse_product(out, left, right, bias, floor, flip)
    else:
        dense_product(out, left, depth, 1, right, bias, floor)


@kernel
def _sparse_product(
    out: np.ndarray, left: np.ndarray, right: np.ndarray, bias: np.ndarray, floor: float, flip: bool
) -> None:
    rows, depth = left.shape
    width = out.shape[1]
    # Copying a panel into contiguous memory pays only when many rows use it.
    pack = flip or rows >= _TALL
    panel = _aligned(_DEPTH * _WIDE if pack else 0)
    source, step = (panel, _WIDE) if pack else (right.reshape(-1), width)
    offsets = np.empty(rows * min(depth, _DEPTH) + 8, np.uint32)
    factors = np.empty(len(offsets), np.float32)
    starts = np.zeros(rows + 1, np.uintp)
    for top in range(0, depth, _DEPTH):
        count = min(_DEPTH, depth - top)
        end = 0
        for i in range(rows):
            terms = left[i, top:]
            for k in range(0, count - 7, 8):
                end = list_nonzero(offsets, end, load(terms, k, 8), k, SET_BITS)
            for k in range(count - count % 8, count):
                offsets[end] = k
                end += terms[k] != 0
            starts[i + 1] = end
            for term in range(starts[i], starts[i + 1]):
                factors[term] = terms[offsets[term]]
                offsets[term] *= step
        block_floor = floor if top + count == depth else _NO_FLOOR
        for column in range(0, width, _WIDE):
            corner = top * width + column
            if flip:
                for j in range(0, _WIDE, 8):
                    for k in range(0, count, 8):
                        transpose_tile(panel, k * _WIDE + j, _WIDE, right, (column + j) * depth + top + k, depth)
            elif pack:
                for k in range(count):
                    store(panel, k * _WIDE, load(right, corner + k * width, _WIDE))
            origin = 0 if pack else corner
            for i in range(rows):
                total = load(out, i * width + column, _WIDE) if top else load(bias, column, _WIDE)
                for term in range(starts[i], starts[i + 1]):
                    total = add_scaled(total, factors[term], load(source, origin + offsets[term], _WIDE))
                store(out, i * width + column, at_least(total, block_floor))


@kernel
def dense_product(
    out: np.ndarray, left: np.ndarray, down: int, along: int, right: np.ndarray, bias: np.ndarray, floor: float
) -> None:
    """As `product`, with term k of row i at `i * down + k * along` in `left`, which may thus be transposed."""
    rows, (depth, width), terms = len(out), right.shape, left.reshape(-1)
    # The panel's last row is the bias.
    panel = _aligned((depth + 1) * _NARROW).reshape(depth + 1, _NARROW)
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
