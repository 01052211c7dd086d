"""A grid network's convolution: 3x3, at a stride of 1. Grids are mostly empty, so it goes by their non-zero cells."""

import numpy as np

from agentd.kernels.compiling import part
from agentd.kernels.products import aligned, nonzero_mask
from agentd.kernels.vectors import add_scaled, load, lowest_bit, store

FILTERS, _SIZE = 16, 3
_MARGIN = _SIZE - 1


@part
def blank_canvas(height: int, width: int) -> np.ndarray:
    """A grid's outputs with a margin all round, so that a cell at the edge needs no special care."""
    canvas = aligned((height + _MARGIN) * (width + _MARGIN) * FILTERS)
    canvas[:] = 0
    return canvas


@part
def place_on_canvas(y: int, x: int, width: int) -> int:
    return ((y + _MARGIN) * (width + _MARGIN) + x + _MARGIN) * FILTERS


@part
def spread(canvas: np.ndarray, image: np.ndarray, weight: np.ndarray, toward_weight: bool) -> None:
    """Adds each cell, times the weights, to the outputs that see it; or, times those outputs, to the weights."""
    height, width, channels = image.shape
    run, cells = width * channels, image.reshape(-1)
    for y in range(height):
        for first in range(0, run, 64):
            mask = nonzero_mask(cells, y * run + first, run - first)
            while mask:
                place = first + lowest_bit(mask)
                mask &= mask - np.uint64(1)
                x, value = int(np.int64(np.uint32(place) // np.uint32(channels))), cells[np.uintp(y * run + place)]
                for down in range(_SIZE):
                    for across in range(_SIZE):
                        at = place_on_canvas(y - down, x - across, width)
                        tap = ((down * _SIZE + across - x) * channels + place) * FILTERS
                        outputs, weights = load(canvas, at, FILTERS), load(weight, tap, FILTERS)
                        if toward_weight:
                            store(weight, tap, add_scaled(weights, value, outputs))
                        else:
                            store(canvas, at, add_scaled(outputs, value, weights))
