"""Z at a given offset from water."""

import numpy as np

from cestkit.data.casorati import to_casorati
from cestkit.data.series import ZSpectra
from cestkit.numerics.interpolate import sample_rows

_WIDEST_GAP_PPM, _REACH_PPM = 1.5, 0.15


def is_sampled(offsets_ppm: np.ndarray, at_ppm: float | np.ndarray) -> np.ndarray:
    """Whether measured offsets are near enough to tell Z there."""
    offsets = np.unique(offsets_ppm)
    right = np.searchsorted(offsets, at_ppm)
    below, above = (offsets[np.clip(i, 0, len(offsets) - 1)] for i in (right - 1, right))
    # Far from water the spectrum is smooth, and protocols sample it more coarsely.
    bridged = (above > below) & (above - below <= np.maximum(_WIDEST_GAP_PPM, np.abs(at_ppm)))
    return bridged | (np.minimum(abs(below - at_ppm), abs(above - at_ppm)) <= _REACH_PPM)


def z_at(z: ZSpectra, offset_ppm: float, voxels: np.ndarray) -> np.ndarray:
    """Z of each of the `voxels`, with any pending B0 shift applied. NaN where that offset was not sampled."""
    shifts = np.zeros(voxels.sum()) if z.b0_ppm is None else to_casorati(z.b0_ppm, voxels)
    # Only the frames around the offset matter, and gathering all of them would take most of the time.
    distinct = np.unique(z.offsets_ppm)
    ends = np.searchsorted(
        distinct, offset_ppm + np.array([np.nanmin(shifts, initial=0), np.nanmax(shifts, initial=0)])
    )
    near = np.isin(z.offsets_ppm, distinct[max(ends[0] - 2, 0) : ends[1] + 2])
    values = sample_rows(z.offsets_ppm[near], to_casorati(z.data[..., near], voxels), offset_ppm, shifts)[:, 0]
    return np.where(is_sampled(z.offsets_ppm, offset_ppm + shifts), values, np.nan)
