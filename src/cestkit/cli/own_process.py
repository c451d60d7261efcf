"""Settings for a process that runs one command and ends. A library must leave them to its caller."""

import atexit
import ctypes
import gc
import platform

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8  # from malloc.h
_LARGEST_REUSED_BYTES = 2**26
"""Fresh memory can cost more than the arithmetic that fills it. Larger blocks would leave holes that nothing fits."""
_NEVER = -1


def tune() -> None:
    # Looking for garbage among the modules, as they load and again at the end, is time lost.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if platform.libc_ver()[0] == "glibc":
        set_option = ctypes.CDLL(None).mallopt
        set_option(_M_ARENA_MAX, 1)  # or each thread has a heap, whose free memory no other can use
        set_option(_M_MMAP_THRESHOLD, _LARGEST_REUSED_BYTES)
        set_option(_M_TRIM_THRESHOLD, _NEVER)
