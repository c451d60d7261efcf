"""Some slices of a scan, for work that need not hold or repeat all of it."""

from dataclasses import replace
from typing import Any

import numpy as np

from cestkit.data.series import Images
from cestkit.denoising.denoise import Denoised

_BY_VOXEL = ("data", "noise", "m0", "b0_ppm", "applied_ppm")


def fullest_slice(values: np.ndarray) -> int:
    """The middle one of the slices that show about as much as any."""
    counts = (np.isfinite(values) & (values != 0)).sum((0, 1))
    full = np.flatnonzero(counts >= 0.8 * counts.max())
    return int(full[len(full) // 2])


def map_in(slices: slice, values: np.ndarray | None) -> np.ndarray | None:
    """These slices of an (x, y, z, ...) array. Unless they are all, they are a copy, which does not keep the rest."""
    return None if values is None else np.ascontiguousarray(values[:, :, slices])


def scan_in(slices: slice, scan: Images) -> Images:
    """These slices of a scan. Its affine stays, and so tells only how they are oriented."""
    parts: dict[str, Any] = {name: map_in(slices, getattr(scan, name)) for name in _BY_VOXEL if hasattr(scan, name)}
    return replace(scan, processing=replace(scan.processing, mask=None, left_slab=None), **parts)


def denoised_in(z: int, found: Denoised) -> Denoised:
    """What denoising did in one slice, or `found` itself if that has only one."""
    if found.series.grid[2] == 1:
        return found
    one = slice(z, z + 1)
    return replace(
        found, series=scan_in(one, found.series), original=scan_in(one, found.original), mask=found.mask[:, :, one]
    )
