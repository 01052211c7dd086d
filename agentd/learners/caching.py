"""Compiling with numba, with the result kept on disk."""

import contextlib
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from numba import njit


def cached(called_files: Iterable[Path], **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """A decorator. The functions release the GIL, and are compiled again when one of the files changes."""
    checksums = [zlib.crc32(path.read_bytes()) for path in sorted(called_files)]

    def decorate(function: Callable[..., Any]) -> Any:
        dispatcher = njit(cache=True, nogil=True, **options)(function)
        # numba watches only the function's own file, so it would go on calling code that has since been edited.
        with contextlib.suppress(AttributeError):
            index = dispatcher._cache._cache_file
            index._source_stamp = index._source_stamp, checksums
        return dispatcher

    return decorate
