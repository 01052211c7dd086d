"""How the kernels are compiled."""

from pathlib import Path

from numba import njit

from agentd.compiling import cached

_FILES = list(Path(__file__).parent.glob("*.py"))
# Sums may be reordered, and so vectorised. NaN and infinity keep their meaning.
_SUMMING = {"reassoc", "contract", "nsz"}
_UNWRAPPED = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

kernel = cached(_FILES, error_model="numpy")
summing_kernel = cached(_FILES, error_model="numpy", fastmath=_SUMMING)
part = njit(error_model="numpy", **_UNWRAPPED)
"""For functions that only kernels call."""
summing_part = njit(error_model="numpy", fastmath=_SUMMING, **_UNWRAPPED)
