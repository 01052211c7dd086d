"""From observations to a network's input: the shape that suits the space."""

import math
from typing import Literal

import numpy as np
import torch
from gymnasium import Space
from torch import Tensor

from agentd.kernels import arrays
from agentd.networks.layers import Convolution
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


class Segment:
    """The inputs that one part of an observation becomes: a picture goes channels-last, and choices one-hot."""

    def __init__(self, part: Part, frames: tuple[int, ...] | None) -> None:
        self.part, self.frames = part, frames
        self.kind: Kind = "vector"
        self.shape: tuple[int, ...] = (sum(part.counts.ravel().tolist()) if part.is_categorical else part.size,)
        if frames:
            stack, height, width, depth = frames
            self.kind = "image" if min(height, width) >= _SMALLEST_IMAGE else "grid"
            self.shape = (height, width, stack * depth)
        self.convolutions, self.size = _CONVOLUTIONS[self.kind], math.prod(self.shape)
        self.is_pixels = self.kind == "image" and part.dtype == np.uint8
        self.is_numeric = not (part.is_categorical or part.is_binary or self.is_pixels)
        self.offsets = _offsets(part) if part.is_categorical else None
        """What turns its choices into the numbers of their columns."""

    def flatten(self, array: Array, offsets: Array | None) -> Array:
        if self.frames and self.frames[0] > 1:
            array = arrays.join_channels(array.reshape(-1, *self.frames))
        flat = array.reshape(-1, self.part.size)
        return flat if offsets is None else arrays.one_hot(flat, offsets, self.size)

    def unflatten(self, flat: Tensor) -> Tensor:
        """Back in the part's own shape, except that choices stay one-hot."""
        if self.frames:
            stack, height, width, depth = self.frames
            flat = flat.reshape(-1, height, width, stack, depth).permute(0, 3, 1, 2, 4)
        return flat if self.part.is_categorical else flat.reshape(-1, *self.part.shape)


class Encoding:
    """How a space becomes one row of inputs: each part's segment in turn."""

    def __init__(self, space: Space, channels: Channels | None = None, flat: bool = False) -> None:
        """`channels` says where those of three-dimensional parts are; left out, it is guessed from the first.

        With `flat`, a picture among other parts is read as plain numbers.
        """
        self.space, self.parts = space, Layout(space).parts
        self.channels = channels or next((_likely_channels(p.shape) for p in self.parts if len(p.shape) == 3), "last")
        has_pictures = len(self.parts) == 1 or not flat
        self.segments = [Segment(part, _frames(part, self.channels) if has_pictures else None) for part in self.parts]
        self.frames = self.segments[0].frames if len(self.parts) == 1 else None
        """(stack, height, width, channels), if the whole space is one picture or a stack of them."""
        self.kind = max((segment.kind for segment in self.segments), key=list(_CONVOLUTIONS).index)
        self.size = sum(segment.size for segment in self.segments)
        self.is_pixels = all(segment.is_pixels for segment in self.segments)
        self.has_statistics = not self.is_pixels and any(each.is_numeric or each.is_pixels for each in self.segments)
        self.offsets = [segment.offsets for segment in self.segments]

    def numeric(self) -> np.ndarray:
        """Which inputs are measurements, rather than flags or pixels."""
        return np.concatenate([np.full(segment.size, segment.is_numeric) for segment in self.segments])

    def ranges(self) -> np.ndarray:
        """What the other inputs are divided by."""
        return np.concatenate([np.full(segment.size, 255 if segment.is_pixels else 1) for segment in self.segments])

    def flatten(self, observations: list[Array], offsets: list[Array] | None = None) -> Array:
        """[rows, size], still in a compact dtype where it can be. Tensors need the `offsets` on their device."""
        offsets = offsets or self.offsets
        if len(self.segments) == 1:
            return self.segments[0].flatten(observations[0], offsets[0])
        module, parts = library(observations[0]), map(Segment.flatten, self.segments, observations, offsets)
        return module.concat([module.asarray(part, dtype=module.float32) for part in parts], axis=1)

    def trace(self, observations: list[Tensor]) -> Tensor:
        """`flatten`, for an exporter's tensors."""
        return self.flatten(observations, [each if each is None else torch.from_numpy(each) for each in self.offsets])


def _likely_channels(shape: tuple[int, ...]) -> Channels:
    """Height and width are the two sides that are alike. Gymnasium puts channels last, so that wins a close call."""
    first, middle, last = shape
    if min(first, last) < _SMALLEST_GRID <= max(first, last):
        return "first" if first < last else "last"
    return "first" if abs(math.log(first / middle)) > 2 * abs(math.log(middle / last)) else "last"


def _frames(part: Part, channels: Channels) -> tuple[int, ...] | None:
    """(stack, height, width, channels), if the part is a picture or a stack of them."""
    if part.is_categorical:
        return None
    shape = part.shape
    if len(shape) == 2 and min(shape) >= _SMALLEST_IMAGE:
        shape = (*shape, 1)
    if len(shape) == 3:
        shape = (*shape, 1) if channels == "first" else (1, *shape)
    return shape if len(shape) == 4 and min(shape[1:3]) >= _SMALLEST_GRID else None


def _offsets(part: Part) -> np.ndarray:
    counts = part.counts.ravel().astype(np.int64)
    return counts.cumsum() - counts - part.starts.ravel().astype(np.int64)
