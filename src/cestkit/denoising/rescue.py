"""Puts back the blobs of the residual that noise cannot explain: small lesions with a spectrum of their own."""

import numpy as np
from scipy.special import chdtri

from cestkit.data.casorati import from_casorati
from cestkit.denoising.region import Region
from cestkit.numerics.filters import blur, gaussian_matrix
from cestkit.numerics.lowrank import principal_axes
from cestkit.numerics.parallel import chunks, parallel_map

_BLOB_SIZES = (0.6, 1.2)
_FALSE_ALARMS = 0.05
"""Expected in a whole scan of pure noise, for each size and test."""


def rescue_blobs(residual: np.ndarray, region: Region, signal: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Take the blobs out of `residual` (voxel, frame), in place. Returns how fully each voxel belongs to one.

    `signal` holds the spectral components, and `order` sorts the frames by offset.
    """
    numbers = from_casorati(np.arange(len(residual), dtype=np.int32), region.mask, -1)
    rescued = np.zeros(len(residual), np.float32)
    for sigma in _BLOB_SIZES:
        smooth = region.blur(residual, sigma)
        surprise = from_casorati(_surprise(smooth, signal, order), region.mask, 0)
        reach = np.where(region.steps > 0, np.ceil(2 * sigma * region.steps) + 1, 0).astype(int)
        for peak in np.argwhere(surprise > 1):
            if surprise[tuple(peak)] < surprise[_box(peak, np.ones(3, int))].max():
                continue
            rows = numbers[_box(peak, reach)]
            inside = rows >= 0
            patch = from_casorati(residual[rows[inside]], inside, 0)
            center = tuple(np.minimum(peak, reach))
            blob, gate = _blob(patch, center, smooth[numbers[tuple(peak)]], 0.6 * sigma * region.steps)
            residual[rows[inside]] -= blob[inside]
            rescued[rows[inside]] = np.maximum(rescued[rows[inside]], gate[inside])
    return rescued


def _box(center: np.ndarray, reach: np.ndarray) -> tuple[slice, ...]:
    return tuple(slice(max(i - r, 0), i + r + 1) for i, r in zip(center, reach, strict=True))


def _surprise(smooth: np.ndarray, signal: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Above 1 where noise cannot explain a voxel's residual as a whole, its part in `signal`, or one narrow line."""
    voxels, frames = smooth.shape
    sample = smooth[:: 1 + voxels // 20000]
    tests = []
    for axes in (np.eye(frames, dtype=np.float32), signal):
        values, vectors = principal_axes(sample @ axes)
        scale = np.maximum(values, 1e-2 * np.median(values) + 1e-20) * chdtri(len(values), _FALSE_ALARMS / voxels)
        tests.append((axes @ vectors / np.sqrt(scale)).astype(np.float32))
    lines = gaussian_matrix(frames, 0.7, "reflect")[np.argsort(order)]
    lines = lines / np.sqrt(
        np.square(sample @ lines).mean(0) * float(chdtri(1, _FALSE_ALARMS / voxels / frames)) + 1e-20
    )

    def task(part: slice) -> np.ndarray:
        whole = (np.einsum("ij,ij->i", white, white) for white in (smooth[part] @ test for test in tests))
        return np.max([*whole, np.square(smooth[part] @ lines).max(1)], axis=0)

    return np.concatenate(parallel_map(task, chunks(voxels, 4096)))


def _blob(
    patch: np.ndarray, center: tuple[int, ...], spectrum: np.ndarray, sigmas: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One spectrum times one outline, each estimated from the other in turn; and that outline."""
    for _ in range(2):
        direction = spectrum / max(np.linalg.norm(spectrum), 1e-9)
        amount = patch @ direction
        outline = blur(amount, sigmas)
        gate = np.clip((outline / max(outline[center], 1e-6) - 0.2) / 0.25, 0, 1)
        spectrum = np.tensordot(gate, patch, 3)
    return (amount * gate)[..., None] * direction, gate
