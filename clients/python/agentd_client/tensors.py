"""Arrays to and from the wire's tensors."""

import math
from collections.abc import Sequence

import numpy as np

from agentd_client import limits
from agentd_client.errors import InvalidInput, LimitExceeded
from agentd_client.layout import Layout, Observations
from agentd_client.v1 import agentd_pb2 as pb

_DTYPES = {np.dtype(code).name: np.dtype(code).newbyteorder("<") for code in "?bBhHiIqQefd"}
# Asking a dtype for its name takes microseconds.
_NAMES = {dtype: name for name, dtype in _DTYPES.items()}


def dtype_named(name: str) -> np.dtype:
    if name not in _DTYPES:
        raise InvalidInput(f"unknown dtype {name!r:.40}; use one of {', '.join(_DTYPES)}")
    return _DTYPES[name]


def encode(array: np.ndarray, name: str = "", *, plain: bool = False) -> pb.Tensor:
    if array.dtype not in _NAMES:
        array = array.astype(dtype_named(array.dtype.name))
    dtype = _NAMES[array.dtype]
    if plain:
        return pb.Tensor(dtype=dtype, shape=array.shape, values=array.astype(float).ravel().tolist(), name=name)
    return pb.Tensor(dtype=dtype, shape=array.shape, data=array.tobytes(), name=name)


def encode_optional(array: np.ndarray | None, *, plain: bool = False) -> pb.Tensor | None:
    return None if array is None else encode(array, plain=plain)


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
    shape, data = check_shape(tensor.shape, limits.TENSOR_ELEMENTS), tensor.data
    if tensor.values:
        if data:
            raise InvalidInput("a tensor has both data and values")
        array = np.array(tensor.values, np.float64)
        shape = shape or (len(array) // math.prod(row_shape), *row_shape)
    else:
        dtype = dtype_named(tensor.dtype)
        if len(data) % dtype.itemsize:
            raise InvalidInput(f"{len(data)} bytes are no whole number of {tensor.dtype} elements")
        array = np.frombuffer(data, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(data, dtype)
    if array.size != math.prod(shape):
        raise InvalidInput(f"a tensor's {array.size} elements do not make the shape {shape}")
    return array.reshape(shape)


def encode_observations(observations: Observations, layout: Layout) -> list[pb.Tensor]:
    return [encode(array, part.name) for part, array in zip(layout.parts, observations, strict=True)]


def decode_observations(tensors: Sequence[pb.Tensor], layout: Layout) -> Observations:
    """Checked arrays in the layout's order, whatever order the tensors came in."""
    by_name = {tensor.name: tensor for tensor in tensors[: len(layout.parts)]}
    names = [part.name for part in layout.parts]
    if len(tensors) != len(names) or by_name.keys() != set(names):
        expected = "one tensor with no name" if names == [""] else f"tensors named {names}"
        raise InvalidInput(f"observations must be {expected}")
    return layout.check([decode(by_name[part.name], part.shape) for part in layout.parts])
