"""The C library's heap, which holds the arrays. Only glibc lets a program steer it; elsewhere nothing is done.

Fresh pages from the system can cost more than the arithmetic that fills them, most of all in a virtual machine.
"""

import ctypes
import platform

_LIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8  # from malloc.h
_NEVER = -1


def reuse_freed_memory() -> None:
    """From now on, keep what arrays leave for later ones, until `release_freed_memory`. It is for the whole process."""
    if _LIBC is not None:
        _LIBC.mallopt(_M_ARENA_MAX, 1)  # or each thread has a heap, whose free memory no other can use
        _LIBC.mallopt(_M_MMAP_MAX, 0)
        _LIBC.mallopt(_M_TRIM_THRESHOLD, _NEVER)


def release_freed_memory() -> None:
    """Give the heap's holes back to the system. They would add to the peak if the next arrays do not fit them."""
    if _LIBC is not None:
        _LIBC.malloc_trim(0)
