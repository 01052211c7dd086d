"""Normalising observations, in a way that does not depend on their units."""

import copy
from typing import Self

import numpy as np
import torch
from torch import Tensor

from agentd.kernels import Kernels, arrays
from agentd.networks.encoding import Encoding
from agentd.targets import Array, library
from agentd_client.layout import Observations


def _unless_zero(sizes: np.ndarray) -> np.ndarray:
    return np.where(sizes > 0, sizes, np.inf)


class Features:
    """Writes observations into a network's input, by statistics that only `learn` moves.

    Measurements are fenced in around their mean even when they are not standardised: one wild value
    would otherwise ruin the weights and the optimiser's moments.
    """

    _STANDARDISED_FENCE, _RAW_FENCE, _FIRST_FENCE = 10, 1000, 1e6
    _EVENT_ZEROS, _LOUD_EVENTS = 0.25, 6
    # As a share of the mean. Less is only the rounding of a constant.
    _LEAST_DEVIATION = 1e-6

    def __init__(self, encoding: Encoding, standardise: bool, quiet_events: bool, kernels: Kernels) -> None:
        self.encoding = encoding
        self.standardise, self._quiet_events, self._kernels = standardise, quiet_events, kernels
        self._rescales = standardise or any(segment.is_pixels for segment in encoding.segments)
        size = encoding.size if encoding.has_statistics else 0
        self._count, self._mean, self._variance = np.zeros(()), np.zeros(size), np.ones(size)
        self._zero_share, self._deviation = np.zeros(size), np.ones(size)
        self._device_offsets = [each if each is None else kernels.from_host(each) for each in encoding.offsets]
        self._device_transform: Array = None
        self.refresh()

    def write(self, out: Array, observations: list[Array]) -> None:
        """The observations must be where `out` is. If that holds bytes, pixels stay as they are."""
        on_host = isinstance(out, np.ndarray)
        flat = self.encoding.flatten(observations, None if on_host else self._device_offsets)
        if self.encoding.has_statistics:
            transform = self.transform if on_host else self._device_transform
            # On one row, broadcasting would take longer than the arithmetic.
            flat = self._transformed(flat[0] if len(flat) == 1 else flat, *transform)
        out[...] = flat
        if self.encoding.is_pixels and out.itemsize > 1:
            out /= 255

    def tensor(self, observations: list[Array]) -> Tensor:
        """A new input for a module, where the observations are."""
        first = observations[0]
        out = library(first).empty((len(first), self.encoding.size), dtype=library(first).float32, device=first.device)
        self.write(out, observations)
        return torch.as_tensor(out)

    def statistics(self) -> np.ndarray:
        """All that `trace` needs of what `learn` moves."""
        return np.stack(self.transform) if self.encoding.has_statistics else np.zeros(1, np.float32)

    def trace(self, observations: list[Tensor], statistics: Tensor) -> Tensor:
        """`tensor`, in steps that an exporter can follow."""
        flat = self.encoding.trace(observations)
        if self.encoding.has_statistics:
            flat = self._transformed(flat, *statistics.to(flat.dtype).unbind())
        return flat.float() / 255 if self.encoding.is_pixels else flat.float()

    def _transformed(self, flat: Array, low: Array, high: Array, shift: Array, scale: Array) -> Array:
        flat = arrays.clip(flat, low, high)
        return (flat - shift) * scale if self._rescales else flat

    def learn(self, observations: Observations) -> None:
        """Merges a block of observations into the statistics, with its outliers pulled in."""
        block = self.encoding.flatten(observations).astype(np.float64)
        size, count = len(block), float(self._count)
        self._zero_share += size / (count + size) * ((block == 0).mean(0) - self._zero_share)
        trim = min(size // 50 + 1, (size - 1) // 2)
        low, high = np.sort(block, axis=0)[[trim, -1 - trim]]
        spread = np.sqrt(self._variance) if count else np.zeros_like(low)
        # A feature that seldom moves has a deviation far below its moves. One that never has gives no measure at all.
        margin = _unless_zero(np.where(high > low, 10 * np.maximum(high - low, spread), 100 * spread))
        block = block.clip(low - margin, high + margin)
        reach = _unless_zero(self._RAW_FENCE * spread)
        block = block.clip(self._mean - reach, self._mean + reach)
        share, gap = size / (count + size), block.mean(0) - self._mean
        self._variance[:] = (1 - share) * (self._variance + share * gap**2) + share * block.var(0)
        self._mean += share * gap
        self._count += size
        self._deviation[:] = np.maximum(np.sqrt(self._variance), self._LEAST_DEVIATION * abs(self._mean))
        if self._quiet_events:
            self._quieten_events()
        self.refresh()

    def _quieten_events(self) -> None:
        """An event counts in its own size. A crowd of them starts quieter still, and the weights can make up for it."""
        rate, square = np.maximum(1 - self._zero_share, 1 / self._count), self._variance + self._mean**2
        eventness = np.minimum(self._zero_share / self._EVENT_ZEROS, 1)
        self._deviation[:] = np.maximum(self._deviation, eventness * np.sqrt(square / rate))
        # Not flags, which always have one size: they often say what the task is.
        in_crowd = eventness * (self._mean**2 < 0.99 * rate * square)
        self._deviation /= 1 - in_crowd * (1 - self._LOUD_EVENTS / max(in_crowd.sum(), self._LOUD_EVENTS))

    def refresh(self) -> None:
        """Derives `transform` from the statistics: the low and high fences, the shift and the scale."""
        if not self.encoding.has_statistics:
            return
        numeric = self.encoding.numeric()
        mean, deviation = np.where(numeric, self._mean, 0), np.where(numeric, self._deviation, self.encoding.ranges())
        if not self._count:
            fence = np.full_like(mean, self._FIRST_FENCE)
        elif self.standardise:
            fence = self._STANDARDISED_FENCE * deviation
        else:
            fence = self._RAW_FENCE * np.maximum(deviation, 1)
        largest = np.finfo(np.float32).max
        left_alone = numeric & (not self.standardise)
        shift, scale = np.where(left_alone, 0, mean), np.where(left_alone, 1, 1 / _unless_zero(deviation))
        transform = np.stack([mean - fence, mean + fence, shift, scale]).clip(-largest, largest)
        self.transform = tuple(transform.astype(np.float32))
        if self._kernels.library is not np:
            if self._device_transform is None:
                self._device_transform = self._kernels.zeros(transform.shape, np.float32)
            # In place, since a CUDA graph goes on reading the same memory.
            self._kernels.upload(self._device_transform, transform)

    def clone(self) -> Self:
        twin = copy.copy(self)
        twin._count, twin._mean, twin._variance = self._count.copy(), self._mean.copy(), self._variance.copy()
        twin._zero_share, twin._deviation = self._zero_share.copy(), self._deviation.copy()
        twin._device_transform = None if self._device_transform is None else self._device_transform.clone()
        return twin

    def named(self) -> dict[str, np.ndarray]:
        return {
            "features.count": self._count,
            "features.mean": self._mean,
            "features.variance": self._variance,
            "features.deviation": self._deviation,
            "features.zero_share": self._zero_share,
        }
