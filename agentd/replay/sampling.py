"""Batches of n-step transitions, from a replay or from its copy on a device."""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from agentd.kernels import Kernels
from agentd.kernels.arrays import take, unpack_bits
from agentd.replay.storage import Replay
from agentd.targets import Array, library


class Batch(NamedTuple):
    """Good until the sampler's next one."""

    observations: list[Array]
    actions: Array
    rewards: Array
    discounts: Array
    next_observations: list[Array]
    next_illegal: Array | None
    rows: Array
    illegal: Array | None


def ignoring_regrets(columns: dict[str, Array], kernels: Kernels) -> tuple[Array, Array]:
    """Regrets and a tolerance that never stop a return. Under that tolerance, any column of floats will do."""
    return columns["rewards"], kernels.from_host(np.full(1, np.inf, np.float32))


def _dealt(rows: Array, part: int, parts: int) -> Array:
    """Each row's neighbour in that part. They are dealt in an order that looks random, as a task may have a rhythm."""
    groups = rows // parts
    return groups * parts + (part + (groups * 48271 % (2**31 - 1)) ** 2 % (2**31 - 1)) % parts


class Sampler:
    def __init__(
        self,
        replay: Replay,
        kernels: Kernels,
        size: int,
        n_step: int,
        gamma: float,
        newest: int | None = None,
        stops: tuple[Array, Array] | None = None,
    ) -> None:
        """Draws from all the rows. From only that many of the `newest`, it gives what really followed.

        `stops` takes the place of the regrets and their tolerance.
        """
        self._replay, self._kernels, self._size, self._newest = replay, kernels, size, newest
        self._columns = columns = self._place_columns()
        self._ends = [kernels.zeros((size,), dtype) for dtype in (np.int64, np.float32, np.float32)]
        self._units = kernels.from_host(np.array([1, np.inf]))
        steps, regrets = (columns["links"], columns["rewards"], columns["terminated"]), replay.regrets
        if stops is None:
            stops = (regrets.array, regrets.tolerance) if regrets and not newest else ignoring_regrets(columns, kernels)
        self._follow_with = cache(partial(kernels.bind, "follow", *self._ends, *steps, *stops, self._units, n_step))
        self._follow = self._follow_with(gamma)

    def set_units(self, scale: float, fence: float) -> None:
        """From now on, rewards are cut down to the size `fence`, then multiplied by `scale`."""
        self._units[...] = self._kernels.from_host(np.array([scale, fence]))

    def sample(self, draws: Any, recency: int = 1, share: tuple[int, int] | None = None) -> Batch:
        """Each row is the newest of `recency` uniform draws.

        With `share`, (k, n), it is from the k-th of n parts of the replay. Those overlap only at its ends.
        """
        replay, columns, (last, rewards, discounts) = self._replay, self._columns, self._ends
        first, count = self._window()
        places = draws.integers(count, size=recency * self._size)
        if recency > 1:
            places = library(places).amax(places.reshape(recency, -1), 0)
        rows = (first + places) % replay.shape.capacity
        if share:
            rows = (first + (places + _dealt(rows, *share) - rows) % count) % replay.shape.capacity
        last[...] = rows
        self._follow()
        return Batch(
            replay.observations(columns, rows, after=False),
            take(columns["actions"], rows),
            rewards,
            discounts,
            replay.observations(columns, last, after=True),
            self._flags("next_illegal", last),
            rows,
            self._flags("illegal", rows),
        )

    def discount_again(self, batch: Batch, gamma: float) -> None:
        """Rewrites the newest batch's rewards and discounts for another discount factor."""
        self._ends[0][...] = batch.rows
        self._follow_with(gamma)()

    def _flags(self, name: str, rows: Array) -> Array | None:
        replay = self._replay
        return unpack_bits(take(self._columns[name], rows), replay.shape.choices) != 0 if replay.has_masks else None

    def _place_columns(self) -> dict[str, Array]:
        return self._replay.columns

    def _window(self) -> tuple[Array, Array]:
        """The place of the oldest row that may be drawn, and how many may."""
        added, capacity = self._replay.added, self._replay.shape.capacity
        count = min(len(self._replay), self._newest or capacity)
        return (added - count) % capacity, count


class DeviceSampler(Sampler):
    """Between calls of `catch_up`, `sample` needs nothing from the host, so a CUDA graph can repeat it."""

    def __init__(self, replay: Replay, kernels: Kernels, size: int, n_step: int, gamma: float) -> None:
        super().__init__(replay, kernels, size, n_step, gamma)
        self._copied = dict.fromkeys(self._columns, 0)
        self._first, self._count = kernels.zeros((2,), np.int64)

    def catch_up(self) -> None:
        """Copies to the device what the replay has gained."""
        replay = self._replay
        self._copied["links"] = min(self._copied["links"], replay.relinked_from)
        for name, column in replay.columns.items():
            end, size = replay.written(name), len(column)
            start = max(self._copied[name], end - size) if replay.has_masks or not name.endswith("illegal") else end
            while start < end:
                stretch = slice(start % size, min(start % size + end - start, size))
                self._kernels.upload(self._columns[name][stretch], column[stretch])
                start += stretch.stop - stretch.start
            self._copied[name] = end
        replay.relinked_from = replay.added
        first, count = super()._window()
        self._count.fill_(count)
        self._first.fill_(first)

    def _place_columns(self) -> dict[str, Array]:
        return {name: self._kernels.zeros(column.shape, column.dtype) for name, column in self._replay.columns.items()}

    def _window(self) -> tuple[Array, Array]:
        return self._first, self._count


class DeviceDraws:
    """What updates ask of a NumPy generator, on a device. All floats are float32."""

    def __init__(self, device: torch.device) -> None:
        self.generator = torch.Generator(device)
        self._options: dict[str, Any] = {"generator": self.generator, "device": device}

    def seed_from(self, source: np.random.Generator) -> None:
        """So that `source` is all that a save needs, whichever device resumes it."""
        self.generator.manual_seed(int(source.integers(2**63)))

    def integers(self, bound: Tensor, size: int) -> Tensor:
        return torch.randint(2**62, (size,), **self._options) % bound

    def random(self, size: int, dtype: object = None) -> Tensor:
        return torch.rand(size, dtype=torch.float32, **self._options)

    def standard_normal(self, shape: tuple[int, ...], dtype: object = None) -> Tensor:
        return torch.randn(shape, dtype=torch.float32, **self._options)

    def permutation(self, size: int) -> Tensor:
        return self.random(size).argsort()
