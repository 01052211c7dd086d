"""Replaying transitions with large TD errors more often (Schaul et al. 2016).

A batch is drawn by priority from a larger uniform sample. That needs no tree, costs the same for any size of
replay, and bounds how much more often than the rest a transition can come up.
"""

from typing import Any

import numpy as np

from agentd.learners.arrays import put, take
from agentd.learners.kernels import Kernels
from agentd.targets import Array

CANDIDATES = 16
"""For each row of a batch."""

_FLOOR = 0.2  # in mean errors; without it, a transition that once fitted would never be seen again
_NEW = 4  # times the typical priority


class Priorities:
    """They are kept where the updates run."""

    def __init__(self, capacity: int, exponent: float, kernels: Kernels) -> None:
        self._exponent, self._library = exponent, kernels.library
        self.array = kernels.zeros((capacity,), np.float32)
        self.typical = kernels.from_host(np.ones(1, np.float32))

    def add(self, rows: np.ndarray | slice) -> None:
        self.array[rows] = _NEW * self.typical

    def choose(self, candidates: Array, draws: Any) -> tuple[Array, Array]:
        """The rows, and weights under which they stand for the whole replay."""
        library, size = self._library, len(candidates) // CANDIDATES
        totals = take(self.array, candidates).cumsum(0, dtype=library.float64)
        spacing = totals[-1] / size
        points = (library.arange(size, device=totals.device) + draws.random(1)) * spacing
        rows = take(candidates, library.searchsorted(totals[:-1], points))
        return rows, spacing / CANDIDATES / take(self.array, rows)

    def revise(self, rows: Array, weights: Array, errors: Array) -> None:
        """Takes what `choose` gave, and the sizes of those rows' TD errors."""
        mean = (errors * weights).sum() / len(errors) + 1e-9
        put(self.array, rows, (errors + _FLOOR * mean) ** self._exponent)
        self.typical[...] = ((1 + _FLOOR) * mean) ** self._exponent
