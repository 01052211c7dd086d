"""Compiling with numba, with the result kept on disk."""

import zlib
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from pickle import PROTO, STOP
from typing import Any

from numba import config, njit
from numba.core import caching

Function = Callable[..., Any]

_called_checksums: dict[Function, int] = {}


def cached(called_files: Iterable[Path], **options: Any) -> Callable[[Function], Any]:
    """A decorator. The functions release the GIL, and are compiled again when one of the files changes."""
    checksum = zlib.crc32(b"".join(path.read_bytes() for path in sorted(called_files)))

    def decorate(function: Function) -> Any:
        _called_checksums[function] = checksum
        # NUMBA_CACHE_LOCATOR_CLASSES, for this function only: the process may use numba for other things.
        others, config.CACHE_LOCATOR_CLASSES = config.CACHE_LOCATOR_CLASSES, _LOCATORS
        try:
            return njit(cache=True, nogil=True, **options)(function)
        except RuntimeError:  # no locator found a folder to write in, so each process compiles afresh
            return njit(nogil=True, **options)(function)
        finally:
            config.CACHE_LOCATOR_CLASSES = others

    return decorate


class _Careful:
    """Added to each of numba's locators."""

    def __init__(self: Any, function: Function, file: str) -> None:
        super().__init__(function, file)  # type: ignore[call-arg]
        self._checksum = _called_checksums[function]

    def get_disambiguator(self: Any) -> str:
        """numba watches only the function's own file, so it would go on calling code that has since been edited."""
        return f"{super().get_disambiguator()}-{self._checksum:08x}"  # type: ignore[misc]

    def ensure_cache_path(self: Any) -> None:
        super().ensure_cache_path()  # type: ignore[misc]
        _remove_broken_files(Path(self.get_cache_path()))


class _Chosen(_Careful, caching.UserProvidedCacheLocator):
    """NUMBA_CACHE_DIR."""


class _Installed(_Careful, caching.InTreeCacheLocator):
    """Beside the source."""


class _AtHome(_Careful, caching.UserWideCacheLocator):
    """The user's cache folder."""


_LOCATORS = ",".join(f"{__name__}.{locator.__name__}" for locator in (_Chosen, _Installed, _AtHome))


@cache
def _remove_broken_files(folder: Path) -> None:
    """numba does not flush what it writes, so a power cut can leave part of a file, on which it fails for ever."""
    for path in folder.glob("*.nb[ic]"):
        content = path.read_bytes()
        if not (content.startswith(PROTO) and content.endswith(STOP)):
            path.unlink(missing_ok=True)
