"""Cubic B-spline sampling of volumes under an affine map. Beyond the edge, the edge value holds.

A spline is an array of coefficients, padded along each axis. That of a single slice (x, y, 1) has the shape (1, x, y),
and no padding across the slice, where it is constant. So it takes a quarter of the work.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import ndimage

from cestkit.numerics.filters import along_axis, gaussian_matrix
from cestkit.numerics.jit import kernel, subroutine
from cestkit.numerics.parallel import chunks, parallel_map
from cestkit.numerics.simd import four_from, in_lane

_PAD = 2
_BASIS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]], np.float32) / 6
"""The weights of four coefficients as polynomials in the position, with a row for each power."""
_VOXELS_PER_TASK, _POINTS_PER_TASK = 200_000, 70_000
"""Less work takes longer to hand to a thread than to do."""


def interpolating_spline(volume: np.ndarray) -> np.ndarray:
    """The spline that passes through the voxels."""
    return _filtered(volume[None], [_prefilter(length) for length in volume.shape])[0]


def empty_splines(count: int, grid: tuple[int, ...]) -> np.ndarray:
    """Room for so many. As one array it goes back to the system when it is freed, which many small ones do not."""
    x, y, z = (length + 2 * _PAD for length in grid)
    return np.empty((count, x, y, z) if grid[2] > 1 else (count, 1, x, y), np.float32)


def fill_smoothing_splines(splines: np.ndarray, volumes: Sequence[np.ndarray], sigmas: np.ndarray) -> None:
    """Fill them with splines near the volumes blurred by `sigmas` voxels."""
    matrices = [
        np.pad(gaussian_matrix(length, sigma, "nearest"), ((_PAD, _PAD), (0, 0)), mode="edge")
        for length, sigma in zip(volumes[0].shape, sigmas.tolist(), strict=True)
    ]

    def fill(some: slice) -> None:
        splines[some] = _filtered(np.stack(volumes[some]), matrices)

    parallel_map(fill, chunks(len(volumes), 1 + _VOXELS_PER_TASK // volumes[0].size))


def resample(spline: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """Fill the volume `out`, whose voxel indices `matrix` maps to those of the spline's volume."""
    in_plane = np.indices((1, *out.shape[1:]), float).reshape(3, -1)
    _resample(spline, _onto_axes_of(spline, matrix), in_plane, out)


def sample_with_gradient(splines: np.ndarray, matrices: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    """Sample each of the `splines` at its matrix times the `points` (point, 3).

    `out` (spline, 4, point) gets the values, and their derivatives by the points' coordinates.
    """
    matrices, by_axis = _onto_axes_of(splines[0], matrices), np.ascontiguousarray(points.T)
    tasks = chunks(len(splines), 1 + _POINTS_PER_TASK // len(points))
    parallel_map(lambda some: _sample_with_gradient(splines[some], matrices[some], by_axis, out[some]), tasks)


def _filtered(volumes: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    """The splines of a stack of volumes, from a filter for each axis that also pads it."""
    splines = volumes.astype(np.float32, copy=False)
    is_slice = volumes.shape[3] == 1
    for axis, matrix in enumerate(matrices[:2] if is_slice else matrices, 1):
        splines = along_axis(matrix, splines, axis)
    return splines[:, None, :, :, 0] if is_slice else splines


@lru_cache(maxsize=16)
def _prefilter(length: int) -> np.ndarray:
    padded = np.pad(np.eye(length), ((_PAD + 12, _PAD + 12), (0, 0)), mode="edge")
    matrix = ndimage.spline_filter1d(padded, 3, axis=0)[12:-12].astype(np.float32)
    return np.where(abs(matrix) < 1e-8, np.float32(0), matrix)  # denormal products are very slow


def _onto_axes_of(spline: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """(..., 3, 4): the rows of the matrices in the order of the spline's axes."""
    return matrices.take([2, 0, 1] if len(spline) == 1 else [0, 1, 2], axis=-2)


@subroutine(fastmath=True)
def _locate(spline: np.ndarray, matrix: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where `matrix` takes the `points` (3, point). As a loop of its own, this runs on vectors.

    Returns the flat index of each one's first coefficient, and for each axis (3, point) the fraction past the second.
    """
    starts, fractions = np.zeros(points.shape[1], np.int64), np.empty(points.shape, np.float32)
    for axis in range(1 if len(spline) == 1 else 0, 3):
        by_x, by_y, by_z, shift = matrix[axis, 0], matrix[axis, 1], matrix[axis, 2], matrix[axis, 3]
        last, step = spline.shape[axis] - 2 * _PAD - 1.0, spline.strides[axis] // spline.itemsize
        for p in range(len(starts)):
            position = min(max(by_x * points[0, p] + by_y * points[1, p] + by_z * points[2, p] + shift, 0.0), last)
            whole = np.int32(position)
            starts[p] += (whole + _PAD - 1) * step
            fractions[axis, p] = position - whole
    return starts, fractions


@subroutine(fastmath=True, forceinline=True)
def _weights(t: np.float32) -> Any:
    """Those of the four coefficients, as `Four`."""
    return ((four_from(_BASIS, 12) * t + four_from(_BASIS, 8)) * t + four_from(_BASIS, 4)) * t + four_from(_BASIS, 0)


@subroutine(fastmath=True, forceinline=True)
def _slopes(t: np.float32) -> Any:
    return (3 * four_from(_BASIS, 12) * t + 2 * four_from(_BASIS, 8)) * t + four_from(_BASIS, 4)


@subroutine(fastmath=True, forceinline=True)
def _across(spline: np.ndarray, start: int, w: Any) -> Any:
    """The weighted sum of four runs along the last axis, which are neighbors along the middle one."""
    step = spline.shape[2]
    near = in_lane(w, 0) * four_from(spline, start) + in_lane(w, 1) * four_from(spline, start + step)
    far = in_lane(w, 2) * four_from(spline, start + 2 * step) + in_lane(w, 3) * four_from(spline, start + 3 * step)
    return near + far


@subroutine(fastmath=True, forceinline=True)
def _through(spline: np.ndarray, start: int, u: Any, v: Any) -> Any:
    """The sum of four `_across` with the weights `v`, which are neighbors along the first axis, weighted by `u`."""
    step = spline.shape[1] * spline.shape[2]
    run = in_lane(u, 0) * _across(spline, start, v)
    for a in range(1, 4):
        run += in_lane(u, a) * _across(spline, start + a * step, v)
    return run


@subroutine(fastmath=True, forceinline=True)
def _total(four: Any) -> np.float32:
    return in_lane(four, 0) + in_lane(four, 1) + in_lane(four, 2) + in_lane(four, 3)


@kernel(fastmath=True)
def _resample(spline: np.ndarray, matrix: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    """`points` (3, point) are the indices of a plane of `out`, whose x is yet to be set."""
    for x in range(out.shape[0]):
        for point in range(points.shape[1]):
            points[0, point] = x
        starts, fractions = _locate(spline, matrix, points)
        for y in range(out.shape[1]):
            for z in range(out.shape[2]):
                p = np.uint64(y * out.shape[2] + z)
                if len(spline) == 1:
                    run = _across(spline, starts[p], _weights(fractions[1, p]))
                else:
                    run = _through(spline, starts[p], _weights(fractions[0, p]), _weights(fractions[1, p]))
                out[x, y, z] = _total(run * _weights(fractions[2, p]))


@kernel(fastmath=True)
def _sample_with_gradient(splines: np.ndarray, matrices: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    for index in range(len(splines)):
        spline, matrix = splines[index], matrices[index]
        starts, fractions = _locate(spline, matrix, points)
        for p, start in enumerate(starts):
            v, dv = _weights(fractions[1, p]), _slopes(fractions[1, p])
            w, dw = _weights(fractions[2, p]), _slopes(fractions[2, p])
            if len(spline) == 1:
                run, run_by_middle, by_first = _across(spline, start, v), _across(spline, start, dv), np.float32(0)
            else:
                u, du = _weights(fractions[0, p]), _slopes(fractions[0, p])
                run, run_by_middle = _through(spline, start, u, v), _through(spline, start, u, dv)
                by_first = _total(_through(spline, start, du, v) * w)
            out[index, 0, p], out[index, 1, p] = _total(run * w), by_first
            out[index, 2, p], out[index, 3, p] = _total(run_by_middle * w), _total(run * dw)
        for p in range(len(starts)):  # from the spline's axes to the points'
            first, middle, last = out[index, 1, p], out[index, 2, p], out[index, 3, p]
            for axis in range(3):
                out[index, 1 + axis, p] = first * matrix[0, axis] + middle * matrix[1, axis] + last * matrix[2, axis]
