"""Memory layout. Files keep x fastest and cestkit keeps the frame fastest."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import DTypeLike


def relaid(
    array: np.ndarray, dtype: DTypeLike | None = None, *, copy: bool = False, each: Callable[..., Iterable[None]] = map
) -> np.ndarray:
    """The array in C order. Reordering it plane by plane stays in the cache, and is several times faster.

    `each` goes over the planes: `parallel_map` does so on threads.
    """
    if array.flags.c_contiguous or array.ndim < 4:
        return array.astype(dtype or array.dtype, order="C", copy=copy)
    out = np.empty(array.shape, dtype or array.dtype)

    def reorder(index: int) -> None:
        out[:, index] = array[:, index].copy("K")

    list(each(reorder, range(array.shape[1])))
    return out
