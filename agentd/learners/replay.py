"""A ring of one-step transitions, from which n-step ones are sampled.

Each row links to the next step of its own episode, and n-step returns follow the links when they are
sampled. So no step waits in a window, where a save or a dropped stream would lose it, and episodes may
interleave in any way.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from agentd.learners.base import Transitions
from agentd.learners.frames import Frames
from agentd.learners.priorities import CANDIDATES, Priorities
from agentd_client.layout import Observations, Part


class Batch(NamedTuple):
    observations: Observations
    actions: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray
    next_observations: Observations
    next_illegal: np.ndarray | None
    rows: np.ndarray


class _Column:
    """Rows of one shape. Flags take a bit each, and floats at most four bytes."""

    def __init__(self, rows: int, shape: tuple[int, ...], dtype: np.dtype, binary: bool) -> None:
        self._shape, self._size, self._binary = shape, math.prod(shape), binary
        if binary:
            shape, dtype = (-(-self._size // 8),), np.dtype(np.uint8)
        elif dtype == np.float64:
            dtype = np.dtype(np.float32)
        # The system supplies zeroed pages only as they are first written.
        self.array = np.zeros((rows, *shape), dtype)

    def write(self, rows: np.ndarray | slice, values: np.ndarray) -> None:
        self.array[rows] = np.packbits(values.reshape(len(values), -1), axis=1) if self._binary else values

    def read(self, rows: np.ndarray) -> np.ndarray:
        values = self.array.take(rows, axis=0)
        if self._binary:
            return np.unpackbits(values, axis=1, count=self._size).reshape(len(rows), *self._shape)
        return values


class Replay:
    def __init__(
        self,
        capacity: int,
        parts: list[Part],
        controls: int,
        choices: int,
        stacked: bool = False,
        priority_exponent: float = 0,
    ) -> None:
        """Actions are `controls` floats or, if that is 0, one of `choices`. `stacked` frames are the only part."""
        self.capacity = capacity
        self.added = 0
        self.has_masks = False
        self.priorities = Priorities(capacity, priority_exponent) if priority_exponent else None
        self._frames = Frames(capacity, parts[0]) if stacked else None
        self._observations, self._next_observations = (
            [_Column(capacity, part.shape, part.dtype, part.is_binary) for part in parts if not stacked]
            for _ in range(2)
        )
        self._next_illegal = _Column(capacity, (choices,), np.dtype(bool), binary=True)
        self._actions = np.zeros((capacity, controls), np.float32) if controls else np.zeros(capacity, np.int64)
        self._rewards = np.zeros(capacity, np.float32)
        self._terminated = np.zeros(capacity, bool)
        # How many rows ahead the episode's next step is; 0 where there is none.
        self._links = np.zeros(capacity, np.int64)

    def __len__(self) -> int:
        return self.added - self._frames.oldest_row if self._frames else min(self.added, self.capacity)

    def add(self, transitions: Transitions) -> None:
        """Takes actions in the learner's units."""
        first, count = self.added, len(transitions.rewards)
        start = first % self.capacity
        rows = slice(start, start + count) if start + count <= self.capacity else self._rows(first, count)
        if self._frames:
            self._frames.add(first, transitions)
        else:
            for column, values in zip(self._observations, transitions.observations, strict=True):
                column.write(rows, values)
            for column, values in zip(self._next_observations, transitions.next_observations, strict=True):
                column.write(rows, values)
        if transitions.next_masks is not None:
            self.has_masks = True
            self._next_illegal.write(rows, ~transitions.next_masks & ~transitions.terminated[:, None])
        elif self.has_masks:
            self._next_illegal.array[rows] = 0
        self._actions[rows] = transitions.actions
        self._rewards[rows] = transitions.rewards
        self._terminated[rows] = transitions.terminated
        self._links[rows] = 0
        if self.priorities:
            self.priorities.add(rows)
        self.added += count
        oldest = self.added - len(self)
        for number, trail in enumerate(transitions.trails, first):
            if trail.last >= oldest:
                self._links[trail.last % self.capacity] = number - trail.last
            trail.last = number

    def sample(
        self, size: int, n_step: int, gamma: float, generator: np.random.Generator, newest: int | None = None
    ) -> Batch:
        """From all the rows, or uniformly from that many of the `newest`."""
        count, priorities = min(len(self), newest or self.capacity), None if newest else self.priorities
        rows = generator.integers(count, size=size * CANDIDATES if priorities else size)
        if count < min(self.added, self.capacity):
            rows = (self.added - count + rows) % self.capacity
        if priorities:
            rows = priorities.choose(rows, generator)
        rewards, discounts, last = np.empty(size, np.float32), np.empty(size, np.float32), rows.copy()
        _follow(last, rewards, discounts, self._links, self._rewards, self._terminated, n_step, gamma)
        return Batch(
            self._read(rows, after=False),
            self._actions.take(rows, axis=0),
            rewards,
            discounts,
            self._read(last, after=True),
            self._next_illegal.read(last).view(bool) if self.has_masks else None,
            rows,
        )

    def compile(self) -> None:
        """So that no client's step waits for the compiler."""
        _follow(self._links[:0], self._rewards, self._rewards, self._links, self._rewards, self._terminated, 1, 1.0)

    def newest_observations(self, count: int) -> Observations:
        count = min(count, len(self))
        return self._read(self._rows(self.added - count, count), after=False)

    def named(self) -> dict[str, np.ndarray]:
        """Views of the rows in use."""
        arrays = {name: array[: self.added] for name, array in self._arrays().items()}
        frames = self._frames.named(self.added) if self._frames else {}
        return {f"replay.{name}": array for name, array in (arrays | frames).items()}

    def counters(self) -> dict[str, Any]:
        """What `named` leaves out. A resume needs these first, since they size the views."""
        frames = {"frames": [self._frames.written, self._frames.oldest_row]} if self._frames else {}
        priorities = {"typical_priority": self.priorities.typical} if self.priorities else {}
        return {"added": self.added, "has_masks": self.has_masks, **frames, **priorities}

    def set_counters(self, values: dict[str, Any]) -> None:
        self.added, self.has_masks = values["added"], values["has_masks"]
        if self._frames:
            self._frames.written, self._frames.oldest_row = values["frames"]
        if self.priorities:
            self.priorities.typical = values["typical_priority"]

    @classmethod
    def bytes_for(
        cls,
        capacity: int,
        parts: list[Part],
        controls: int,
        choices: int,
        stacked: bool = False,
        priority_exponent: float = 0,
    ) -> int:
        """Once full."""
        single = cls(1, [] if stacked else parts, controls, choices, priority_exponent=priority_exponent)
        row = sum(array.nbytes for array in single._arrays().values())
        return capacity * row + (Frames.bytes_for(capacity, parts[0]) if stacked else 0)

    def _read(self, rows: np.ndarray, after: bool) -> Observations:
        if self._frames:
            return [self._frames.read(rows, after)]
        return [column.read(rows) for column in (self._next_observations if after else self._observations)]

    def _rows(self, first: int, count: int) -> np.ndarray:
        return np.arange(first, first + count) % self.capacity

    def _arrays(self) -> dict[str, np.ndarray]:
        return {
            **{f"observations.{i}": column.array for i, column in enumerate(self._observations)},
            **{f"next_observations.{i}": column.array for i, column in enumerate(self._next_observations)},
            "next_illegal": self._next_illegal.array,
            "actions": self._actions,
            "rewards": self._rewards,
            "terminated": self._terminated,
            "links": self._links,
            **({"priorities": self.priorities.array} if self.priorities else {}),
        }


@njit(cache=True, nogil=True)
def _follow(
    rows: np.ndarray,
    totals: np.ndarray,
    discounts: np.ndarray,
    links: np.ndarray,
    rewards: np.ndarray,
    terminated: np.ndarray,
    n_step: int,
    gamma: float,
) -> None:
    """Moves each row on to the last of up to n steps. Writes their discounted rewards, and the discount after them."""
    for i in range(len(rows)):
        row = rows[i]
        total, discount = float(rewards[row]), gamma
        for _ in range(n_step - 1):
            if not links[row]:
                break
            row = (row + links[row]) % len(links)
            total += discount * rewards[row]
            discount *= gamma
        totals[i], discounts[i], rows[i] = total, 0.0 if terminated[row] else discount, row
