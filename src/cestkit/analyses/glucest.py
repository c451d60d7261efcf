"""GluCEST, the glutamate-weighted asymmetry at 3 ppm."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from cestkit.analyses.base import Findings
from cestkit.analyses.protocols import ProtocolAnalysis, PublishedProtocol
from cestkit.data.maps import Map, Quantity
from cestkit.data.references import cite

if TYPE_CHECKING:
    from cestkit.analyses.spectra import Spectra

GLUCEST = Quantity("glucest", "GluCEST", "fraction", place="analysis", rank=7, colors="inferno", least_span=0.02)

_LEAST_Z = 0.02
"""A smaller reference is mostly noise, and no divisor."""
_PROTOCOL = PublishedProtocol("3 to 6 µT for up to 2 s at 7 T or more", (-3.0, 3.0), (280, 2000), (2.5, 7), (0.2, 2.1))
_CAI = cite(
    "Cai K, Haris M, Singh A, et al. Magnetic resonance imaging of glutamate. Nat Med 2012;18:302-306. "
    "doi 10.1038/nm.2615."
)


@dataclass(frozen=True)
class Glucest(ProtocolAnalysis):
    name = "glucest"
    title = "GluCEST"
    quantities = (GLUCEST,)
    protocol = _PROTOCOL
    by_default = True
    caption = (
        "Gray matter should be brighter than white. GluCEST rises steeply with B1, so a smooth pattern across the "
        "head is the transmit field's unless it was corrected. Other amines and proteins contribute too."
    )

    @classmethod
    def suits(cls, spectra: Spectra, options: Any) -> bool:
        """The short saturation is what tells this protocol from others of high power, so it must be known."""
        return spectra.z.saturation_s is not None and super().suits(spectra, options)

    def run(self, spectra: Spectra) -> Findings:
        import numpy as np

        from cestkit.contrasts.readings import Readings

        readings = Readings.of(spectra.z, _PROTOCOL.offsets_ppm, spectra.mask)
        reference, label = readings.values
        reference = np.where(reference > _LEAST_Z, reference, np.nan)
        error = readings.error(label / reference**2, -1 / reference)
        return Findings(
            maps=[Map(GLUCEST, readings.image(1 - label / reference), error=error)],
            notes=[*_PROTOCOL.unknowns(spectra.z), *readings.notes],
            verdicts=_PROTOCOL.verdicts(spectra.z, "GluCEST protocol"),
            methods=f"GluCEST was (Z(-3 ppm) - Z(+3 ppm)) / Z(-3 ppm) {_CAI}.",
        )
