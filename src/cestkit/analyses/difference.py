"""The Lorentzian difference: water and MT fitted away from the pools, minus the data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field

from cestkit.analyses.base import Analysis, Findings
from cestkit.analyses.misfit import fit_verdicts
from cestkit.data.errors import UnsupportedError
from cestkit.data.maps import Map, Quantity
from cestkit.data.options import Numbers, Options
from cestkit.data.references import cite

if TYPE_CHECKING:
    from cestkit.analyses.spectra import Spectra
    from cestkit.data.series import ZSpectra

DIFFERENCE = Quantity("ld_{pool}", "Lorentzian difference at {pool}", "fraction", place="analysis", least_span=0.01)

_USUAL_PPM, _NEAR_PPM = (3.5, 2.0, -3.5), 0.3
"""Each gets a map if the scan has an offset this near to it."""
_WIDEST_WATER_PPM = 2.5
"""A wider water line hides the nearby pools, and overlaps MT so much that the two are no longer additive."""
_JONES = cite("Jones CK, et al. Magn Reson Med 2012;67(6):1579-1589.")


class DifferenceOptions(Options):
    """Lorentzian difference"""

    ld_ppm: Numbers = Field(
        (),
        description="The offsets in ppm at which the Lorentzian difference is mapped. By default 3.5, 2 and -3.5, "
        "if they were acquired.",
    )


@dataclass(frozen=True)
class Difference(Analysis):
    name = "difference"
    title = "Lorentzian difference"
    options = DifferenceOptions
    quantities = (DIFFERENCE,)
    by_default = True
    named_by = "ld_ppm"
    caption = (
        "Each map is named by its offset, because several pools contribute to it. The fitted water and MT lines "
        "absorb the broad base of their peaks. The difference spectrum should be near 0 at water and far from it."
    )

    offsets_ppm: tuple[float, ...]
    with_spectrum: bool

    @classmethod
    def suits(cls, spectra: Spectra, options: Any) -> bool:
        return bool(options.ld_ppm) or cls.offsets_allow(spectra.z, options)

    @classmethod
    def offsets_allow(cls, z: ZSpectra, options: Any) -> bool:
        from cestkit.fitting.lorentzian.background import background_problem

        return bool(_usual(z)) and not background_problem(z.offsets_ppm)

    @classmethod
    def map_names(cls, spectra: Spectra, options: Any) -> dict[str, str]:
        from cestkit.contrasts.readings import offset_name

        return {DIFFERENCE.name_for(offset_name(offset)): "" for offset in options.ld_ppm or _usual(spectra.z)}

    @classmethod
    def require_suited(cls, reference: Spectra, options: Any) -> None:
        from cestkit.fitting.lorentzian.background import fit_background

        if not (width := fit_background(reference.z, None).maps["water_width"].item()) <= _WIDEST_WATER_PPM:
            raise UnsupportedError(
                f"At this power the water line is about {width:.1f} ppm wide, and hides the CEST peaks. To make "
                "the maps anyway, give `analysis='difference'`."
            )

    @classmethod
    def plan(cls, spectra: Spectra, options: Any) -> Self:
        if not (offsets := options.ld_ppm or _usual(spectra.z)):
            raise UnsupportedError("No offset lies near 3.5, 2 or -3.5 ppm: give `ld_ppm`.")
        return cls(offsets, with_spectrum=cls.name in options.analysis)

    def run(self, spectra: Spectra) -> Findings:
        import numpy as np

        from cestkit.contrasts.readings import Readings, offset_name, signed
        from cestkit.data.profile import Axis, Profile
        from cestkit.fitting.lorentzian.background import fit_background

        fit = fit_background(spectra.z, spectra.mask)
        maps, profiles = [], []
        fitted, fitted_errors = fit.at(self.offsets_ppm), fit.errors_at(self.offsets_ppm)
        for index, offset in enumerate(self.offsets_ppm):
            readings = Readings.of(spectra.z, [offset], spectra.mask)
            values = fitted[..., index] - readings.image(readings.values[0])
            of_reading = readings.error(1)
            error = None if of_reading is None else np.hypot(fitted_errors[..., index], of_reading)
            maps.append(Map(DIFFERENCE, values, offset_name(offset), error))
        if self.with_spectrum:
            z = spectra.corrected
            whole = fit.at(z.offsets_ppm.tolist()) - z.data
            profiles.append(Profile("ld_spectrum", self.title, "fraction", Axis.of_offsets(z.offsets_ppm), whole))
        return Findings(
            maps=maps,
            fit=fit,
            profiles=profiles,
            verdicts=fit_verdicts(self.title, fit, spectra),
            methods=(
                f"Lorentzian lines of water and MT were fitted away from the pools, and the data were subtracted from "
                f"them at {signed(self.offsets_ppm)} {_JONES}."
            ),
        )


def _usual(z: ZSpectra) -> tuple[float, ...]:
    import numpy as np

    nearest = [np.min(abs(z.offsets_ppm - offset)) for offset in _USUAL_PPM]
    return tuple(offset for offset, distance in zip(_USUAL_PPM, nearest, strict=True) if distance <= _NEAR_PPM)
