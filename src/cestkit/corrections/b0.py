"""B0 correction by resampling the spectra."""

from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.coverage import neighbors
from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.series import ZSpectra, require_normalized
from cestkit.fitting.voxels import shift_map
from cestkit.numerics.interpolate import sample_rows
from cestkit.numerics.regrid import takes_volumes
from cestkit.numerics.slabs import map_voxels


@takes_volumes
def with_b0(z: ZSpectra, b0_ppm: ArrayLike) -> ZSpectra:
    """`z` with a pending shift, which fits and contrasts apply without interpolating more than they must.

    Parameters
    ----------
    z : the spectra, at one level of saturation or several. They are not changed.
    b0_ppm : (x, y, z) where water sits on their offsets, in ppm.

    Examples
    --------
    >>> pending = ck.with_b0(ck.normalize(scan), ck.load_b0_map("b0.nii", unit="ppm"))
    """
    require_normalized(z, "A B0 correction")
    return z.with_shift(b0_ppm)


@takes_volumes
def correct_b0(z: ZSpectra, b0_ppm: ArrayLike | None = None, *, mask: ArrayLike | None = None) -> ZSpectra:
    """Z_corrected(x) = Z(x + ΔB0), with the given map or else the pending one. NaN outside the mask.

    Where x + ΔB0 lies beyond the sampled range, the outermost sample stands in, so that the spectra are whole.
    A contrast that is read there is NaN.

    Parameters
    ----------
    z : the spectra. Several levels of saturation are resampled each on its own.
    b0_ppm : (x, y, z) ΔB0 in ppm. By default their pending shift.
    mask : (x, y, z); by default every voxel.

    Examples
    --------
    >>> corrected = ck.correct_b0(ck.normalize(scan), ck.load_b0_map("b0.nii", unit="ppm"))
    """
    if b0_ppm is not None:
        z = with_b0(z, b0_ppm)
    require_normalized(z, "A B0 correction")
    if z.b0_ppm is None:
        raise CestError("A B0 correction needs a B0 map.")
    offsets = np.unique(z.offsets_ppm)
    if len(neighbors(offsets)) == len(offsets):
        raise UnsupportedError("No two offsets are near enough to interpolate between, so they cannot be resampled.")
    return resampled(z, mask)


def resampled(z: ZSpectra, mask: ArrayLike | None) -> ZSpectra:
    """`correct_b0` for any spectra with a pending shift."""
    data = map_voxels(partial(corrected_rows, z), len(z.offsets_ppm), z.usable(mask), z.data, shift_map(z))
    return replace(z, data=data, b0_ppm=None, drift_ppm=None, applied_ppm=z.b0_ppm)


def corrected_rows(z: ZSpectra, rows: np.ndarray, shifts_ppm: np.ndarray) -> np.ndarray:
    """`correct_b0` for some `rows` (voxel, frame) of `z`, which are used up, and their shifts (voxel,)."""
    levels = list(z.frame_table.levels().values())
    if len(levels) <= 1:
        return _resampled(z, slice(None), rows, shifts_ppm)
    for frames in levels:
        rows[:, frames] = _resampled(z, frames, rows[:, frames], shifts_ppm)
    return rows


def _resampled(z: ZSpectra, frames: np.ndarray | slice, rows: np.ndarray, shifts_ppm: np.ndarray) -> np.ndarray:
    if np.ptp(z.offsets_ppm[frames]) == 0:
        return rows
    return sample_rows(z.true_offsets_ppm[frames], rows, z.offsets_ppm[frames], shifts_ppm)
