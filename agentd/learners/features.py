"""From observations to a network's input: the shape that suits the space, and normalisation."""

import copy
import math
from typing import Literal, Self

import numpy as np
from gymnasium import Space

from agentd.learners import arrays
from agentd.learners.kernels import Kernels
from agentd.learners.networks import Convolution
from agentd.targets import Array, library
from agentd_client.layout import Layout, Observations, Part

Kind = Literal["vector", "grid", "image"]

_CONVOLUTIONS: dict[Kind, tuple[Convolution, ...]] = {
    "vector": (),
    "grid": (Convolution(16, 3, 1),),  # MinAtar's network
    "image": (Convolution(32, 8, 4), Convolution(64, 4, 2), Convolution(64, 3, 1)),  # the Nature DQN's
}
_SMALLEST_IMAGE, _SMALLEST_GRID = 36, 3


class Encoding:
    """How a space becomes numbers: pictures go channels-last, and choices one-hot."""

    def __init__(self, space: Space) -> None:
        self.parts = Layout(space).parts
        self.frames = _frames(self.parts)
        self.kind: Kind = "vector"
        self.shape: tuple[int, ...] = (sum(_width(part) for part in self.parts),)
        if self.frames:
            stack, height, width, channels = self.frames
            self.kind = "image" if min(height, width) >= _SMALLEST_IMAGE else "grid"
            self.shape = (height, width, stack * channels)
        self.convolutions = _CONVOLUTIONS[self.kind]
        self.size = math.prod(self.shape)
        self.is_pixels = self.kind == "image" and self.parts[0].dtype == np.uint8
        self.has_statistics = not self.is_pixels and any(_is_numeric(part) for part in self.parts)
        self.offsets = [_offsets(part) if part.is_categorical else None for part in self.parts]
        """What turns each part's choices into the numbers of their columns."""
        self._widths = [_width(part) for part in self.parts]

    def numeric(self) -> np.ndarray:
        """Which features are measurements rather than flags."""
        return np.concatenate([np.full(_width(part), _is_numeric(part)) for part in self.parts])

    def flatten(self, observations: list[Array], offsets: list[Array] | None = None) -> Array:
        """[rows, size], still in a compact dtype where it can be. Tensors need the `offsets` on their device."""
        rows, module, offsets = len(observations[0]), library(observations[0]), offsets or self.offsets
        if self.frames:
            frames = observations[0].reshape(rows, *self.frames)
            if self.frames[0] > 1:
                # Frame by frame: a transposing copy would move a few bytes at a time.
                joined = module.empty((rows, *self.shape), dtype=frames.dtype, device=frames.device)
                frames = module.concatenate(tuple(frames.swapaxes(0, 1)), axis=3, out=joined)
            return frames.reshape(rows, -1)
        if len(self.parts) == 1:
            return _columns(observations[0], offsets[0], self.size)
        parts = map(_columns, observations, offsets, self._widths)
        return module.concatenate([module.asarray(part, dtype=module.float32) for part in parts], axis=1)


def _frames(parts: list[Part]) -> tuple[int, ...] | None:
    """(stack, height, width, channels), if the space is one picture or a stack of them."""
    if len(parts) > 1 or parts[0].is_categorical:
        return None
    shape = parts[0].shape
    if len(shape) == 2 and min(shape) >= _SMALLEST_IMAGE:
        shape = (*shape, 1)
    if len(shape) == 3:
        # The channels are at the end that is unlike the middle, or else at the shorter one.
        first, middle, last = shape
        channels_first = first != middle and (middle == last or first < last)
        shape = (*shape, 1) if channels_first else (1, *shape)
    return shape if len(shape) == 4 and min(shape[1:3]) >= _SMALLEST_GRID else None


def _width(part: Part) -> int:
    return sum(part.counts.ravel().tolist()) if part.is_categorical else part.size


def _is_numeric(part: Part) -> bool:
    return not (part.is_categorical or part.is_binary)


def _offsets(part: Part) -> np.ndarray:
    counts = part.counts.ravel().astype(np.int64)
    return counts.cumsum() - counts - part.starts.ravel().astype(np.int64)


def _columns(array: Array, offsets: Array | None, width: int) -> Array:
    flat = array.reshape(len(array), -1)
    return flat if offsets is None else arrays.one_hot(flat, offsets, width)


class Features:
    """Writes observations into a network's input, by statistics that only `learn` moves.

    Measurements are fenced in around their mean even when they are not standardised: one wild value
    would otherwise ruin the weights and the optimiser's moments.
    """

    _STANDARDISED_FENCE, _RAW_FENCE, _FIRST_FENCE = 10, 1000, 1e6
    _EVENT_ZEROS = 0.25

    def __init__(self, encoding: Encoding, standardise: bool, quiet_events: bool, kernels: Kernels) -> None:
        self.encoding = encoding
        self.standardise, self._quiet_events, self._kernels = standardise, quiet_events, kernels
        size = encoding.size if encoding.has_statistics else 0
        self._count, self._mean, self._variance = np.zeros(()), np.zeros(size), np.ones(size)
        self._zero_share = np.zeros(size)
        self._device_offsets = [each if each is None else kernels.from_host(each) for each in encoding.offsets]
        self._device_transform: Array = None
        self.refresh()

    def write(self, out: Array, observations: list[Array]) -> None:
        """The observations must be where `out` is."""
        on_host = isinstance(out, np.ndarray)
        flat = self.encoding.flatten(observations, None if on_host else self._device_offsets)
        if self.encoding.has_statistics:
            low, high, shift, scale = self.transform if on_host else self._device_transform
            # On one row, broadcasting would take longer than the arithmetic.
            flat = arrays.clip(flat[0] if len(flat) == 1 else flat, low, high)
            if self.standardise:
                flat = (flat - shift) * scale
        out[...] = flat
        if self.encoding.is_pixels:
            out /= 255

    def learn(self, observations: Observations) -> None:
        """Merges a block of observations into the statistics, with its outliers pulled in."""
        block = self.encoding.flatten(observations).astype(np.float64)
        size, count = len(block), float(self._count)
        self._zero_share += size / (count + size) * ((block == 0).mean(0) - self._zero_share)
        trim = min(size // 50 + 1, (size - 1) // 2)
        low, high = np.sort(block, axis=0)[[trim, -1 - trim]]
        spread = np.maximum(np.sqrt(self._variance), 1)
        margin = 10 * np.maximum(high - low, spread)
        block = block.clip(low - margin, high + margin)
        if count:
            block = block.clip(self._mean - self._RAW_FENCE * spread, self._mean + self._RAW_FENCE * spread)
        share, gap = size / (count + size), block.mean(0) - self._mean
        self._variance[:] = (1 - share) * (self._variance + share * gap**2) + share * block.var(0)
        self._mean += share * gap
        self._count += size
        self.refresh()

    def refresh(self) -> None:
        """Derives `transform` from the statistics: the low and high fences, the shift and the scale."""
        if not self.encoding.has_statistics:
            return
        numeric = self.encoding.numeric()
        mean = np.where(numeric, self._mean, 0)
        deviation = np.sqrt(self._variance + 1e-8)
        if self._quiet_events:
            # Where all observations are tiny, events grow with the largest.
            least = np.minimum(self._zero_share / self._EVENT_ZEROS, 1) * min(1, deviation[numeric].max())
            deviation = np.maximum(deviation, least)
        deviation = np.where(numeric, deviation, 1)
        if not self._count:
            fence = np.full_like(mean, self._FIRST_FENCE)
        elif self.standardise:
            fence = self._STANDARDISED_FENCE * deviation
        else:
            fence = self._RAW_FENCE * np.maximum(deviation, 1)
        largest = np.finfo(np.float32).max
        transform = np.stack([mean - fence, mean + fence, mean, 1 / deviation]).clip(-largest, largest)
        self.transform = tuple(transform.astype(np.float32))
        if self._kernels.library is not np:
            if self._device_transform is None:
                self._device_transform = self._kernels.zeros(transform.shape, np.float32)
            # In place, since a CUDA graph goes on reading the same memory.
            self._kernels.upload(self._device_transform, transform)

    def clone(self) -> Self:
        twin = copy.copy(self)
        twin._count, twin._mean, twin._variance = self._count.copy(), self._mean.copy(), self._variance.copy()
        twin._zero_share = self._zero_share.copy()
        twin._device_transform = None if self._device_transform is None else self._device_transform.clone()
        return twin

    def named(self) -> dict[str, np.ndarray]:
        return {
            "features.count": self._count,
            "features.mean": self._mean,
            "features.variance": self._variance,
            **({"features.zero_share": self._zero_share} if self._quiet_events else {}),
        }
