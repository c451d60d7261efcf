"""One level's spectra before they are analyzed."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from cestkit.analyses.spectra import Spectra
from cestkit.data.brief import Brief
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra
from cestkit.denoising.denoise import Denoised
from cestkit.fitting.water_line import fit_water_line
from cestkit.pipeline.monte_carlo import COPIES, MonteCarlo, Versions
from cestkit.pipeline.steps.b0_field import B0Field
from cestkit.pipeline.steps.fields import Fields

FAULTY = "The saturation or the order of the offsets is in doubt; `b0_correction=False` goes on regardless."


@dataclass(frozen=True, eq=False, repr=False)
class LevelSpectra(Brief):
    """The spectra that share one saturation.

    Attributes
    ----------
    measured, z : before and after denoising, with the `field` pending.
    copies, monte_carlo : noisy copies of some voxels of `z`, and what made them. The rows of a table have none.
    refusal : why it gets no contrasts, if it is broken: it lacks the saturation, the dip or the B0 that it should have.
    before, later : the spectra of an earlier scan to compare with, or of the later one if these are the earlier.
    times : (frame,) when each was measured, as a share of the examination.
    field : its B0, unless it has none or that is not corrected.
    rejects_map : whether it contradicts the given B0 map.
    denoising : what was done to these spectra, if it was they that were denoised and not the images.
    """

    name: str
    measured: ZSpectra
    z: ZSpectra
    copies: ZSpectra | None = None
    monte_carlo: MonteCarlo | None = None
    refusal: str = ""
    before: "LevelSpectra | None" = None
    later: "LevelSpectra | None" = None
    times: np.ndarray | float = 0.0
    field: B0Field | None = None
    rejects_map: bool = False
    denoising: Denoised | None = None

    @classmethod
    def of(cls, name: str, spectra: Versions[ZSpectra], monte_carlo: MonteCarlo) -> "LevelSpectra":
        return cls(name, spectra.measured, spectra.denoised, spectra.copies, monte_carlo)

    def each(self, correct: Callable[[ZSpectra], ZSpectra]) -> "LevelSpectra":
        """With a correction applied to the measured spectra, the denoised ones and the copies alike."""
        measured = correct(self.measured)
        z = measured if self.z is self.measured else correct(self.z)
        return replace(self, measured=measured, z=z, copies=self.copies and correct(self.copies))

    def in_field(self, field: B0Field | None) -> "LevelSpectra":
        """With this field pending, or with none. The copies' B0 moves with their noise if it is from the water line."""
        if field is None:
            return self.each(lambda z: z.with_shift(None))
        drift_ppm, copies = field.drift_at(self.times), self.copies
        if copies is not None and self.monte_carlo is not None:
            b0_ppm = self.monte_carlo.at_voxels(field.b0_ppm)
            copies = copies.with_shift(b0_ppm if field.is_mapped else b0_ppm + _by_noise(copies), drift_ppm)
        measured, z = (spectra.with_shift(field.b0_ppm, drift_ppm) for spectra in (self.measured, self.z))
        return replace(self, measured=measured, z=z, copies=copies, field=field)

    def spectra(self, mask: np.ndarray, fields: Fields) -> Spectra:
        """What an analysis is given."""
        return fields.beside(self.z, mask, self.before.z if self.before else None)

    def noisy_spectra(self, fields: Fields) -> Spectra | None:
        """The same for the copies."""
        if self.copies is None or self.monte_carlo is None:
            return None
        at_voxels, known = fields.each(self.monte_carlo.at_voxels), np.isfinite(self.copies.data).all(-1)
        return at_voxels.beside(self.copies, known, self.before.copies if self.before else None)


def _by_noise(copies: ZSpectra) -> np.ndarray | float:
    """By how much each copy's water line lies above that of the copy without noise."""
    with suppress(UnsupportedError):
        found = fit_water_line(copies).reshape(-1, COPIES)
        return (found - found[:, :1]).reshape(copies.grid)
    return 0.0
