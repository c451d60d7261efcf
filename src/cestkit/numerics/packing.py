"""Several tables in one vector, which is how the fitting engine hands constants to a model."""

import numpy as np
from numpy.typing import ArrayLike

from cestkit.numerics.jit import subroutine


def pack(*tables: ArrayLike) -> np.ndarray:
    """A vector of doubles: the start and shape of each table, then their values. A vector counts as one row."""
    arrays = [np.atleast_2d(np.asarray(table, float)) for table in tables]
    starts = 3 * len(arrays) + np.cumsum([0, *(array.size for array in arrays[:-1])])
    header = [(start, *array.shape) for start, array in zip(starts, arrays, strict=True)]
    return np.concatenate([np.ravel(header), *(array.ravel() for array in arrays)])


@subroutine("float64[:, ::1](float64[::1], int64)")  # else it is compiled anew for each constant index
def unpack(packed: np.ndarray, index: int) -> np.ndarray:
    """A view of one table."""
    start, rows, columns = int(packed[3 * index]), int(packed[3 * index + 1]), int(packed[3 * index + 2])
    return packed[start : start + rows * columns].reshape((rows, columns))
