"""How the tabular code is compiled."""

import contextlib
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

# Counting references to arrays would slow every step, and none of this code allocates.
_OPTIONS = {"_nrt": False, "forceinline": True, "error_model": "numpy"}
_FOLDER = Path(__file__).parent
_CALLED_FILES = [*sorted(_FOLDER.glob("*.py")), _FOLDER.parents[1] / "targets.py"]

inlined = njit(**_OPTIONS, no_cpython_wrapper=True, no_cfunc_wrapper=True)
"""For functions that only compiled code calls."""
unsigned: Any = np.uintp
"""An index of this type is not checked for being negative."""


def compiled(function: Callable[..., Any]) -> Any:
    """For functions that Python calls too. They are cached on disk, and release the GIL."""
    dispatcher = njit(**_OPTIONS, cache=True, nogil=True)(function)
    # numba watches only the function's own file, so it would go on running a rule that has since been edited.
    with contextlib.suppress(AttributeError):
        index = dispatcher._cache._cache_file
        index._source_stamp = index._source_stamp, [zlib.crc32(path.read_bytes()) for path in _CALLED_FILES]
    return dispatcher
