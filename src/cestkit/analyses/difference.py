"""The Lorentzian difference: water and MT fitted away from the pools, minus the data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, cast

from pydantic import Field

from cestkit.analyses.base import Analysis, Findings
from cestkit.data.errors import UnsupportedError
from cestkit.data.maps import Map, Quantity
from cestkit.data.options import Numbers, Options
from cestkit.data.references import cite

if TYPE_CHECKING:
    from cestkit.analyses.spectra import Spectra
    from cestkit.fitting.background import BackgroundFit

DIFFERENCE = Quantity("ld_{pool}", "Lorentzian difference at {pool}", "fraction", place="analysis", least_span=0.01)

_USUAL_PPM, _NEAR_PPM = (3.5, 2.0, -3.5), 0.3
"""Each gets a map if the scan has an offset this near to it."""
_WIDEST_WATER_PPM = 2.5
"""A wider line has swallowed the pools near water, and overlaps MT so much that the two no longer add."""
_WORST_MEAN_RESIDUAL = 0.02
_JONES = cite("Jones CK, et al. Magn Reson Med 2012;67(6):1579-1589.")


class DifferenceOptions(Options):
    """Lorentzian difference"""

    ld_ppm: Numbers = Field((), description="The offsets of its maps. By default 3.5, 2 and -3.5, where sampled.")


@dataclass(frozen=True)
class Difference(Analysis):
    name = "difference"
    title = "Lorentzian difference"
    options = DifferenceOptions
    quantities = (DIFFERENCE,)
    by_default = True
    caption = (
        "Each map is named by its offset and claims no pool: several add to it, and the two lines take up their broad "
        "base. The difference spectrum should be near 0 at water and far from it."
    )
    remedy = "It needs weaker saturation."

    offsets_ppm: tuple[float, ...]
    with_spectrum: bool

    @classmethod
    def suits(cls, spectra: Spectra, options: Any) -> bool:
        from cestkit.fitting.background import background_problem

        if options.ld_ppm:
            return True
        if background_problem(spectra.z.offsets_ppm) or not (offsets := _usual(spectra)):
            return False
        plan = cls(offsets, with_spectrum=False)
        return not plan.doubts(plan.run(spectra.typical), 0)

    @classmethod
    def plan(cls, spectra: Spectra, options: Any) -> Self:
        if not (offsets := options.ld_ppm or _usual(spectra)):
            raise UnsupportedError("The offsets sample none of 3.5, 2 and -3.5 ppm: give `ld_ppm`.")
        return cls(offsets, with_spectrum=cls.name in options.analysis)

    def run(self, spectra: Spectra) -> Findings:
        import numpy as np

        from cestkit.contrasts.readings import Readings, offset_name, signed
        from cestkit.data.profile import Axis, Profile
        from cestkit.fitting.background import fit_background

        fit = fit_background(spectra.z, spectra.mask)
        maps, profiles = [], []
        fitted, fitted_errors = fit.at(self.offsets_ppm), fit.errors_at(self.offsets_ppm)
        for index, offset in enumerate(self.offsets_ppm):
            readings = Readings.of(spectra.z, [offset], spectra.mask)
            values = fitted[..., index] - readings.image(readings.values[0])
            error = np.hypot(fitted_errors[..., index], readings.error(1))
            maps.append(Map(DIFFERENCE, values, offset_name(offset), error))
        if self.with_spectrum:
            z = spectra.corrected
            whole = fit.at(z.offsets_ppm.tolist()) - z.data
            profiles.append(Profile("ld_spectrum", self.title, "fraction", Axis.of_offsets(z.offsets_ppm), whole))
        return Findings(
            maps=maps,
            fit=fit,
            profiles=profiles,
            methods=(
                f"Lorentzian lines of water and MT were fitted away from the pools, and the data were subtracted from "
                f"them at {signed(self.offsets_ppm)} {_JONES}."
            ),
        )

    def doubts(self, findings: Findings, index: int) -> dict[str, str]:
        fit = cast("BackgroundFit", findings.fit)
        residual, width = fit.residual.flat[index], fit.maps["water_width"].flat[index]
        if not residual < _WORST_MEAN_RESIDUAL:
            reason = f"water and MT miss the spectrum by over {_WORST_MEAN_RESIDUAL:g} in Z"
        elif width > _WIDEST_WATER_PPM:
            reason = f"the water line is {width:.1f} ppm wide, and covers the pools"
        else:
            return {}
        return {one.name: reason for one in findings.maps}


def _usual(spectra: Spectra) -> tuple[float, ...]:
    import numpy as np

    nearest = [np.min(abs(spectra.z.offsets_ppm - offset)) for offset in _USUAL_PPM]
    return tuple(offset for offset, distance in zip(_USUAL_PPM, nearest, strict=True) if distance <= _NEAR_PPM)
