"""Giving memory back to the system."""

import ctypes
import gc
import sys


def release_memory() -> None:
    """Make room for the next model: also free those that only reference cycles hold."""
    gc.collect()
    trim_heap()


def trim_heap() -> None:
    """glibc keeps freed memory, which neither mapped weights nor other sizes can reuse."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
