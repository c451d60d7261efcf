"""Whether two measurements of the same spectra agree everywhere, as far as noise, drift and motion allow."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from cestkit.data.series import ZSpectra
from cestkit.numerics.interpolate import shared_points

_PATCH_WIDTHS = (3, 9)
"""In voxels, in-plane: a small tube, and a region whose mean shows a faint change."""
_SIGMAS = 8
"""There are up to a million comparisons, and the noise of M0 comes on top."""
_LEAST_DIFFERENCE = 0.01
"""In Z. A scanner is no steadier than this."""
_DRIFT_PPM = 0.1
_SHIFT_VOXELS = 0.5
"""What registration may leave, in tissue that is not rigid."""
_FEWEST_OFFSETS = 5


@dataclass(frozen=True)
class Difference:
    """The clearest difference in `z`, with its `voxel` and offset. Chance explains no `excess` over 1."""

    excess: float
    z: float
    voxel: tuple[int, ...]
    offset_ppm: float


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
    found = []
    for width in _PATCH_WIDTHS:
        one, other = (_patch_means(z.data, mask, width)[..., at] for z, at in zip((first, second), shared, strict=True))
        is_known = np.isfinite(one + other).all(-1)
        if not is_known.any():
            continue
        # A line spans several offsets, and a bad frame does not.
        change = ndimage.median_filter((other - one)[is_known], (1, 3), mode="mirror")
        excess = abs(change) / _allowance(one, other, is_known, offsets, width)
        patch, frame = np.unravel_index(excess.argmax(), excess.shape)
        x, y, z = np.argwhere(is_known)[patch].tolist()
        voxel = (x * width + width // 2, y * width + width // 2, z)
        found.append(Difference(float(excess.max()), float(change[patch, frame]), voxel, float(offsets[frame])))
    return max(found, key=lambda difference: difference.excess, default=None)


def _patch_means(spectra: np.ndarray, mask: np.ndarray, width: int) -> np.ndarray:
    """(patch along x, patch along y, z, frame), NaN where under two thirds of a patch are in the mask."""

    def sums(values: np.ndarray) -> np.ndarray:
        for axis in (0, 1):
            values = np.add.reduceat(values, np.arange(0, values.shape[axis], width), axis)
        return values

    counts = sums(mask[..., None].astype(np.float32))
    return np.asarray(
        sums(np.where(mask[..., None], spectra, 0)) / np.where(3 * counts >= 2 * width**2, counts, np.nan)
    )


def _allowance(one: np.ndarray, other: np.ndarray, is_known: np.ndarray, offsets: np.ndarray, width: int) -> np.ndarray:
    """(known patch, frame): the most by which true repeats differ."""
    mean = (one + other) / 2
    # The bends of the difference show its noise, artifacts and correlation between voxels included.
    noise = np.median(abs(np.diff((other - one)[is_known], 2)), 1) / (0.6745 * np.sqrt(6))
    noise = np.maximum(noise, np.median(noise))[:, None]

    slopes = np.pad(abs(np.diff(mean[is_known]) / np.diff(offsets)), ((0, 0), (1, 1)), mode="edge")
    by_drift = _DRIFT_PPM * np.maximum(slopes[:, :-1], slopes[:, 1:])

    padded = np.pad(mean, ((1, 1), (1, 1), (0, 0), (0, 0)), constant_values=np.nan)
    neighbors = (padded[:-2, 1:-1], padded[2:, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:])
    steps = np.max([np.nan_to_num(abs(neighbor[is_known] - mean[is_known])) for neighbor in neighbors], 0)
    return np.asarray(_LEAST_DIFFERENCE + _SIGMAS * noise + by_drift + steps * _SHIFT_VOXELS / width)
