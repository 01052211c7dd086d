"""The readable parts of a model's zip: its JSON, and its tensors."""

import io
import json
import pickle
import struct
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from agentd.interop.sb3 import old_tensors
from agentd_client import limits
from agentd_client.errors import InvalidInput, LimitExceeded

_JSON_BYTES = 64 * 2**20
# What zipfile, json and torch raise on bytes that are not what they expect.
_MALFORMED = (
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    AttributeError,
    EOFError,
    LookupError,
    OverflowError,
    RuntimeError,
    TypeError,
    ValueError,
)


class Archive:
    """`data` holds the model's attributes. One that JSON cannot state is a pickle, beside its fields as text."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with self._opened() as archive:
            self.names = archive.namelist()
        content = self._read("data", _JSON_BYTES)
        try:
            self.data: dict[str, Any] = dict(json.loads(content))
        except _MALFORMED as error:
            raise self.damaged(error) from None

    def tensors(self, name: str) -> dict[str, Tensor]:
        content = self._read(name, limits.FILE_BYTES)
        try:
            # Since torch 1.6, its file is a zip of its own. Before that, it was not compressed.
            if content.startswith(b"PK"):
                with zipfile.ZipFile(io.BytesIO(content)) as inner:
                    self._check_size(name, sum(entry.file_size for entry in inner.infolist()), limits.FILE_BYTES)
                with warnings.catch_warnings(action="ignore"):
                    loaded = dict(torch.load(io.BytesIO(content), map_location="cpu", weights_only=True))
            else:
                loaded = old_tensors.load(content)
        except pickle.UnpicklingError:
            raise InvalidInput(
                f"{name} in {self.path} holds objects besides tensors, and loading them could run code; "
                "if you trust the model, load it in Stable-Baselines3 and save it again"
            ) from None
        except _MALFORMED as error:
            raise self.damaged(error) from None
        tensors = {key: value for key, value in loaded.items() if value is not None}
        if not all(isinstance(key, str) and isinstance(tensor, Tensor) for key, tensor in tensors.items()):
            raise self.damaged(f"{name} holds more than tensors")
        # A view can claim far more elements than its file holds.
        self._check_size(name, sum(4 * tensor.numel() for tensor in tensors.values()), limits.FILE_BYTES)
        return {key: tensor.detach() for key, tensor in tensors.items()}

    def damaged(self, reason: object) -> InvalidInput:
        return InvalidInput(f"{self.path} is not a whole Stable-Baselines3 model ({reason!s:.200})")

    def _read(self, name: str, most: int) -> bytes:
        if name not in self.names:
            raise self.damaged(f"it holds no {name}")
        with self._opened() as archive:
            entry = archive.getinfo(name)
            self._check_size(name, entry.file_size, most)
            # Other methods unpack without bound, whatever size the entry states.
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError(f"{name} is compressed, and not by deflate")
            with archive.open(entry) as file:
                return file.read(entry.file_size)

    @contextmanager
    def _opened(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except _MALFORMED as error:
            raise self.damaged(error) from None
        except OSError as error:
            raise InvalidInput(f"cannot read {self.path}: {error.strerror}") from None

    def _check_size(self, name: str, size: int, most: int) -> None:
        if size > most:
            raise LimitExceeded(f"{name} in {self.path} unpacks to {size >> 20:,} MiB; the limit is {most >> 20:,} MiB")
