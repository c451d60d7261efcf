"""Z at a few offsets from water, with the error of whatever is computed from those values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from cestkit.contrasts.sampling import frame_noise, is_sampled, noise_gain, z_at
from cestkit.data.account import listed
from cestkit.data.casorati import from_casorati
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra, require_spectra
from cestkit.fitting.voxels import shift_map
from cestkit.numerics.interpolate import sample_rows
from cestkit.numerics.slabs import map_rows

_REACH_PPM, _REACH_SHARE = 0.15, 0.03
"""How far beyond the outermost offset its Z still holds: in ppm, or far from water as a share of that offset."""


@dataclass(frozen=True, eq=False, repr=False)
class Readings:
    """The spectra of some voxels, interpolated at offsets from their own water line.

    Attributes
    ----------
    voxels : (x, y, z) those that were read.
    values : (offset, voxel) Z, NaN where B0 moves an offset out of those that were sampled.
    """

    z: ZSpectra
    offsets_ppm: np.ndarray
    voxels: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, z: ZSpectra, offsets_ppm: Sequence[float], mask: ArrayLike | None = None) -> "Readings":
        """Read `z` in `mask` (x, y, z). Raises `UnsupportedError` if the protocol does not sample the offsets."""
        require_spectra(z, "A contrast")
        require_sampled(z.offsets_ppm, offsets_ppm)
        voxels = z.usable(mask)
        values = np.array([z_at(z, offset, voxels) for offset in offsets_ppm], np.float32)
        if np.isnan(values).any(0).all():
            raise UnsupportedError(f"B0 moves {signed(offsets_ppm)} out of the sampled offsets in every voxel.")
        return cls(z, np.array(offsets_ppm, float), voxels, values)

    def image(self, rows: np.ndarray) -> np.ndarray:
        """(x, y, z) from a value for each voxel."""
        return from_casorati(rows.astype(np.float32), self.voxels)

    def error(self, *slopes: float | np.ndarray) -> np.ndarray:
        """The standard error (x, y, z) of a function of the `values`, for independent noise in each frame.

        It is NaN where the noise cannot be told.

        Parameters
        ----------
        slopes : the function's derivative by Z at each offset. They are numbers, or else one for each voxel, and the
            offsets then lie too far apart to share a frame.
        """
        noise = frame_noise(self.z, self.voxels)
        if noise is None:
            return np.full(self.voxels.shape, np.nan, np.float32)
        by_offset = dict(zip(self.offsets_ppm.tolist(), slopes, strict=True))
        if all(np.ndim(slope) == 0 for slope in slopes):
            gain = noise_gain(self.z, {offset: float(slope) for offset, slope in by_offset.items()}, self.voxels)
        else:
            parts = [noise_gain(self.z, {offset: 1}, self.voxels) * slope for offset, slope in by_offset.items()]
            gain = np.linalg.norm(parts, axis=0)
        return self.image(np.where(np.isnan(self.values).any(0), np.nan, gain * noise[self.voxels]))


def are_sampled(measured_ppm: np.ndarray, wanted_ppm: Sequence[float]) -> bool:
    """Whether the measured offsets tell Z at all the wanted ones."""
    return bool(is_sampled(measured_ppm, np.array(wanted_ppm, float)).all())


def require_sampled(measured_ppm: np.ndarray, wanted_ppm: Sequence[float]) -> None:
    """Raise `UnsupportedError` unless they `are_sampled`."""
    if missing := [offset for offset in wanted_ppm if not are_sampled(measured_ppm, [offset])]:
        raise UnsupportedError(f"The offsets do not sample {signed(missing)}.")


def signed(offsets_ppm: Sequence[float]) -> str:
    """Offsets as "-3.5 and +3.5 ppm"."""
    return f"{listed(f'{offset:+g}' for offset in offsets_ppm)} ppm"


def spectra_at(z: ZSpectra, offsets_ppm: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """(voxel, offset) Z at many offsets from water, with any pending B0 shift applied. NaN beyond the sampled range."""
    return map_rows(partial(rows_at, z.offsets_ppm, offsets_ppm), voxels, z.data, shift_map(z))


def rows_at(measured_ppm: np.ndarray, offsets_ppm: np.ndarray, spectra: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """`spectra_at` for `spectra` (voxel, measured offset) with their B0 `shifts` (voxel,) in ppm."""
    rows = sample_rows(measured_ppm, spectra, offsets_ppm, shifts)
    positions = shifts[:, None] + offsets_ppm.astype(np.float32)
    low, high = measured_ppm.min(), measured_ppm.max()
    below, above = (max(_REACH_PPM, _REACH_SHARE * abs(end)) for end in (low, high))
    rows[(positions < low - below) | (positions > high + above)] = np.nan
    return rows


def offset_name(offset_ppm: float) -> str:
    """What stands for a pool in the name of a map that is read at an offset, whatever resonates there."""
    return f"{offset_ppm:g}ppm"
