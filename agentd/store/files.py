"""Durable writes and checked reads of single files."""

import re
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from agentd.common.durable import sync
from agentd.learners.base import Saved
from agentd.store.formats import Document, StoredFile


def private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def move(source: Path, target: Path) -> None:
    """A rename that has reached the disk when this returns."""
    sync(source)
    source.rename(target)
    sync(target.parent)
    sync(source.parent)


def write_text(path: Path, text: str) -> None:
    path.touch(mode=0o600)
    path.write_text(text, encoding="utf-8")


def write_document(path: Path, document: Document) -> None:
    write_text(path, document.model_dump_json(indent=1))
    sync(path)


def write_arrays(path: Path, arrays: dict[str, np.ndarray]) -> StoredFile:
    try:
        save_file(arrays, path)
    except SafetensorError as error:
        # safetensors gives the system's error only as text.
        if found := re.search(r"os error (\d+)", str(error)):
            raise OSError(int(found[1]), str(error)) from error
        raise
    path.chmod(0o600)
    return _sync_and_fingerprint(path)


def _sync_and_fingerprint(path: Path) -> StoredFile:
    """Side by side, since one waits for the disk and the other for the processor."""
    with ThreadPoolExecutor(1) as pool:
        try:
            pending = pool.submit(fingerprint, path)
        except RuntimeError:
            pending = None  # Python starts no thread for the save at its exit
        sync(path)
        return pending.result() if pending else fingerprint(path)


def fingerprint(path: Path) -> StoredFile:
    size = crc = 0
    with path.open("rb") as file:
        while block := file.read(2**20):
            size, crc = size + len(block), zlib.crc32(block, crc)
    return StoredFile(size=size, crc32=crc)


class _LazyArray:
    """Reads only the slices asked for, so that loading a replay does not hold it in memory twice."""

    def __init__(self, file: Any, name: str) -> None:
        self._file, self._name, self._slices = file, name, file.get_slice(name)
        self.shape = tuple(self._slices.get_shape())
        self.dtype = (self[0:1] if self.shape and all(self.shape) else self[...]).dtype

    def __getitem__(self, rows: Any) -> np.ndarray:
        return self._file.get_tensor(self._name) if rows is ... else self._slices[rows]


@contextmanager
def open_arrays(path: Path) -> Iterator[Saved]:
    with safe_open(path, "np") as file:
        yield {name: _LazyArray(file, name) for name in file.keys()}  # noqa: SIM118 (not a dict)
