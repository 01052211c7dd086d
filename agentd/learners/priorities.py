"""Replaying transitions with large TD errors more often (Schaul et al. 2016).

A batch is drawn by priority from a larger uniform sample. That needs no tree, costs the same for any size of
replay, and bounds how much more often than the rest a transition can come up.
"""

import numpy as np

CANDIDATES = 16
"""For each row of a batch."""

_FLOOR = 0.2  # in mean errors; without it, a transition that once fitted would never be seen again
_NEW = 4  # times the typical priority


class Priorities:
    def __init__(self, capacity: int, exponent: float) -> None:
        self._exponent = exponent
        self.array = np.zeros(capacity, np.float32)
        self.typical = 1.0
        self._uniform_mean = np.float32(_NEW)

    def add(self, rows: np.ndarray | slice) -> None:
        self.array[rows] = _NEW * self.typical

    def choose(self, candidates: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        size, totals = len(candidates) // CANDIDATES, self.array.take(candidates).cumsum(dtype=np.float64)
        self._uniform_mean = np.float32(totals[-1] / len(totals))
        return candidates[totals[:-1].searchsorted((np.arange(size) + generator.random()) * (totals[-1] / size))]

    def revise(self, rows: np.ndarray, errors: np.ndarray) -> None:
        """Takes the sizes of the TD errors of the rows chosen last."""
        # Weighed so as to stand for the whole replay, not just for the rows with large errors.
        mean = float(errors @ (self._uniform_mean / self.array[rows])) / len(errors) + 1e-9
        self.array[rows] = (errors + _FLOOR * mean) ** self._exponent
        self.typical = ((1 + _FLOOR) * mean) ** self._exponent
