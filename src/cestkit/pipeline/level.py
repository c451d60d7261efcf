"""The spectra of one level of saturation, and what the analyses made of them."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cestkit.analyses.spectra import Spectra
from cestkit.contrasts.fat import Fat
from cestkit.data.errors import UnsupportedError
from cestkit.data.maps import Map, MapsByName, arrays_by_name
from cestkit.data.quantities import B0, FAT_FRACTION
from cestkit.data.series import ZSpectra
from cestkit.pipeline.outcome import Outcome
from cestkit.pipeline.steps.fields import Fields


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
