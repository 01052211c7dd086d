"""Arrays to and from dm_env_rpc's tensors."""

import math
from typing import Any

import numpy as np
from dm_env_rpc.v1 import dm_env_rpc_pb2 as pb
from dm_env_rpc.v1 import tensor_utils

from agentd_client import InvalidInput

# The protocol has no 16-bit types.
_WIDER = {"float16": "float32", "int16": "int32", "uint16": "uint32"}


def wire_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype(_WIDER.get(dtype.name, dtype.name))


def is_numeric(spec: pb.TensorSpec) -> bool:
    return pb.FLOAT <= spec.dtype <= pb.BOOL


class Slot:
    """One numeric action or observation, in a step's map of tensors. Its shape may have one side of -1."""

    def __init__(self, uid: int, spec: pb.TensorSpec) -> None:
        self.uid, self.spec, self.shape = uid, spec, tuple(spec.shape)
        self.dtype: np.dtype = tensor_utils.data_type_to_np_type(spec.dtype)
        self.is_fixed = min(self.shape, default=1) > 0
        self.size = math.prod(self.shape)
        self._packer = tensor_utils.get_packer(self.dtype)
        # Protobuf lays out floats and bytes as NumPy does, so those can be copied whole between a fixed head and tail.
        # Through Python lists, a step with 84x84 floats takes over twice as long.
        self._is_copied = self.is_fixed and np.little_endian and (self.dtype.kind == "f" or self.dtype.itemsize == 1)
        self._head, self._tail, self._length = b"", b"", -1
        if self._is_copied:
            payload, nbytes = pb.Tensor(), self.size * self.dtype.itemsize
            self._packer.pack(payload, np.zeros(self.size, self.dtype))
            self._head = payload.SerializeToString()[:-nbytes]
            self._tail = pb.Tensor(shape=self.shape).SerializeToString()
            self._length = len(self._head) + nbytes + len(self._tail)

    def write(self, tensors: Any, array: np.ndarray) -> None:
        """Takes an array of this shape, whose values this dtype can hold."""
        tensor, array = tensors[self.uid], array.astype(self.dtype, copy=False)
        if self._is_copied:
            tensor.ParseFromString(self._head + array.tobytes() + self._tail)
        else:
            tensor.Clear()
            tensor.shape.extend(array.shape)
            self._packer.pack(tensor, array)

    def read(self, tensors: Any) -> np.ndarray:
        """A new array. A tensor that is missing, or is not what the spec says, is refused."""
        tensor = tensors[self.uid]
        data = tensor.SerializeToString() if self._is_copied else b""
        if len(data) == self._length and data.startswith(self._head) and data.endswith(self._tail):
            return np.frombuffer(data, self.dtype, self.size, len(self._head)).reshape(self.shape).copy()
        return self._unpack(tensor)

    def _unpack(self, tensor: pb.Tensor) -> np.ndarray:
        name, payload, shape = self.spec.name, tensor.WhichOneof("payload"), tuple(tensor.shape)
        if payload != self._packer.name:
            found = f"holds {payload}" if payload else "is missing"
            raise InvalidInput(f"{name!r:.80} {found}; it must hold {self._packer.name}")
        values = self._packer.unpack(tensor)
        # The shape is checked first, since a lone value fills whatever shape its tensor claims.
        if self.is_fixed and values.size == 1 and shape == self.shape:
            return np.full(shape, values[0])
        try:
            array = values.reshape(shape)
            if all(wanted in (side, -1) for side, wanted in zip(array.shape, self.shape, strict=True)):
                return array.copy()
        except ValueError:
            pass
        raise InvalidInput(f"{name!r:.80} has {values.size} values in shape {shape!r:.80}; its shape is {self.shape}")
