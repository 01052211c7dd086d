"""From observations to a network's input: the shape that suits the space."""

import math
from typing import Literal

import numpy as np
from gymnasium import Space

from agentd.learners import arrays
from agentd.learners.networks import Convolution
from agentd.targets import Array, library
from agentd_client.layout import Layout, Part

Channels = Literal["first", "last"]
Kind = Literal["vector", "grid", "image"]

_CONVOLUTIONS: dict[Kind, tuple[Convolution, ...]] = {
    "vector": (),
    "grid": (Convolution(16, 3, 1),),  # MinAtar's network
    "image": (Convolution(32, 8, 4), Convolution(64, 4, 2), Convolution(64, 3, 1)),  # the Nature DQN's
}
_SMALLEST_IMAGE, _SMALLEST_GRID = 36, 3


class Encoding:
    """How a space becomes numbers: pictures go channels-last, and choices one-hot."""

    def __init__(self, space: Space, channels: Channels | None = None) -> None:
        """`channels` says where those of a three-dimensional observation are. Left out, it is guessed."""
        self.parts = Layout(space).parts
        self.channels = channels or _likely_channels(self.parts[0].shape)
        self.frames = _frames(self.parts, self.channels)
        self.kind: Kind = "vector"
        self.shape: tuple[int, ...] = (sum(_width(part) for part in self.parts),)
        if self.frames:
            stack, height, width, depth = self.frames
            self.kind = "image" if min(height, width) >= _SMALLEST_IMAGE else "grid"
            self.shape = (height, width, stack * depth)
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


def _likely_channels(shape: tuple[int, ...]) -> Channels:
    """Height and width are the two sides that are alike. Gymnasium puts channels last, so that wins a close call."""
    if len(shape) != 3 or not all(shape):
        return "last"
    first, middle, last = shape
    if min(first, last) < _SMALLEST_GRID <= max(first, last):
        return "first" if first < last else "last"
    return "first" if abs(math.log(first / middle)) > 2 * abs(math.log(middle / last)) else "last"


def _frames(parts: list[Part], channels: Channels) -> tuple[int, ...] | None:
    """(stack, height, width, channels), if the space is one picture or a stack of them."""
    if len(parts) > 1 or parts[0].is_categorical:
        return None
    shape = parts[0].shape
    if len(shape) == 2 and min(shape) >= _SMALLEST_IMAGE:
        shape = (*shape, 1)
    if len(shape) == 3:
        shape = (*shape, 1) if channels == "first" else (1, *shape)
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
