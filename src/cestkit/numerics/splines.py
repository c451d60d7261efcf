"""Cubic B-spline sampling of volumes under an affine map. Beyond the edge, the edge value holds."""

from functools import lru_cache

import numpy as np
from scipy import ndimage

from cestkit.numerics.filters import along_axis, gaussian_matrix
from cestkit.numerics.jit import kernel, subroutine

_PAD = 2
_ONE, _HALF, _SIXTH = np.float32(1), np.float32(1 / 2), np.float32(1 / 6)


def interpolating_spline(volume: np.ndarray) -> np.ndarray:
    """The padded coefficients of the spline that passes through the voxels."""
    for axis in range(3):
        volume = along_axis(_prefilter(volume.shape[axis]), volume, axis)
    return volume


def smoothing_spline(volume: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """The padded coefficients of a spline near the volume blurred by `sigmas` voxels."""
    for axis, sigma in enumerate(sigmas):
        matrix = gaussian_matrix(volume.shape[axis], float(sigma), "nearest")
        volume = along_axis(np.pad(matrix, ((_PAD, _PAD), (0, 0)), mode="edge"), volume, axis)
    return volume


@lru_cache(maxsize=16)
def _prefilter(length: int) -> np.ndarray:
    padded = np.pad(np.eye(length), ((_PAD + 12, _PAD + 12), (0, 0)), mode="edge")
    matrix = ndimage.spline_filter1d(padded, 3, axis=0)[12:-12].astype(np.float32)
    return np.where(abs(matrix) < 1e-8, np.float32(0), matrix)  # denormal products are very slow


@subroutine(fastmath=True, forceinline=True)
def _locate(matrix: np.ndarray, axis: int, x: float, y: float, z: float, length: int) -> tuple[int, np.float32]:
    """The first of the four coefficients along `axis`, and the fraction past the second."""
    position = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z + matrix[axis, 3]
    position = min(max(position, 0.0), length - 2 * _PAD - 1.0)
    return int(position) + _PAD - 1, np.float32(position - int(position))


@subroutine(fastmath=True, forceinline=True)
def _weights(t: np.float32) -> tuple[np.float32, ...]:
    first, last = (_ONE - t) * (_ONE - t) * (_ONE - t) * _SIXTH, t * t * t * _SIXTH
    second = np.float32(2 / 3) - t * t + np.float32(3) * last
    return first, second, _ONE - first - second - last, last


@subroutine(fastmath=True, forceinline=True)
def _slopes(t: np.float32) -> tuple[np.float32, ...]:
    first, last = -(_ONE - t) * (_ONE - t) * _HALF, t * t * _HALF
    second = np.float32(3) * last - t - t
    return first, second, -first - second - last, last


@subroutine(fastmath=True, forceinline=True)
def _line(flat: np.ndarray, start: int, w: tuple[np.float32, ...]) -> np.float32:
    i, one = np.uint64(start), np.uint64(1)  # unsigned indices need no check for negatives
    return w[0] * flat[i] + w[1] * flat[i + one] + w[2] * flat[i + one + one] + w[3] * flat[i + one + one + one]


@kernel(fastmath=True)
def resample(spline: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """Fill the volume `out`, whose voxel indices `matrix` maps to those of the spline."""
    flat, (nx, ny, nz) = spline.ravel(), spline.shape
    for x in range(out.shape[0]):
        for y in range(out.shape[1]):
            for z in range(out.shape[2]):
                (i, s), (j, t) = _locate(matrix, 0, x, y, z, nx), _locate(matrix, 1, x, y, z, ny)
                k, u = _locate(matrix, 2, x, y, z, nz)
                wx, wy, wz, value = _weights(s), _weights(t), _weights(u), np.float32(0)
                for a in range(4):
                    for b in range(4):
                        value += wx[a] * wy[b] * _line(flat, ((i + a) * ny + j + b) * nz + k, wz)
                out[x, y, z] = value


@kernel(fastmath=True)
def sample_with_gradient(spline: np.ndarray, matrix: np.ndarray, points: np.ndarray, out: np.ndarray) -> None:
    """Fill (4, point) with the value at `matrix` times each point, and its derivatives by the point's coordinates."""
    flat, (nx, ny, nz) = spline.ravel(), spline.shape
    for p in range(len(points)):
        x, y, z = points[p, 0], points[p, 1], points[p, 2]
        (i, s), (j, t) = _locate(matrix, 0, x, y, z, nx), _locate(matrix, 1, x, y, z, ny)
        k, u = _locate(matrix, 2, x, y, z, nz)
        wx, wy, wz, dx, dy, dz = _weights(s), _weights(t), _weights(u), _slopes(s), _slopes(t), _slopes(u)
        value = by_x = by_y = by_z = np.float32(0)
        for a in range(4):
            plane = plane_by_y = plane_by_z = np.float32(0)
            for b in range(4):
                start = ((i + a) * ny + j + b) * nz + k
                level = _line(flat, start, wz)
                plane += wy[b] * level
                plane_by_y += dy[b] * level
                plane_by_z += wy[b] * _line(flat, start, dz)
            value, by_x = value + wx[a] * plane, by_x + dx[a] * plane
            by_y, by_z = by_y + wx[a] * plane_by_y, by_z + wx[a] * plane_by_z
        out[0, p] = value
        for axis in range(3):
            out[1 + axis, p] = by_x * matrix[0, axis] + by_y * matrix[1, axis] + by_z * matrix[2, axis]
