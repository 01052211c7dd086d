"""Actions between the environment's units and the learner's."""

import math

import numpy as np
from gymnasium import Space

from agentd_client.layout import Part


def legal_only(values: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
    """Values, [..., rows, choices], with those of illegal actions below all others."""
    return values if masks is None else np.where(masks, values, -np.inf)


class Choices:
    """Discrete, MultiDiscrete and MultiBinary actions, numbered from 0 in row-major order."""

    def __init__(self, space: Space) -> None:
        self._part = part = Part.of(space)
        self._counts, self._starts = tuple(part.counts.ravel().tolist()), part.starts.ravel()
        self.count = math.prod(self._counts)
        self._is_own_index = not part.shape and not self._starts.any()

    def to_environment(self, indices: np.ndarray) -> np.ndarray:
        if self._is_own_index:
            return indices.astype(self._part.dtype)
        if len(self._counts) > 1:
            indices = np.stack(np.unravel_index(indices, self._counts), axis=1)
        return (indices + self._starts).astype(self._part.dtype).reshape(len(indices), *self._part.shape)

    def from_environment(self, actions: np.ndarray) -> np.ndarray:
        if self._is_own_index:
            return actions.astype(np.int64)
        digits = actions.reshape(len(actions), -1).astype(np.int64) - self._starts
        return np.ravel_multi_index(tuple(digits.T), self._counts) if len(self._counts) > 1 else digits[:, 0]


class Controls:
    """Box actions, flattened and scaled to [-1, 1]."""

    def __init__(self, space: Space) -> None:
        self._part = part = Part.of(space)
        # Shaped as one row, which then needs no broadcasting: that would take longer than the arithmetic.
        self._low, self._high = (bound.astype(np.float64).reshape(1, -1) for bound in part.bounds)
        self._centre, self._radius = self._low / 2 + self._high / 2, self._high / 2 - self._low / 2
        self._divisor = np.where(self._radius > 0, self._radius, 1)
        self.size = part.size

    def to_environment(self, scaled: np.ndarray) -> np.ndarray:
        part = self._part
        actions = np.minimum(np.maximum(self._centre + self._radius * scaled.astype(np.float64), self._low), self._high)
        actions = (actions if part.dtype.kind == "f" else actions.round()).astype(part.dtype)
        return actions if len(part.shape) == 1 else actions.reshape(len(scaled), *part.shape)

    def from_environment(self, actions: np.ndarray) -> np.ndarray:
        return ((actions.reshape(len(actions), -1) - self._centre) / self._divisor).astype(np.float32)
