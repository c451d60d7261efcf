"""Passes over whole series, a slab at a time: what they compute on the way stays in the cache, and they use threads."""

import math
from collections.abc import Callable

import numpy as np

from cestkit.data.casorati import first_rows, put_rows, to_casorati
from cestkit.numerics.parallel import chunks, parallel_map

_SLAB_BYTES = 2**23


def slabs(images: np.ndarray) -> list[slice]:
    """The first axis cut into pieces of a few megabytes."""
    return chunks(len(images), math.ceil(_SLAB_BYTES / images[0].nbytes))


def map_rows(function: Callable[..., np.ndarray], mask: np.ndarray, *images: np.ndarray) -> np.ndarray:
    """(voxel, ...): a `function` of the masked rows of the `images` (x, y, z, ...) that treats each on its own."""

    def task(slab: slice) -> np.ndarray:
        return function(*(to_casorati(one[slab], mask[slab]) for one in images))

    return np.concatenate(parallel_map(task, slabs(images[0])))


def map_voxels(function: Callable[..., np.ndarray], columns: int, mask: np.ndarray, *images: np.ndarray) -> np.ndarray:
    """`map_rows` for a `function` that returns (row, column), as a float32 image with NaN outside the `mask`."""
    out = np.empty((*mask.shape, columns), np.float32)

    def task(slab: slice) -> None:
        out[slab], inside = np.nan, mask[slab]
        if inside.any():
            put_rows(out[slab], inside, function(*(to_casorati(one[slab], inside) for one in images)))

    parallel_map(task, slabs(images[0]))
    return out


def with_rows(images: np.ndarray, mask: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A copy of the `images` (x, y, z, frame) that has these `rows` in the `mask`."""
    out, starts = np.empty_like(images), first_rows(mask)

    def task(slab: slice) -> None:
        out[slab] = images[slab]
        put_rows(out[slab], mask[slab], rows[starts[slab.start] : starts[slab.stop]])

    parallel_map(task, slabs(images))
    return out
