"""Whether two measurements of the same spectra agree everywhere, as far as noise, drift and motion allow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from cestkit.data.series import ZSpectra
from cestkit.numerics.interpolate import shared_points
from cestkit.numerics.robust import noise_in_bends

_PATCH, _SCALES = 3, 2
"""Patches are 3 voxels wide for a small tube, and 9 for a region whose mean shows a faint change."""
_LEAST_COVER = 0.66  # the share of a patch that must be in the mask
_SIGMAS = 8
"""There are up to a million comparisons, and the noise of M0 comes on top."""
_LEAST_DIFFERENCE = 0.01
"""In Z. A scanner is no steadier than this."""
_DRIFT_PPM = 0.1
_SHIFT_VOXELS = 0.5
"""What registration may leave, in tissue that is not rigid."""
_FEWEST_OFFSETS = 5
_RIM = np.ones((5, 5, 1), bool)
"""A strong change seldom ends where its small patches do."""


@dataclass(frozen=True, eq=False)
class Difference:
    """The clearest difference in `z`, with its `voxel` and offset. Chance explains no `excess` over 1.

    `voxels` (x, y, z) are all that lie in a patch with such an excess, or in the rim of a small one.
    """

    excess: float
    z: float
    voxel: tuple[int, ...]
    offset_ppm: float
    voxels: np.ndarray

    @staticmethod
    def clearest(found: Sequence["Difference"]) -> "Difference | None":
        """The one with the highest excess, with the `voxels` of all."""
        if not found:
            return None
        return replace(max(found, key=lambda one: one.excess), voxels=np.any([one.voxels for one in found], axis=0))


def clearest_difference(first: ZSpectra, second: ZSpectra, mask: np.ndarray) -> Difference | None:
    """Compare the mean spectra of patches. None if there are too few shared offsets, or voxels, to tell the noise.

    Parameters
    ----------
    first, second : one level on one grid, with ascending offsets that are each there once.
    mask : (x, y, z) the voxels to compare.
    """
    shared = shared_points(first.offsets_ppm, second.offsets_ppm)
    offsets = first.offsets_ppm[shared[0]]
    if not _FEWEST_OFFSETS <= len(offsets) == shared[1].sum():
        return None
    found, width = [], 1
    sums = [first.data, second.data, np.ones((*mask.shape, 1), np.float32)]
    counted = mask
    for _ in range(_SCALES):
        sums, width = [_patch_sums(values, counted) for values in sums], width * _PATCH
        counts = np.where(sums[2] >= _LEAST_COVER * width**2, sums[2], np.nan).astype(np.float32)
        one, other = sums[0][..., shared[0]] / counts, sums[1][..., shared[1]] / counts
        is_known = np.isfinite(one + other).all(-1)
        counted = np.ones_like(is_known)
        if not is_known.any():
            continue
        # A line spans several offsets, and a bad frame does not.
        change = _median_of_three((other - one)[is_known])
        excess = abs(change) / _allowance(one, other, is_known, offsets, width)
        patch, frame = np.unravel_index(excess.argmax(), excess.shape)
        x, y, z = np.argwhere(is_known)[patch].tolist()
        voxel = (x * width + width // 2, y * width + width // 2, z)
        # A small patch that differs is not counted in the large one around it, which may be valid otherwise.
        counted[is_known] = excess.max(1) <= 1
        differing = (~counted).repeat(width, 0).repeat(width, 1)[: mask.shape[0], : mask.shape[1]]
        if width == _PATCH and differing.any():
            differing = ndimage.binary_dilation(differing, _RIM)
        size = float(change[patch, frame])
        found.append(Difference(float(excess.max()), size, voxel, float(offsets[frame]), mask & differing))
    return Difference.clearest(found)


def _patch_sums(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """(patch along x, patch along y, z, frame) from the `counted` (x, y, z) of the `values` (x, y, z, frame)."""
    sums = np.zeros_like(values[::_PATCH, ::_PATCH])
    for x, y in np.ndindex(_PATCH, _PATCH):
        part = np.where(counted[x::_PATCH, y::_PATCH, :, None], values[x::_PATCH, y::_PATCH], 0)
        sums[: part.shape[0], : part.shape[1]] += part
    return sums


def _median_of_three(rows: np.ndarray) -> np.ndarray:
    padded = np.pad(rows, ((0, 0), (1, 1)), mode="reflect")
    before, after = padded[:, :-2], padded[:, 2:]
    return np.asarray(np.clip(rows, np.minimum(before, after), np.maximum(before, after)))


def _allowance(one: np.ndarray, other: np.ndarray, is_known: np.ndarray, offsets: np.ndarray, width: int) -> np.ndarray:
    """(known patch, frame): the most by which true repeats differ."""
    mean = (one + other) / 2
    # The bends of the difference show its noise, artifacts and correlation between voxels included.
    noise = noise_in_bends((other - one)[is_known])
    noise = np.maximum(noise, np.median(noise))[:, None]

    slopes = np.pad(abs(np.diff(mean[is_known]) / np.diff(offsets)), ((0, 0), (1, 1)), mode="edge")
    by_drift = _DRIFT_PPM * np.maximum(slopes[:, :-1], slopes[:, 1:])

    padded = np.pad(mean, ((1, 1), (1, 1), (0, 0), (0, 0)), constant_values=np.nan)
    neighbors = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    steps = np.max([np.nan_to_num(abs(neighbor[is_known] - mean[is_known])) for neighbor in neighbors], 0)
    return np.asarray(_LEAST_DIFFERENCE + _SIGMAS * noise + by_drift + steps * _SHIFT_VOXELS / width)
