"""How the tabular code is compiled."""

from pathlib import Path
from typing import Any

import numpy as np
from numba import njit

from agentd.compiling import cached

# Counting references to arrays would slow every step, and none of this code allocates.
_OPTIONS = {"_nrt": False, "forceinline": True, "error_model": "numpy"}
_FOLDER = Path(__file__).parent

inlined = njit(**_OPTIONS, no_cpython_wrapper=True, no_cfunc_wrapper=True)
"""For functions that only compiled code calls."""
compiled = cached([*_FOLDER.glob("*.py"), _FOLDER.parents[1] / "targets.py"], **_OPTIONS)
"""For functions that Python calls too."""
unsigned: Any = np.uintp
"""An index of this type is not checked for being negative."""
