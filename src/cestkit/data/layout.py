"""Memory layout. Files keep x fastest and cestkit keeps the frame fastest."""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.typing import DTypeLike

Each = Callable[..., Iterable[None]]
"""What goes over the planes of an array: `map`, or `parallel_map` for threads."""
_SMALL_BYTES = 2**20
"""An array up to this size stays in the cache as a whole."""


def relaid(array: np.ndarray, dtype: DTypeLike | None = None, *, copy: bool = False, each: Each = map) -> np.ndarray:
    """The array in C order."""
    if array.flags.c_contiguous:
        return array.astype(dtype or array.dtype, order="C", copy=copy)
    out = np.empty(array.shape, dtype or array.dtype)
    copy_across(array, out, each)
    return out


def copy_across(source: np.ndarray, target: np.ndarray, each: Each = map) -> None:
    """Fill a `target` in C order from another layout. Plane by plane this stays in the cache, and is far quicker."""
    if source.ndim < 3 or source.nbytes <= _SMALL_BYTES:
        target[...] = source
        return
    # An axis that is slow in both layouts lets each plane be read and written in long runs.
    axis = int(np.argmax(np.abs(source.strides[:-1]) * np.greater(source.shape[:-1], 1)))
    source, target = np.moveaxis(source, axis, 0), np.moveaxis(target, axis, 0)
    shape = source.shape[1:]
    # With odd lengths, rows do not lie a power of two apart, where they would evict one another from the cache.
    odd_shape, unpadded = [length | 1 for length in shape], tuple(map(slice, shape))

    def copy_plane(index: int) -> None:
        in_cache = np.empty_like(source[index], shape=odd_shape)[unpadded]
        in_cache[...] = source[index]
        target[index] = in_cache

    list(each(copy_plane, range(len(source))))
