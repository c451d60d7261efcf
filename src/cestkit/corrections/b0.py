"""B0 correction by resampling the spectra."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.series import ZSpectra, require_normalized
from cestkit.numerics.interpolate import sample_rows
from cestkit.numerics.slabs import map_voxels

_WIDEST_STEP_PPM = 2.0


def with_b0(z: ZSpectra, b0_ppm: ArrayLike) -> ZSpectra:
    """`z` with a pending shift, which fits and contrasts apply without interpolating more than they must.

    Parameters
    ----------
    z : the spectra, at one level of saturation or several. They are not changed.
    b0_ppm : (x, y, z) where water sits on their offsets, in ppm.
    """
    require_normalized(z, "A B0 correction")
    if np.diff(np.unique(z.offsets_ppm)).min(initial=np.inf) > _WIDEST_STEP_PPM:
        raise UnsupportedError(f"No two offsets are within {_WIDEST_STEP_PPM:g} ppm, so B0 cannot be corrected.")
    return z.with_shift(b0_ppm)


def correct_b0(z: ZSpectra, b0_ppm: ArrayLike | None = None, *, mask: ArrayLike | None = None) -> ZSpectra:
    """Z_corrected(x) = Z(x + ΔB0), with the given map or else the pending one. NaN outside the mask.

    Where x + ΔB0 lies beyond the sampled range, the outermost sample stands in.

    Parameters
    ----------
    z : the spectra. Several levels of saturation are resampled each on its own.
    b0_ppm : (x, y, z) ΔB0 in ppm. By default their pending shift.
    mask : (x, y, z); by default every voxel.
    """
    if b0_ppm is not None:
        z = with_b0(z, b0_ppm)
    require_normalized(z, "A B0 correction")
    if z.b0_ppm is None:
        raise CestError("A B0 correction needs a B0 map.")
    corrected = partial(corrected_rows, z.offsets_ppm, list(z.frame_table.levels().values()))
    return replace(z, data=map_voxels(corrected, len(z.offsets_ppm), z.usable(mask), z.data, z.b0_ppm), b0_ppm=None)


def corrected_rows(
    offsets_ppm: np.ndarray, levels: Sequence[np.ndarray], rows: np.ndarray, shifts_ppm: np.ndarray
) -> np.ndarray:
    """`correct_b0` for `rows` (voxel, frame), which are used up. `levels` has the indices of each level's frames."""
    if len(levels) <= 1:
        return _resampled(offsets_ppm, rows, shifts_ppm)
    for frames in levels:
        rows[:, frames] = _resampled(offsets_ppm[frames], rows[:, frames], shifts_ppm)
    return rows


def _resampled(offsets_ppm: np.ndarray, rows: np.ndarray, shifts_ppm: np.ndarray) -> np.ndarray:
    if np.ptp(offsets_ppm) == 0:
        return rows
    return sample_rows(offsets_ppm, rows, offsets_ppm, shifts_ppm)
