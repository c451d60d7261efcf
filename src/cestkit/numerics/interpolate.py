"""Interpolation of many curves that share their sample positions."""

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.coverage import is_sampled, neighbors
from cestkit.data.offsets import repeat_labels
from cestkit.numerics.jit import kernel
from cestkit.numerics.parallel import chunks, parallel_map


def shared_points(*axes: np.ndarray) -> list[np.ndarray]:
    """For each axis, which of its positions all the others have too."""
    labels = np.split(repeat_labels(np.concatenate(axes)), np.cumsum([len(x) for x in axes])[:-1])
    return [np.all([np.isin(own, other) for other in labels], axis=0) for own in labels]


def merge_repeats(x: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct positions, ascending, and the mean of `values` (..., point) at each."""
    labels = repeat_labels(x)
    _, first, counts = np.unique(labels, return_index=True, return_counts=True)
    if len(first) == len(x):
        return x[first], values if (np.diff(first) > 0).all() else values.take(first, axis=-1)
    means = (labels[:, None] == np.arange(len(first))) / counts
    with np.errstate(invalid="ignore"):  # an infinite value spoils only its own curve
        return x[first] + (x - x[first][labels]) @ means, values @ means.astype(values.dtype)


def _derivative(x: np.ndarray) -> np.ndarray:
    """Values times this matrix are slopes, each from the `neighbors` of its point. A lone point has none."""
    matrix = np.zeros((len(x), len(x)), np.float32)
    for run in neighbors(x):
        if len(x[run]) > 1:
            matrix[run, run] = _three_point_derivative(x[run])
    return matrix


def _three_point_derivative(x: np.ndarray) -> np.ndarray:
    """Where one neighbor is much nearer than the other, a parabola would blow up their noise: the secant stands in."""
    unit, steps = np.eye(len(x)), np.diff(x)
    matrix = np.asarray(np.gradient(unit, x, axis=1))
    for i in 1 + np.flatnonzero(np.maximum(steps[1:] / steps[:-1], steps[:-1] / steps[1:]) > 4):
        matrix[:, i] = (unit[i + 1] - unit[i - 1]) / (x[i + 1] - x[i - 1])
    return matrix


def sample_rows(x: np.ndarray, rows: np.ndarray, at: ArrayLike, shifts: np.ndarray | None = None) -> np.ndarray:
    """Each row's curve at `at` plus that row's shift, as (row, len(at)).

    The interpolant is a cubic with three-point slopes: local, so that a sharp dip does not ring into the rest.
    Across gaps it goes on, and beyond the ends their values hold. Only where `is_sampled` is it a measurement.
    """
    distinct = merge_repeats(x, rows[:0])[0]
    targets = np.atleast_1d(np.asarray(at, float))
    if len(distinct) == 1:
        return np.repeat(merge_repeats(x, rows)[1], len(targets), 1).astype(np.float32)
    shift = np.zeros(len(rows)) if shifts is None else shifts.astype(float)
    derivative = _derivative(distinct)
    out = np.empty((len(rows), len(targets)), np.float32)

    def task(part: slice) -> None:
        values = np.require(merge_repeats(x, rows[part])[1], np.float32, ["C", "W"])
        with np.errstate(invalid="ignore"):
            _hermite(distinct, values, values @ derivative, targets, shift[part], out[part])

    parallel_map(task, chunks(len(rows), 8192))
    return out


def rows_at(measured_ppm: np.ndarray, offsets_ppm: np.ndarray, spectra: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """(voxel, offset) Z of `spectra` (voxel, frame) with B0 `shifts` (voxel,) in ppm. NaN where it was not sampled."""
    rows = sample_rows(measured_ppm, spectra, offsets_ppm, shifts)
    rows[~is_sampled(measured_ppm, shifts[:, None] + offsets_ppm.astype(np.float32))] = np.nan
    return rows


@kernel()
def _hermite(
    x: np.ndarray, values: np.ndarray, slopes: np.ndarray, targets: np.ndarray, shifts: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(values)):
        i = 0
        for j in range(len(targets)):
            position = targets[j] + shifts[row]
            while i < len(x) - 2 and position > x[i + 1]:
                i += 1
            while i > 0 and position < x[i]:
                i -= 1
            step = x[i + 1] - x[i]
            t = min(max((position - x[i]) / step, 0.0), 1.0)
            rise = values[row, i + 1] - values[row, i]
            bend = (1 - t) * (step * slopes[row, i] - rise) - t * (step * slopes[row, i + 1] - rise)
            out[row, j] = values[row, i] + t * (rise + (1 - t) * bend) if np.isfinite(position) else np.nan
