"""Cubic B-spline sampling of volumes under an affine map. Beyond the edge, the edge value holds."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from scipy import ndimage

from cestkit.numerics.filters import along_axis, gaussian_matrix
from cestkit.numerics.jit import kernel, subroutine
from cestkit.numerics.parallel import parallel_map
from cestkit.numerics.simd import four_from, in_lane

_PAD = 2
_BASIS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]], np.float32) / 6
"""The weights of four coefficients as polynomials in the position, with a row for each power."""


def interpolating_spline(volume: np.ndarray) -> np.ndarray:
    """The padded coefficients of the spline that passes through the voxels."""
    return _filtered(volume, [_prefilter(length) for length in volume.shape])


def empty_splines(count: int, grid: tuple[int, ...]) -> np.ndarray:
    """Room for so many. As one array it goes back to the system when it is freed, which many small ones do not."""
    return np.empty((count, *np.add(grid, 2 * _PAD)), np.float32)


def fill_smoothing_splines(splines: np.ndarray, volumes: Sequence[np.ndarray], sigmas: np.ndarray) -> None:
    """Fill them with the padded coefficients of splines near the volumes blurred by `sigmas` voxels."""
    matrices = [
        np.pad(gaussian_matrix(length, sigma, "nearest"), ((_PAD, _PAD), (0, 0)), mode="edge")
        for length, sigma in zip(volumes[0].shape, sigmas.tolist(), strict=True)
    ]

    def fill(index: int) -> None:
        splines[index] = _filtered(volumes[index], matrices)

    parallel_map(fill, range(len(volumes)))


def _filtered(volume: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    volume = volume.astype(np.float32, copy=False)
    for axis, matrix in enumerate(matrices):
        volume = along_axis(matrix, volume, axis)
    return volume


@lru_cache(maxsize=16)
def _prefilter(length: int) -> np.ndarray:
    padded = np.pad(np.eye(length), ((_PAD + 12, _PAD + 12), (0, 0)), mode="edge")
    matrix = ndimage.spline_filter1d(padded, 3, axis=0)[12:-12].astype(np.float32)
    return np.where(abs(matrix) < 1e-8, np.float32(0), matrix)  # denormal products are very slow


@subroutine(fastmath=True, forceinline=True)
def _locate(row: tuple[float, ...], point: tuple[float, ...], length: int) -> tuple[int, np.float32]:
    """The first of the four coefficients along the axis of a matrix' `row`, and the fraction past the second."""
    x, y, z = point
    position = min(max(row[0] * x + row[1] * y + row[2] * z + row[3], 0.0), length - 2 * _PAD - 1.0)
    return int(position) + _PAD - 1, np.float32(position - int(position))


@subroutine(forceinline=True)
def _rows(m: np.ndarray) -> tuple[tuple[float, ...], ...]:
    """As tuples, which stay in registers."""
    return (
        (m[0, 0], m[0, 1], m[0, 2], m[0, 3]),
        (m[1, 0], m[1, 1], m[1, 2], m[1, 3]),
        (m[2, 0], m[2, 1], m[2, 2], m[2, 3]),
    )


@subroutine(fastmath=True, forceinline=True)
def _weights(t: np.float32) -> Any:
    """Those of the four coefficients, as `Four`."""
    return ((four_from(_BASIS, 12) * t + four_from(_BASIS, 8)) * t + four_from(_BASIS, 4)) * t + four_from(_BASIS, 0)


@subroutine(fastmath=True, forceinline=True)
def _slopes(t: np.float32) -> Any:
    return (3 * four_from(_BASIS, 12) * t + 2 * four_from(_BASIS, 8)) * t + four_from(_BASIS, 4)


@subroutine(fastmath=True, forceinline=True)
def _across(spline: np.ndarray, start: int, step: int, w: Any) -> Any:
    """The weighted sum of four runs along z that lie `step` apart."""
    near = in_lane(w, 0) * four_from(spline, start) + in_lane(w, 1) * four_from(spline, start + step)
    far = in_lane(w, 2) * four_from(spline, start + 2 * step) + in_lane(w, 3) * four_from(spline, start + 3 * step)
    return near + far


@subroutine(fastmath=True, forceinline=True)
def _total(four: Any) -> np.float32:
    return in_lane(four, 0) + in_lane(four, 1) + in_lane(four, 2) + in_lane(four, 3)


@kernel(fastmath=True)
def resample(spline: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """Fill the volume `out`, whose voxel indices `matrix` maps to those of the spline."""
    (to_x, to_y, to_z), (nx, ny, nz) = _rows(matrix), spline.shape
    for x in range(out.shape[0]):
        for y in range(out.shape[1]):
            for z in range(out.shape[2]):
                point = float(x), float(y), float(z)
                (i, s), (j, t) = _locate(to_x, point, nx), _locate(to_y, point, ny)
                k, u = _locate(to_z, point, nz)
                wx, wy, start = _weights(s), _weights(t), (i * ny + j) * nz + k
                run = in_lane(wx, 0) * _across(spline, start, nz, wy)
                for a in range(1, 4):
                    run += in_lane(wx, a) * _across(spline, start + a * ny * nz, nz, wy)
                out[x, y, z] = _total(run * _weights(u))


@kernel(fastmath=True)
def sample_with_gradient(spline: np.ndarray, matrix: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    """Fill (4, point) with the value at `matrix` times each point, and its derivatives by the point's coordinates."""
    (to_x, to_y, to_z), (nx, ny, nz) = _rows(matrix), spline.shape
    for p in range(len(points)):
        point = points[p, 0], points[p, 1], points[p, 2]
        (i, s), (j, t) = _locate(to_x, point, nx), _locate(to_y, point, ny)
        k, u = _locate(to_z, point, nz)
        wx, wy, wz, dx, dy, dz = _weights(s), _weights(t), _weights(u), _slopes(s), _slopes(t), _slopes(u)
        start = (i * ny + j) * nz + k
        plane = _across(spline, start, nz, wy)
        run, run_by_x, run_by_y = (
            in_lane(wx, 0) * plane,
            in_lane(dx, 0) * plane,
            in_lane(wx, 0) * _across(spline, start, nz, dy),
        )
        for a in range(1, 4):
            plane = _across(spline, start + a * ny * nz, nz, wy)
            run, run_by_x = run + in_lane(wx, a) * plane, run_by_x + in_lane(dx, a) * plane
            run_by_y += in_lane(wx, a) * _across(spline, start + a * ny * nz, nz, dy)
        by_x, by_y, by_z = _total(run_by_x * wz), _total(run_by_y * wz), _total(run * dz)
        out[0, p] = _total(run * wz)
        for axis in range(3):
            out[1 + axis, p] = by_x * to_x[axis] + by_y * to_y[axis] + by_z * to_z[axis]
