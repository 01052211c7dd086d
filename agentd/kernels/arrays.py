"""The few operations that NumPy and torch spell differently. None makes a GPU wait for the host."""

import numpy as np
import torch

from agentd.kernels.compiled import join_four_frames
from agentd.targets import Array


def take(array: Array, rows: Array) -> Array:
    return array.take(rows, 0) if isinstance(array, np.ndarray) else array[rows]


def clip(array: Array, low: Array, high: Array) -> Array:
    # NumPy's own takes several times as long on a small array.
    return np.minimum(np.maximum(array, low), high) if isinstance(array, np.ndarray) else array.clamp(low, high)


def join_channels(frames: Array) -> Array:
    """From [rows, stack, height, width, depth] to [rows, height, width, stack * depth]."""
    if not isinstance(frames, np.ndarray):
        return frames.permute(0, 2, 3, 1, 4).flatten(3)
    rows, stack, height, width, depth = frames.shape
    joined = np.empty((rows, height, width, stack * depth), frames.dtype)
    if (stack, depth, frames.dtype) == (4, 1, np.uint8):
        planes = np.ascontiguousarray(frames).reshape(rows, stack, height * width)
        planes.flags.writeable = False  # as a message's are, so that one compilation serves all
        join_four_frames(joined.reshape(rows, stack * height * width), planes)
        return joined
    # Frame by frame: a transposing copy would move a few bytes at a time.
    return np.concatenate(tuple(frames.swapaxes(0, 1)), axis=3, out=joined)


def unpack_bits(packed: Array, count: int) -> Array:
    """The first `count` bits of each row of bytes."""
    if isinstance(packed, np.ndarray):
        return np.unpackbits(packed, axis=1, count=count)
    shifts = torch.arange(7, -1, -1, dtype=torch.uint8, device=packed.device)
    return (packed[..., None] >> shifts & 1).flatten(1)[:, :count]


def one_hot(choices: Array, offsets: Array, width: int) -> Array:
    """Rows of zeros, with ones in the columns `choices + offsets`."""
    if isinstance(choices, np.ndarray):
        marks = np.zeros((len(choices), width), np.float32)
        np.put_along_axis(marks, choices.astype(np.int64) + offsets, 1, 1)
        return marks
    return choices.new_zeros(choices.shape[0], width, dtype=torch.float32).scatter_(1, choices.long() + offsets, 1.0)
