"""How every Numba kernel is compiled."""

from collections.abc import Callable
from typing import Any

import numba


def kernel(*signature: Any, **options: Any) -> Callable[[Callable[..., Any]], Any]:
    """`numba.njit` with a disk cache and without the GIL, so that `parallel_map` can thread it.

    Numba caches beside the source, or in the user's cache folder where the install is read-only.
    """
    settings: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": {"contract"}} | options

    def compiled(function: Callable[..., Any]) -> Any:
        try:
            return numba.njit(*signature, cache=True, **settings)(function)
        except RuntimeError:  # no writable folder at all: compile in each process
            return numba.njit(*signature, **settings)(function)

    return compiled
