"""Which stored steps a multi-step return may run through.

A return estimates the greedy policy's value only as far as the actions along it are greedy (Watkins 1989). So each
row keeps its action's regret, `max Q - Q(a)`, from when it was last sampled, and a return stops before a row whose
regret is real. Estimates jitter, so a regret is real only past a multiple of how far regrets move between two looks.
That tolerance needs no units, and falls away as the values settle.
"""

import numpy as np

from agentd.kernels import Kernels
from agentd.kernels.portable import UNJUDGED
from agentd.targets import Array

_JITTERS = 4.0
_NEWEST_WEIGHT = 0.02


class Regrets:
    """They are kept where the updates run, in the networks' units."""

    def __init__(self, capacity: int, batch_size: int, kernels: Kernels) -> None:
        self.array, self.tolerance = kernels.zeros((capacity,), np.float32), kernels.zeros((1,), np.float32)
        self._rows, self._found = kernels.zeros((batch_size,), np.int64), kernels.zeros((batch_size,), np.float32)
        self._revise = kernels.bind(
            "revise_regrets", self.array, self.tolerance, self._rows, self._found, _JITTERS, _NEWEST_WEIGHT
        )

    def add(self, rows: np.ndarray | slice) -> None:
        self.array[rows] = UNJUDGED

    def revise(self, rows: Array, found: Array) -> None:
        self._rows[...], self._found[...] = rows, found
        self._revise()
