"""Tensors as torch saved them before 1.6, as in the RL Zoo's older models. Torch now reads those only by running them.

Such a file is five pickles: three headers, the object, and its storages' keys. Each storage's length and bytes follow.
"""

import io
import pickle
import struct
from collections import OrderedDict
from typing import Any, NamedTuple

import torch

_HEADERS = 3
_STORAGES = {"FloatStorage": torch.float32, "DoubleStorage": torch.float64, "LongStorage": torch.int64}


class _View(NamedTuple):
    key: str
    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class _Reader(pickle.Unpickler):
    """Builds only plain data, with a `_View` for each tensor."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.dtypes: dict[str, torch.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        # New functions each time, since a pickle can set the attributes of what it is given.
        match module, name:
            case "collections", "OrderedDict":
                return OrderedDict
            case "torch._utils", "_rebuild_tensor_v2":
                return lambda key, offset, shape, strides, *_: _View(key, offset, shape, strides)
            case "torch._utils", "_rebuild_parameter":
                return lambda view, *_: view
            case "torch", storage if storage in _STORAGES:
                return storage
        raise pickle.UnpicklingError(f"{module}.{name}")

    def persistent_load(self, identity: Any) -> str:
        _, storage, key, *_ = identity
        self.dtypes[key] = _STORAGES[storage]
        return key


def load(content: bytes) -> dict[Any, Any]:
    file = io.BytesIO(content)
    for _ in range(_HEADERS):
        _Reader(file).load()
    reader = _Reader(file)
    named, storages = dict(reader.load()), {}
    for key in _Reader(file).load():
        (count,), dtype = struct.unpack("<Q", file.read(8)), reader.dtypes[key]
        data = bytearray(file.read(min(count * dtype.itemsize, len(content))))
        # The copy owns its memory, so torch checks each view against it.
        storages[key] = torch.frombuffer(data, dtype=dtype, count=count).clone()
    return {
        name: storages[view.key].as_strided(view.shape, view.strides, view.offset) if type(view) is _View else view
        for name, view in named.items()
    }
