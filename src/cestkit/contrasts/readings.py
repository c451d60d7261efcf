"""Z at a few offsets from water, with the error of whatever is computed from those values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cestkit.contrasts.sampling import is_sampled, z_at
from cestkit.data.account import listed
from cestkit.data.casorati import from_casorati, to_casorati
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra, require_spectra
from cestkit.numerics.interpolate import merge_repeats, sample_rows

_SHIFT_STEP_PPM = 0.01
"""Voxels whose B0 shifts round to the same step share the weights from which their errors follow."""
_MEDIAN_DEVIATION = 0.6745
"""The median of |x| for a standard normal x."""
_STENCIL = 5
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

    def error(self, *slopes: ArrayLike) -> np.ndarray:
        """The standard error (x, y, z) of a function of the `values`, for independent noise in each frame.

        Parameters
        ----------
        slopes : the function's derivative by Z at each offset, as a number or one for each voxel.
        """
        gradient = np.array([np.broadcast_to(slope, self.values.shape[1]) for slope in slopes], np.float32)
        variance = np.einsum("av,vab,bv->v", gradient, self._covariance(), gradient)
        error = np.sqrt(np.maximum(variance, 0)) * frame_noise(self.z, self.voxels)
        return self.image(np.where(np.isnan(self.values).any(0), np.nan, error))

    def _covariance(self) -> np.ndarray:
        """(voxel, offset, offset) for a noise of 1. Interpolation averages frames, and near offsets share some."""
        steps, step_of_voxel = np.zeros(1), np.zeros(self.values.shape[1], int)
        if self.z.b0_ppm is not None:
            shifts = np.nan_to_num(to_casorati(self.z.b0_ppm, self.voxels))
            steps, step_of_voxel = np.unique(np.round(shifts / _SHIFT_STEP_PPM), return_inverse=True)
        positions = np.add.outer(steps * _SHIFT_STEP_PPM, self.offsets_ppm)
        impulses = np.eye(len(self.z.offsets_ppm), dtype=np.float32)
        weights = sample_rows(self.z.offsets_ppm, impulses, positions.ravel()).reshape(-1, *positions.shape)
        return np.einsum("fsa,fsb->sab", weights, weights)[step_of_voxel]


def frame_noise(z: ZSpectra, voxels: np.ndarray) -> np.ndarray:
    """(voxel,) the noise of one frame: `z.noise` if it is known, or else as judged by each spectrum's roughness.

    The roughness is what a cubic leaves of five neighboring offsets. Its median ignores the few places where the
    spectrum is sharp, and overstates the noise where all offsets lie far apart. With fewer offsets it is NaN.
    """
    if z.noise is not None:
        return to_casorati(z.noise, voxels)
    offsets, rows = merge_repeats(z.offsets_ppm, to_casorati(z.data, voxels))
    if len(offsets) < _STENCIL:
        return np.full(len(rows), np.nan, np.float32)
    stencils = np.zeros((len(offsets), len(offsets) - _STENCIL + 1), np.float32)
    for first in range(stencils.shape[1]):
        near = offsets[first : first + _STENCIL]
        divided_difference = 1 / (np.subtract.outer(near, near) + np.eye(_STENCIL)).prod(1)
        stencils[first : first + _STENCIL, first] = divided_difference / np.linalg.norm(divided_difference)
    frames_in_a_mean = len(z.offsets_ppm) / len(offsets)
    return np.median(abs(rows @ stencils), 1) * np.float32(np.sqrt(frames_in_a_mean) / _MEDIAN_DEVIATION)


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
    shifts = np.zeros(voxels.sum(), np.float32) if z.b0_ppm is None else to_casorati(z.b0_ppm, voxels)
    rows = sample_rows(z.offsets_ppm, to_casorati(z.data, voxels), offsets_ppm, shifts)
    positions = shifts[:, None] + offsets_ppm.astype(np.float32)
    low, high = z.offsets_ppm.min(), z.offsets_ppm.max()
    below, above = (max(_REACH_PPM, _REACH_SHARE * abs(end)) for end in (low, high))
    rows[(positions < low - below) | (positions > high + above)] = np.nan
    return rows


def offset_name(offset_ppm: float) -> str:
    """What stands for a pool in the name of a map that is read at an offset, whatever resonates there."""
    return f"{offset_ppm:g}ppm"
