"""Memory layout. Files keep x fastest and cestkit keeps the frame fastest."""

import numpy as np
from numpy.typing import DTypeLike


def relaid(array: np.ndarray, dtype: DTypeLike | None = None, *, copy: bool = False) -> np.ndarray:
    """The array in C order. Reordering it plane by plane stays in the cache, and is several times faster."""
    if array.flags.c_contiguous or array.ndim < 4:
        return array.astype(dtype or array.dtype, order="C", copy=copy)
    out = np.empty(array.shape, dtype or array.dtype)
    for index in range(array.shape[1]):
        out[:, index] = array[:, index].copy("K")
    return out
