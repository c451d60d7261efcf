"""Separable filters as small matrix products, which is several times faster than SciPy's on image stacks."""

import math
from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np
from scipy import ndimage

from cestkit.numerics.parallel import chunks, parallel_map

_BLOCK_ROWS = 16
_WORTH_THREADS_BYTES = 2**23


def along_axis(matrix: np.ndarray, array: np.ndarray, axis: int) -> np.ndarray:
    """`matrix` (m, n) applied to every line of length n along `axis`."""
    before, length, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
    lines = array.reshape(math.prod(before), length, math.prod(after))
    result = np.empty((len(lines), len(matrix), lines.shape[2]), np.result_type(matrix, array))

    def apply(part: tuple[slice, slice]) -> None:
        block, band = part
        if lines.shape[2] > 1:
            np.matmul(matrix[block, band], lines[:, band], out=result[:, block])
        else:
            np.matmul(lines[:, band, 0], matrix[block, band].T, out=result[:, block, 0])

    if array.nbytes > _WORTH_THREADS_BYTES:
        parallel_map(apply, _bands(matrix))
    else:
        for part in _bands(matrix):
            apply(part)
    return result.reshape(*before, len(matrix), *after)


def _bands(matrix: np.ndarray) -> Iterator[tuple[slice, slice]]:
    """A filter's matrix is zero but for a band. Yields blocks of its rows, each with the columns that it needs."""
    blocks = chunks(len(matrix), _BLOCK_ROWS)
    is_used = np.logical_or.reduceat(matrix != 0, [block.start for block in blocks])
    starts, stops = is_used.argmax(1), matrix.shape[1] - is_used[:, ::-1].argmax(1)
    return zip(blocks, map(slice, starts.tolist(), stops.tolist()), strict=True)


@lru_cache(maxsize=128)
def gaussian_matrix(length: int, sigma: float, mode: str = "constant") -> np.ndarray:
    """A Gaussian filter of `sigma` samples as a float32 matrix. `mode` is as in `scipy.ndimage`."""
    matrix = ndimage.gaussian_filter1d(np.eye(length, dtype=np.float32), sigma, axis=0, mode=mode)
    matrix.flags.writeable = False
    return matrix


def blur(array: np.ndarray, sigmas: Iterable[float], mode: str = "constant") -> np.ndarray:
    """A Gaussian filter over the leading axes, with one sigma in voxels for each. The array must be finite."""
    for axis, sigma in enumerate(sigmas):
        if sigma > 0:
            array = along_axis(gaussian_matrix(array.shape[axis], float(sigma), mode), array, axis)
    return array
