import ctypes
import gc

import psutil


def bytes_in_use():
    """Resident memory less what has been freed, which the next allocation would reuse unseen."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)
    return psutil.Process().memory_info().rss
