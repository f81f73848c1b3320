"""Making room for the next model."""

import ctypes
import gc
import sys


def release_memory() -> None:
    """Free models that only reference cycles hold, and hand the freed heap back to the system."""
    gc.collect()
    # glibc would keep it, and the next model's mapped weights cannot reuse it.
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
