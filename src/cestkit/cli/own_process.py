"""Settings for a process that runs one command and ends. A library must leave them to its caller."""

import atexit
import gc

from cestkit.numerics.heap import reuse_freed_memory

_OBJECTS_BETWEEN_COLLECTIONS = 100_000


def tune() -> None:
    # Looking for garbage among the modules, as they load and again at the end, is time lost.
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)
    reuse_freed_memory()
