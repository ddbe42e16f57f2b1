"""Keeping freed memory, which makes training on a CPU faster.

glibc hands large blocks back to the system as soon as they are freed, so each training step
would fault in, and the kernel would zero, every activation anew.
"""

import ctypes
import os
import platform

# From <malloc.h>.
_M_TRIM_THRESHOLD = -1
_M_MMAP_MAX = -4
_USER_SETTINGS = ("MALLOC_MMAP_MAX_", "MALLOC_MMAP_THRESHOLD_", "MALLOC_TRIM_THRESHOLD_")


def keep_freed_memory() -> bool:
    """Whether it took effect: not without glibc, nor if the user has tuned malloc themselves."""
    tuned = any(name in os.environ for name in _USER_SETTINGS)
    if tuned or "glibc.malloc" in os.environ.get("GLIBC_TUNABLES", ""):
        return False
    if platform.libc_ver()[0] != "glibc":
        return False
    mallopt = ctypes.CDLL(None).mallopt
    # -1 turns trimming off. No threshold would do: one step frees more than an int can hold.
    return bool(mallopt(_M_MMAP_MAX, 0) and mallopt(_M_TRIM_THRESHOLD, -1))
