"""Arrays to and from the wire's tensors."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from agentd_client import limits
from agentd_client.errors import InvalidInput, LimitExceeded
from agentd_client.layout import Layout, Observations
from agentd_client.v1 import agentd_pb2 as pb

_DTYPES = {np.dtype(code).name: np.dtype(f"<{code}") for code in "?bBhHiIqQefd"}


def dtype_named(name: str) -> np.dtype:
    if name not in _DTYPES:
        raise InvalidInput(f"unknown dtype {name!r:.40}; use one of {', '.join(_DTYPES)}")
    return _DTYPES[name]


@lru_cache(maxsize=64)
def _on_the_wire(dtype: np.dtype) -> tuple[str, np.dtype]:
    """NumPy works out a dtype's name afresh each time."""
    return dtype.name, dtype_named(dtype.name)


def fill(tensor: pb.Tensor, array: np.ndarray, name: str = "", *, plain: bool = False) -> pb.Tensor:
    """Writes into an empty tensor. One that is already a field of its message need not be copied there."""
    tensor.dtype, dtype = _on_the_wire(array.dtype)
    tensor.name = name
    tensor.shape.extend(array.shape)
    if plain:
        tensor.values.extend(array.astype(float).ravel().tolist())
    else:
        tensor.data = np.asarray(array, dtype).tobytes()
    return tensor


def encode(array: np.ndarray, name: str = "", *, plain: bool = False) -> pb.Tensor:
    return fill(pb.Tensor(), array, name, plain=plain)


def encode_optional(array: np.ndarray | None) -> pb.Tensor | None:
    return None if array is None else encode(array)


def check_shape(shape: Sequence[int], most: int) -> tuple[int, ...]:
    if len(shape) > limits.TENSOR_DIMENSIONS:
        raise LimitExceeded(f"a shape may have at most {limits.TENSOR_DIMENSIONS} dimensions")
    sides = tuple(shape)
    if min(sides, default=0) < 0:
        raise InvalidInput(f"the shape {sides} has a negative side")
    if math.prod(side or 1 for side in sides) > most:
        raise LimitExceeded(f"the shape {sides} is past the limit of {most:,} elements")
    return sides


def decode(tensor: pb.Tensor, row_shape: tuple[int, ...] = ()) -> np.ndarray:
    """A read-only array. Plain values with no shape are taken as rows of `row_shape`."""
    shape, data = tuple(tensor.shape[: limits.TENSOR_DIMENSIONS + 1]), tensor.data
    if not tensor.values:
        dtype = _dtype_of(tensor.dtype, shape, len(data))
        return np.ndarray(shape, np.uint8, data) != 0 if dtype.kind == "b" else np.ndarray(shape, dtype, data)
    check_shape(shape, limits.TENSOR_ELEMENTS)
    if data:
        raise InvalidInput("a tensor has both data and values")
    array = np.array(tensor.values, np.float64)
    shape = shape or (len(array) // math.prod(row_shape), *row_shape)
    _check_count(array.size, shape)
    return array.reshape(shape)


@lru_cache(maxsize=1024)
def _dtype_of(name: str, shape: tuple[int, ...], size: int) -> np.dtype:
    """Raises unless `size` bytes make such a tensor. A stream's tensors are nearly all alike."""
    check_shape(shape, limits.TENSOR_ELEMENTS)
    dtype = dtype_named(name)
    if size % dtype.itemsize:
        raise InvalidInput(f"{size} bytes are no whole number of {name} elements")
    _check_count(size // dtype.itemsize, shape)
    return dtype


def _check_count(elements: int, shape: tuple[int, ...]) -> None:
    if elements != math.prod(shape):
        raise InvalidInput(f"a tensor's {elements} elements do not make the shape {shape}")


def encode_observations(observations: Observations, layout: Layout) -> list[pb.Tensor]:
    return [encode(array, part.name) for part, array in zip(layout.parts, observations, strict=True)]


def decode_observations(tensors: Sequence[pb.Tensor], layout: Layout) -> Observations:
    """Checked arrays in the layout's order, whatever order the tensors came in."""
    parts = layout.parts
    if len(tensors) == len(parts) == 1 and (tensor := tensors[0]).name == (part := parts[0]).name:
        return [part.check(decode(tensor, part.shape), "observation")]
    by_name = {tensor.name: tensor for tensor in tensors[: len(parts)]}
    names = [part.name for part in parts]
    if len(tensors) != len(names) or by_name.keys() != set(names):
        expected = "one tensor with no name" if names == [""] else f"tensors named {names}"
        raise InvalidInput(f"observations must be {expected}")
    return layout.check([decode(by_name[part.name], part.shape) for part in parts])
