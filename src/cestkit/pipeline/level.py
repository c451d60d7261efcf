"""One level of saturation: its spectra, and what the analyses made of them."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from cestkit.analyses.spectra import Spectra
from cestkit.contrasts.fat import Fat
from cestkit.data.brief import Brief
from cestkit.data.errors import UnsupportedError
from cestkit.data.maps import Map, MapsByName, arrays_by_name
from cestkit.data.quantities import B0, FAT_FRACTION
from cestkit.data.series import ZSpectra
from cestkit.denoising.denoise import Denoised
from cestkit.fitting.water_line import fit_water_line
from cestkit.pipeline.monte_carlo import COPIES, MonteCarlo, Versions
from cestkit.pipeline.outcome import Outcome
from cestkit.pipeline.steps.b0_field import B0Field
from cestkit.pipeline.steps.fields import Fields

FAULTY = (
    "The saturation seems to be missing, or the offsets to be in the wrong order. To analyze the scan anyway, "
    "give `b0_correction=False`."
)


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


@dataclass(frozen=True, eq=False, repr=False)
class Level:
    """The spectra and maps of one level or repeat.

    Attributes
    ----------
    name : its folder, such as "b1-0.6uT". The level that stands for the whole run has none.
    measured : before denoising, with the B0 shift pending.
    z : denoised and B0-corrected, offsets ascending, NaN outside the mask.
    outcomes : each analysis that ran, by its name.
    before : the spectra of an earlier scan, as `measured` has those of this one.
    fields : the maps that the analyses were given, and are given again for other spectra of this level.
    withheld : the maps that were not made, with the reasons.
    fat : None if the spectra show none.
    """

    name: str
    measured: ZSpectra
    z: ZSpectra
    outcomes: Mapping[str, Outcome]
    before: ZSpectra | None = None
    fields: Fields = field(default_factory=Fields)
    withheld: Mapping[str, str] = field(default_factory=dict)
    fat: Fat | None = None

    def __repr__(self) -> str:
        return f"<Level {self.name!r}: {len(self.z.offsets_ppm)} offsets; {', '.join(self.outcomes) or 'no analysis'}>"

    @cached_property
    def typed_maps(self) -> dict[str, Map]:
        """B0, fat and the maps of the analyses, by name."""
        maps = [] if self.measured.b0_ppm is None else [Map(B0, self.measured.b0_ppm)]
        maps += [] if self.fat is None else [Map(FAT_FRACTION, self.fat.fraction)]
        maps += [one for outcome in self.outcomes.values() for one in outcome.maps]
        return {one.name: one for one in maps}

    @property
    def maps(self) -> dict[str, np.ndarray]:
        """The (x, y, z) values of `typed_maps`, and their errors as NAME_se."""
        return MapsByName(arrays_by_name(self.typed_maps.values()), self.withheld)

    def maps_from(self, spectra: Spectra) -> dict[str, Map]:
        """The maps that the same analyses give for other spectra of this level, such as its regions' means."""
        maps: dict[str, Map] = {}
        for outcome in self.outcomes.values():
            with suppress(UnsupportedError):  # B0 may move an offset out of reach in all of a few voxels
                maps |= {one.name: one for one in outcome.repeated_on(spectra).maps}
        return maps
