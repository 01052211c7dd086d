"""A grid network's convolution, at a stride of 1. Grids are mostly empty, so it goes by their non-zero cells."""

import numpy as np

from agentd.learners.kernels.compiling import part
from agentd.learners.kernels.products import nonzero_mask
from agentd.learners.kernels.vectors import add_scaled, load, lowest_bit, store

FILTERS = 16


@part
def spread(out: np.ndarray, images: np.ndarray, weight: np.ndarray, toward_weight: bool) -> None:
    """Adds each cell, times the weights, to the outputs that see it; or, times those outputs, to the weights."""
    rows, height, width, channels = images.shape
    (_, down, across, _), size, run, cells = out.shape, len(weight), width * channels, images.reshape(-1)
    for row in range(rows):
        for y in range(height):
            start = (row * height + y) * run
            for first in range(0, run, 64):
                mask = nonzero_mask(cells, start + first, run - first)
                while mask:
                    place = first + lowest_bit(mask)
                    mask &= mask - np.uint64(1)
                    x, value = int(np.int64(np.uint32(place) // np.uint32(channels))), cells[np.uintp(start + place)]
                    for out_y in range(max(0, y - size + 1), min(y + 1, down)):
                        for out_x in range(max(0, x - size + 1), min(x + 1, across)):
                            at = ((row * down + out_y) * across + out_x) * FILTERS
                            tap = (((y - out_y) * size - out_x) * channels + place) * FILTERS
                            outputs, weights = load(out, at, FILTERS), load(weight, tap, FILTERS)
                            if toward_weight:
                                store(weight, tap, add_scaled(weights, value, outputs))
                            else:
                                store(out, at, add_scaled(outputs, value, weights))
