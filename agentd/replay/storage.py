"""A ring of one-step transitions in main memory, from which `sampling` draws n-step ones.

Each row links to the next step of its own episode, and n-step returns follow the links when they are
sampled. So no step waits in a window, where a save or a dropped stream would lose it, and episodes may
interleave in any way.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from agentd.kernels.arrays import take, unpack_bits
from agentd.replay.frames import Frames
from agentd.replay.regrets import Regrets
from agentd.replay.transitions import Transitions
from agentd.targets import Array
from agentd_client.layout import Observations, Part


class ReplayShape(NamedTuple):
    """Actions are `controls` floats or, if that is 0, one integer. A mask has `choices` flags.

    `stacked` frames are the only part.
    """

    capacity: int
    parts: list[Part]
    controls: int
    choices: int
    stacked: bool = False

    @property
    def bytes(self) -> int:
        """Once full."""
        single = Replay(self._replace(capacity=1, parts=[] if self.stacked else self.parts, stacked=False))
        row = sum(array.nbytes for array in single.columns.values()) + 4  # its regret
        return self.capacity * row + (Frames.bytes_for(self.capacity, self.parts[0]) if self.stacked else 0)


def _bit_column(rows: int, bits: int) -> np.ndarray:
    return np.zeros((rows, -(-bits // 8)), np.uint8)


def _column(rows: int, part: Part) -> np.ndarray:
    """Flags take a bit each, and floats at most four bytes. The system supplies pages as they are first written."""
    if part.is_binary:
        return _bit_column(rows, part.size)
    return np.zeros((rows, *part.shape), np.float32 if part.dtype == np.float64 else part.dtype)


def _packed(flags: np.ndarray) -> np.ndarray:
    return np.packbits(flags.reshape(len(flags), -1), axis=1)


class Replay:
    def __init__(self, shape: ReplayShape, regrets: Regrets | None = None) -> None:
        """Without `regrets`, a return runs through any actions."""
        capacity, parts, controls, choices, stacked = self.shape = shape
        self.regrets = regrets
        self.added = 0
        self.has_masks = False
        self.relinked_from = 0
        """No row with a lower number has gained a link since a copy of the replay last set this."""
        self.frames = Frames(capacity, parts[0]) if stacked else None
        self._parts = [
            {f"{side}.{index}": part for index, part in enumerate(parts) if not stacked}
            for side in ("observations", "next_observations")
        ]
        self.columns: dict[str, np.ndarray] = {
            **{name: _column(capacity, part) for side in self._parts for name, part in side.items()},
            **({"frames": self.frames.ring, "frame_numbers": self.frames.numbers} if self.frames else {}),
            # An episode's first row has no mask here, and no return reaches it.
            "illegal": _bit_column(capacity, choices),
            "next_illegal": _bit_column(capacity, choices),
            "actions": np.zeros((capacity, controls), np.float32) if controls else np.zeros(capacity, np.int64),
            "rewards": np.zeros(capacity, np.float32),
            "terminated": np.zeros(capacity, bool),
            # How many rows ahead the episode's next step is; 0 where there is none.
            "links": np.zeros(capacity, np.int64),
        }

    def __len__(self) -> int:
        return self.added - self.frames.oldest_row if self.frames else min(self.added, self.shape.capacity)

    def add(self, transitions: Transitions) -> None:
        """Takes actions in the learner's units."""
        columns, capacity, first, count = self.columns, self.shape.capacity, self.added, len(transitions.rewards)
        start = first % capacity
        rows = slice(start, start + count) if start + count <= capacity else self.rows(np.arange(first, first + count))
        if self.frames:
            self.frames.add(first, transitions)
        else:
            for side, given in zip(self._parts, (transitions.observations, transitions.next_observations), strict=True):
                for (name, part), values in zip(side.items(), given, strict=True):
                    columns[name][rows] = _packed(values) if part.is_binary else values
        if transitions.next_masks is not None:
            self.has_masks = True
            columns["next_illegal"][rows] = _packed(~transitions.next_masks & ~transitions.terminated[:, None])
        elif self.has_masks:
            columns["next_illegal"][rows] = 0
        columns["actions"][rows] = transitions.actions
        columns["rewards"][rows] = transitions.rewards
        columns["terminated"][rows] = transitions.terminated
        links = columns["links"]
        links[rows] = 0
        if self.has_masks:
            columns["illegal"][rows] = 0
        if self.regrets:
            self.regrets.add(rows)
        self.added += count
        oldest = self.added - len(self)
        for number, trail in enumerate(transitions.trails, first):
            if (last := trail.last) >= oldest:
                links[last % capacity] = number - last
                if self.has_masks:
                    columns["illegal"][number % capacity] = columns["next_illegal"][last % capacity]
                if last < self.relinked_from:
                    self.relinked_from = last
            trail.last = number

    def observations(self, columns: Mapping[str, Array], rows: Array, after: bool) -> list[Array]:
        """Those before or after these rows' steps, from `columns` or a copy of them."""
        if self.frames:
            numbers = take(columns["frame_numbers"], rows)[:, int(after)]
            return [take(columns["frames"], numbers % len(self.frames.ring))]
        return [
            unpack_bits(take(columns[name], rows), part.size).reshape(len(rows), *part.shape)
            if part.is_binary
            else take(columns[name], rows)
            for name, part in self._parts[after].items()
        ]

    def newest_observations(self, count: int) -> Observations:
        count = min(count, len(self))
        return self.observations(self.columns, self.rows(np.arange(self.added - count, self.added)), after=False)

    def written(self, name: str) -> int:
        """How many rows a column has ever been given."""
        return self.frames.written if self.frames and name == "frames" else self.added

    def named(self) -> dict[str, Array]:
        """Views of the rows in use."""
        arrays = self.columns | ({"regrets": self.regrets.array} if self.regrets else {})
        return {f"replay.{name}": array[: self.written(name)] for name, array in arrays.items()}

    def counters(self) -> dict[str, Any]:
        """What `named` leaves out. A resume needs these first, since they size the views."""
        frames = {"frames": [self.frames.written, self.frames.oldest_row]} if self.frames else {}
        regrets = {"tolerance": self.regrets.tolerance.item()} if self.regrets else {}
        return {"added": self.added, "has_masks": self.has_masks, **frames, **regrets}

    def set_counters(self, values: dict[str, Any]) -> None:
        self.added, self.has_masks = values["added"], values["has_masks"]
        if self.frames:
            self.frames.written, self.frames.oldest_row = values["frames"]
        if self.regrets:
            self.regrets.tolerance[...] = values["tolerance"]

    def rows(self, numbers: np.ndarray) -> np.ndarray:
        """Where the steps with these numbers are in the ring."""
        return numbers % self.shape.capacity
