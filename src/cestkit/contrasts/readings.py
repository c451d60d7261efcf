"""Z at a few offsets from water, with the error of whatever is computed from those values."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cestkit.contrasts.noise import frame_noise
from cestkit.contrasts.sampling import noise_gain, z_at
from cestkit.data.account import listed
from cestkit.data.casorati import from_casorati
from cestkit.data.coverage import is_sampled
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra, require_spectra
from cestkit.fitting.voxels import shifts_of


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
            raise UnsupportedError(_out_of_reach(offsets_ppm, "every voxel"))
        return cls(z, np.array(offsets_ppm, float), voxels, values)

    @property
    def notes(self) -> list[str]:
        """Why voxels that have a B0 have no value, if any."""
        lost = np.count_nonzero(np.isnan(self.values).any(0) & np.isfinite(shifts_of(self.z, self.voxels)))
        return [_out_of_reach(self.offsets_ppm.tolist(), f"{lost} voxel(s), which are left empty")] if lost else []

    def image(self, rows: np.ndarray) -> np.ndarray:
        """(x, y, z) from a value for each voxel."""
        return from_casorati(rows.astype(np.float32), self.voxels)

    def error(self, *slopes: float | np.ndarray) -> np.ndarray | None:
        """The standard error (x, y, z) of a function of the `values`, for independent noise in each frame.

        It is None if the noise cannot be told.

        Parameters
        ----------
        slopes : the function's derivative by Z at each offset. They are numbers, or else one for each voxel, and the
            offsets then lie too far apart to share a frame.
        """
        noise = frame_noise(self.z, self.voxels)
        if noise is None:
            return None
        by_offset = dict(zip(self.offsets_ppm.tolist(), slopes, strict=True))
        if all(np.ndim(slope) == 0 for slope in slopes):
            gain = noise_gain(self.z, {offset: float(slope) for offset, slope in by_offset.items()}, self.voxels)
        else:
            parts = [noise_gain(self.z, {offset: 1}, self.voxels) * slope for offset, slope in by_offset.items()]
            gain = np.linalg.norm(parts, axis=0)
        return self.image(np.where(np.isnan(self.values).any(0), np.nan, gain * noise[self.voxels]))


def _out_of_reach(offsets_ppm: Sequence[float], where: str) -> str:
    return (
        f"B0 moves {signed(offsets_ppm)} out of the sampled offsets in {where}. B0 correction needs neighboring "
        "offsets on both sides. To use the images uncorrected, give `b0_correction=False`."
    )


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


def offset_name(offset_ppm: float) -> str:
    """What stands for a pool in the name of a map that is read at an offset, whatever resonates there."""
    return f"{offset_ppm:g}ppm"
