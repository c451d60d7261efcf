"""Separable filters as small matrix products, which is several times faster than SciPy's on image stacks."""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from scipy import ndimage

from cestkit.numerics.parallel import chunks

_BLOCK_ROWS = 16


def along_axis(matrix: np.ndarray, array: np.ndarray, axis: int) -> np.ndarray:
    """`matrix` (m, n) applied to every line of length n along `axis`."""
    before, length, after = array.shape[:axis], array.shape[axis], array.shape[axis + 1 :]
    if math.prod(after) == 1:
        return (array.reshape(-1, length) @ matrix.T).reshape(*before, len(matrix), *after)
    lines = array.reshape(math.prod(before), length, -1)
    result = np.empty((len(lines), len(matrix), lines.shape[2]), np.result_type(matrix, array))
    # A filter's matrix is zero but for a band, so each block of its rows needs only a part of the line.
    for block in chunks(len(matrix), _BLOCK_ROWS):
        is_used = np.count_nonzero(matrix[block], axis=0) > 0
        band = slice(is_used.argmax(), length - is_used[::-1].argmax())
        np.matmul(matrix[block, band], lines[:, band], out=result[:, block])
    return result.reshape(*before, len(matrix), *after)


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
