"""MTRasym at one offset."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from pydantic import Field

from cestkit.analyses.base import Analysis, Findings
from cestkit.data.maps import Map, Quantity
from cestkit.data.options import Options

if TYPE_CHECKING:
    from cestkit.analyses.spectra import Spectra

MTR_ASYM = Quantity("mtr_asym", "MTRasym", "fraction", rank=30, colors="RdBu_r", scale="symmetric")


class AsymmetryOptions(Options):
    """MTRasym"""

    asym_ppm: float = Field(3.5, gt=0, description="The offset of the MTRasym map, in ppm.")


@dataclass(frozen=True)
class Asymmetry(Analysis):
    name = "asymmetry"
    title = "MTRasym"
    options = AsymmetryOptions
    quantities = (MTR_ASYM,)
    by_default = True

    offset_ppm: float

    @classmethod
    def plan(cls, spectra: Spectra, options: AsymmetryOptions) -> Self:
        return cls(options.asym_ppm)

    def run(self, spectra: Spectra) -> Findings:
        from cestkit.contrasts.asymmetry import both_sides

        readings = both_sides(spectra.z, self.offset_ppm, spectra.mask)
        reference, label = readings.values
        return Findings(
            maps=[Map(MTR_ASYM, readings.image(reference - label), error=readings.error(1, -1))],
            notes=readings.notes,
            methods=f"MTRasym was calculated at {self.offset_ppm:g} ppm.",
        )
