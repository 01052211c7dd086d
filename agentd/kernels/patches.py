"""An image network's convolutions and their gradients, as products with a matrix of patches that is never built whole.

As in `products`, all is in float32, zeros are skipped, and a row's result is the same to the bit in any batch.
"""

from typing import NamedTuple

import numpy as np

from agentd.kernels.compiling import kernel, part
from agentd.kernels.products import NO_FLOOR, ZERO, aligned, nonzero_mask, transposed
from agentd.kernels.vectors import (
    LANES,
    add_outer,
    at_least,
    blank_tile,
    differ,
    filled,
    load,
    lowest_bit,
    nonzero_bits,
    plus,
    prefetch,
    store,
    times,
    to_floats,
)

# A tile of sums stays in registers. Pixels are dense, so theirs is _TALL x _NARROW, which reuses each load most.
# Later layers' is 2 x WIDE: the fewer rows it spans, the more zeros they have in common.
_TALL, _NARROW, WIDE = 6, 2 * LANES, 4 * LANES
# A stripe of terms has one mask word. A block of patches stays in the second-level cache.
_STRIPE, _BLOCK = 64, 192
_PIECE = 32  # a row of the first layer's patch, in a stack of four frames
_LINE, _SHARE = 16, np.float32(1 / 255)


class View(NamedTuple):
    """A matrix whose element (i, j) is `values[rows[i] + columns[j]]`. Each `run` of columns is contiguous."""

    values: np.ndarray
    rows: np.ndarray
    columns: np.ndarray
    run: int
    period: int
    """The rows of one picture."""


def of(images: np.ndarray, size: int, stride: int) -> View:
    """The patches of contiguous [count, height, width, channels], one in each row."""
    count, height, width, channels = images.shape
    image, y, x = np.ogrid[:count, : height - size + 1 : stride, : width - size + 1 : stride]
    down, along = np.ogrid[:size, : size * channels]
    corners, taps = ((image * height + y) * width + x) * channels, down * width * channels + along
    return View(images.reshape(-1), corners.ravel(), taps.ravel(), size * channels, y.size * x.size)


@part
def _whole(matrix: np.ndarray) -> View:
    height, width = matrix.shape
    return View(matrix.reshape(-1), np.arange(height) * width, np.arange(width), width, 1)


@part
def _block(view: View, first: int) -> View:
    return View(view.values, view.rows[first : first + _BLOCK], view.columns, view.run, view.period)


@part
def _convert(out: np.ndarray, pixels: View, first: int) -> None:
    """Fills `out` with patches of bytes, as shares of 255. They come in runs of 8, and the last repeats."""
    values, rows, columns, run, _ = pixels
    for i in range(len(out)):
        place, corner = i * len(columns), rows[min(first + i, len(rows) - 1)]
        for j in range(0, len(columns), 8 if run % _PIECE else _PIECE):
            at = corner + columns[np.uintp(j)]
            if run % _PIECE:
                store(out, place + j, times(to_floats(load(values, at, 8)), filled(_SHARE, 8)))
            else:
                store(out, place + j, times(to_floats(load(values, at, _PIECE)), filled(_SHARE, _PIECE)))


@part
def _distinct(patches: View) -> tuple[View, np.ndarray]:
    """Leaves out each patch that repeats the one before it, or that of the picture before, as most of a game's do.

    Also gives the row that each patch has in the result, which is never past its own.
    """
    values, rows, columns, run, period = patches
    kept, places, count = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64), 0
    for i in range(len(rows)):
        places[i] = count
        for other in (i - period, i - 1):
            is_same, j = other >= 0 and run % _PIECE == 0, 0
            while is_same and j < len(columns):
                tap = columns[np.uintp(j)]
                is_same = not differ(load(values, rows[i] + tap, _PIECE), load(values, rows[other] + tap, _PIECE))
                j += _PIECE
            if is_same:
                places[i] = places[other]
                break
        else:
            kept[count], count = rows[i], count + 1
    return View(values, kept[:count], columns, run, period), places


@part
def _add_product(out: View, left: View, right: View) -> None:
    """Skips the terms that are zero in both rows of a tile. The runs of `out` and `right` must be multiples of WIDE."""
    terms, rows, columns, run, _ = left
    panel, masks, top = aligned(_STRIPE * WIDE), np.empty(len(rows), np.uint64), 0
    while top < len(columns):
        count, start, needed = min(_STRIPE, run - top % run), columns[top], np.uint64(0)
        for i in range(0, len(rows), 2):
            upper, lower = rows[i] + start, rows[min(i + 1, len(rows) - 1)] + start
            if count == _STRIPE:
                masks[i] = nonzero_bits(load(terms, upper, _STRIPE)) | nonzero_bits(load(terms, lower, _STRIPE))
            else:
                masks[i] = nonzero_mask(terms, upper, count) | nonzero_mask(terms, lower, count)
            needed |= masks[i]
        # A dense layer's weights outgrow the caches, so the next stripe's are fetched while this one is multiplied.
        ahead = right.rows[min(top + count, len(columns) - 1)]
        end = ahead + _STRIPE * len(right.columns)
        for column in range(0, len(right.columns), WIDE):
            mask, across, out_across = needed, right.columns[column], out.columns[column]
            while mask:
                k = lowest_bit(mask)
                mask &= mask - np.uint64(1)
                store(panel, k * WIDE, load(right.values, right.rows[np.uintp(top + k)] + across, WIDE))
            for i in range(0, len(rows), 2):
                if ahead < end:
                    for _ in range(16):
                        prefetch(right.values, ahead)
                        ahead += _LINE
                tile, mask = blank_tile(2, WIDE), masks[np.uintp(i)]
                while mask:
                    k = lowest_bit(mask)
                    mask &= mask - np.uint64(1)
                    tile = add_outer(tile, terms, rows, i, start + k, load(panel, k * WIDE, WIDE))
                for row in range(2):
                    if i + row < len(rows):
                        at = out.rows[np.uintp(i + row)] + out_across
                        store(out.values, at, plus(load(out.values, at, WIDE), tile[row]))
        top += count


@part
def _finish(out: np.ndarray, places: np.ndarray, bias: np.ndarray, relu: bool) -> None:
    """Hands the sums of the distinct patches, which are in the first rows, to all of them."""
    floor, filters = ZERO if relu else NO_FLOOR, len(bias)
    for i in range(len(out) - 1, -1, -1):
        for j in range(0, filters, _NARROW):
            sums = plus(load(out, places[i] * filters + j, _NARROW), load(bias, j, _NARROW))
            store(out, i * filters + j, at_least(sums, floor))


@kernel
def convolve_pixels(out: np.ndarray, pixels: View, weight: np.ndarray, bias: np.ndarray, relu: bool) -> None:
    """`convolve` for `pixels / 255`, with a multiple of 32 filters."""
    (distinct, places), (depth, filters) = _distinct(pixels), weight.shape
    terms, starts = aligned(_TALL * depth).reshape(_TALL, depth), np.arange(_TALL) * depth
    for first in range(0, len(distinct.rows), _TALL):
        _convert(terms, distinct, first)
        for j in range(0, filters, _NARROW):
            tile = blank_tile(_TALL, _NARROW)
            for k in range(depth):
                tile = add_outer(tile, terms, starts, 0, k, load(weight, k * filters + j, _NARROW))
            for i in range(_TALL):
                if first + i < len(out):
                    store(out, (first + i) * filters + j, tile[i])
    _finish(out, places, bias, relu)


@kernel
def convolve(out: np.ndarray, patches: View, weight: np.ndarray, bias: np.ndarray, relu: bool) -> None:
    """`patches @ weight + bias`, with an optional ReLU. The number of filters must be a multiple of WIDE."""
    (distinct, places), weights = _distinct(patches), _whole(weight)
    for first in range(0, len(distinct.rows), _BLOCK):
        block = _block(distinct, first)
        sums = _whole(out[first : first + len(block.rows)])
        sums.values[:] = 0
        _add_product(sums, block, weights)
    _finish(out, places, bias, relu)


@part
def _gather_slopes(d_out: np.ndarray, places: np.ndarray) -> None:
    """Adds each patch's row into that of the distinct patch that stands for it."""
    filters = d_out.shape[1]
    for i in range(len(d_out)):
        for j in range(0, filters, _NARROW):
            slopes, at = load(d_out, i * filters + j, _NARROW), places[i] * filters + j
            store(d_out, i * filters + j, filled(ZERO, _NARROW))
            store(d_out, at, plus(load(d_out, at, _NARROW), slopes))


@part
def _transpose_into(out: np.ndarray, matrix: np.ndarray) -> None:
    found = transposed(matrix)
    for at in range(0, found.size, _NARROW):
        store(out, at, load(found, at, _NARROW))


@kernel
def weight_gradient(d_weight: np.ndarray, d_out: np.ndarray, patches: View) -> None:
    """Overwrites `d_out`, whose zeros it skips by working transposed. The runs must be multiples of WIDE."""
    (distinct, places), flipped = _distinct(patches), np.zeros(d_weight.shape[::-1], np.float32)
    _gather_slopes(d_out, places)
    for first in range(0, len(distinct.rows), _BLOCK):
        block = _block(distinct, first)
        _add_product(_whole(flipped), _whole(transposed(d_out[first : first + len(block.rows)])), block)
    _transpose_into(d_weight, flipped)


@kernel
def pixel_weight_gradient(d_weight: np.ndarray, d_out: np.ndarray, pixels: View) -> None:
    """`weight_gradient` for `pixels / 255`. A patch's size must be a multiple of WIDE."""
    (distinct, places), flipped = _distinct(pixels), np.zeros(d_weight.shape[::-1], np.float32)
    _gather_slopes(d_out, places)
    terms = aligned(_BLOCK * len(d_weight)).reshape(_BLOCK, len(d_weight))
    for first in range(0, len(distinct.rows), _BLOCK):
        block = terms[: len(distinct.rows) - first]
        _convert(block, distinct, first)
        _add_product(_whole(flipped), _whole(transposed(d_out[first : first + len(block)])), _whole(block))
    _transpose_into(d_weight, flipped)


@kernel
def image_gradient(d_patches: View, d_out: np.ndarray, weight: np.ndarray) -> None:
    """Patches overlap, so their gradients add up in the images. Their runs must be multiples of 64."""
    weights = _whole(transposed(weight))
    d_patches.values[:] = 0
    for first in range(0, len(d_out), _BLOCK):
        _add_product(_block(d_patches, first), _whole(d_out[first : first + _BLOCK]), weights)
