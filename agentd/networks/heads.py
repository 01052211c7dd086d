"""Actions between the environment's units and a network's outputs."""

import itertools
import math

import numpy as np
from gymnasium import Space, spaces

from agentd.targets import ILLEGAL, Array, library
from agentd_client.layout import ActionLayout, Part


def legal_only(values: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
    """Values, [..., rows, choices], with those of illegal actions below all others."""
    return values if masks is None else np.where(masks, values, -np.inf)


class Choices:
    """Discrete actions, with an output for each combination, numbered from 0 in row-major order.

    Where those would be too many, each dimension is a branch with outputs of its own, and an action's value is the
    mean of its branches' (Seyde et al. 2023). A target rule then sees each branch as a row of its own.
    """

    def __init__(self, part: Part, branched: bool = False) -> None:
        self._part, self._counts, self._starts = part, tuple(part.counts.ravel().tolist()), part.starts.ravel()
        self.count = sum(self._counts) if branched else math.prod(self._counts)
        self.branches = len(self._counts) if branched else 1
        self._is_own_index = not part.shape and not self._starts.any()
        self._is_combined = len(self._counts) > self.branches

    @classmethod
    def of(cls, action_space: Space) -> "Choices":
        """The discrete parts of the space. With none, there is one choice."""
        layout = ActionLayout(action_space)
        return cls(layout.discrete or Part.of(spaces.Discrete(1)), layout.is_branched)

    def to_environment(self, picks: np.ndarray) -> np.ndarray:
        """`picks` has one for each branch of each row."""
        if self._is_own_index:
            return picks.astype(self._part.dtype)
        if self._is_combined:
            picks = np.stack(np.unravel_index(picks, self._counts), axis=1)
        digits = picks.reshape(-1, len(self._counts)) + self._starts
        return digits.astype(self._part.dtype).reshape(-1, *self._part.shape)

    def from_environment(self, actions: np.ndarray) -> np.ndarray:
        """[rows], or [rows, branches] if there are several."""
        if self._is_own_index:
            return actions.astype(np.int64)
        digits = actions.reshape(len(actions), -1).astype(np.int64) - self._starts
        if self._is_combined:
            return np.ravel_multi_index(tuple(digits.T), self._counts)
        return digits if self.branches > 1 else digits[:, 0]

    def split(self, values: Array, filler: float = ILLEGAL) -> Array:
        """From [..., rows, count] to [..., rows * branches, choices]. Shorter branches are filled up."""
        if self.branches == 1:
            return values
        widest, module = max(self._counts), library(values)
        if min(self._counts) < widest:
            shape, start = (*values.shape[:-1], self.branches, widest), 0
            padded = module.full(shape, filler, dtype=values.dtype, device=values.device)
            for branch, count in enumerate(self._counts):
                padded[..., branch, :count] = values[..., start : (start := start + count)]
            return padded.reshape(*values.shape[:-2], -1, widest)
        return values.reshape(*values.shape[:-2], -1, widest)

    def join(self, values: Array) -> Array:
        """From [..., rows * branches] to [..., rows]."""
        return values if self.branches == 1 else values.reshape(*values.shape[:-1], -1, self.branches).mean(-1)

    def chosen(self, values: Array, picks: Array) -> Array:
        """`Q(s, a)`, [members, rows], from [members, rows, count]."""
        module = library(values)
        picks = module.asarray(picks, dtype=module.int64).reshape(-1)
        return self.join(self.split(values)[:, module.arange(len(picks), device=picks.device), picks])

    def best(self, values: Array) -> Array:
        """`max_a Q(s, a)`, from [..., rows, count]."""
        return self.join(library(values).amax(self.split(values), -1))

    def shortfalls(self, values: Array) -> Array:
        """How far each of [rows, count] is below the best of its branch."""
        module = library(values)
        edges = np.cumsum([0, *self._counts]).tolist() if self.branches > 1 else [0, self.count]
        branches = [values[:, start:end] for start, end in itertools.pairwise(edges)]
        return module.concatenate([module.amax(branch, -1)[:, None] - branch for branch in branches], 1)

    def greedy(self, values: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        return self.split(legal_only(values, masks)).argmax(1)

    def random(self, generator: np.random.Generator, rows: int, masks: np.ndarray | None) -> np.ndarray:
        draws = generator.random(rows * self.branches)
        if masks is None and self.branches == 1:
            return (draws * self.count).astype(np.int64)
        legal = self.split(np.ones((rows, self.count), bool) if masks is None else masks, False)
        return (legal.cumsum(1) > (draws * legal.sum(1))[:, None]).argmax(1)


class Controls:
    """Box actions, flattened and scaled to [-1, 1], and any discrete parts that come with them."""

    def __init__(self, action_space: Space) -> None:
        layout = ActionLayout(action_space)
        assert layout.controls
        self._part, self.size, self.choices = layout.part, layout.controls.size, Choices.of(action_space)
        self.is_mixed, self._is_control, self._rounded = layout.discrete is not None, layout.is_control, layout.rounded
        self.stored_size = self.size + self.is_mixed * self.choices.branches
        # Shaped as one row, which then needs no broadcasting: that would take longer than the arithmetic.
        self._low, self._high = (bound.astype(np.float64).reshape(1, -1) for bound in layout.controls.bounds)
        self._centre, self._radius = self._low / 2 + self._high / 2, self._high / 2 - self._low / 2
        self._divisor = np.where(self._radius > 0, self._radius, 1)

    def to_environment(self, scaled: np.ndarray, picks: np.ndarray | None = None) -> np.ndarray:
        part, rows = self._part, len(scaled)
        actions = np.minimum(np.maximum(self._centre + self._radius * scaled.astype(np.float64), self._low), self._high)
        if picks is not None:
            controls, actions = actions, np.empty((rows, part.size))
            actions[:, self._is_control] = controls
            actions[:, ~self._is_control] = self.choices.to_environment(picks).reshape(rows, -1)
        actions = self._rounded(actions)
        return actions if len(part.shape) == 1 else actions.reshape(rows, *part.shape)

    def from_environment(self, actions: np.ndarray) -> np.ndarray:
        """[rows, stored_size]: the controls, then the picks."""
        flat = actions.reshape(len(actions), -1)
        if not self.is_mixed:
            return ((flat - self._centre) / self._divisor).astype(np.float32)
        picks = self.choices.from_environment(flat[:, ~self._is_control])
        return np.column_stack([(flat[:, self._is_control] - self._centre) / self._divisor, picks]).astype(np.float32)

    def parts(self, stored: Array) -> tuple[Array, Array]:
        """The controls and the picks, from what `from_environment` gave."""
        return stored[:, : self.size], stored[:, self.size :] if self.is_mixed else 0 * stored[:, 0]
