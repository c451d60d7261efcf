"""Settings for a process that runs one command and ends. A library must leave them to its caller."""

import atexit
import ctypes
import gc
import platform

_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_M_ARENA_MAX = -8  # from malloc.h


def tune() -> None:
    # Looking for garbage among the modules, as they load and again at the end, is time lost.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    if platform.libc_ver()[0] == "glibc":  # which keeps a heap for each thread, whose free memory no other can use
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
