"""Amide proton transfer-weighted images, as the consensus for brain tumors at 3 T defines them."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from cestkit.analyses.base import Findings
from cestkit.analyses.protocols import ProtocolAnalysis, PublishedProtocol
from cestkit.data.maps import Map, Quantity
from cestkit.data.references import cite

if TYPE_CHECKING:
    from cestkit.analyses.spectra import Spectra

_consensus_scale = partial(Quantity, unit="fraction", place="analysis", colors="rainbow", limits=(-0.05, 0.05))
APTW = _consensus_scale("aptw", "APTw", rank=5)
FLUID_SUPPRESSED = _consensus_scale("aptw_fluid_suppressed", "APTw, fluid-suppressed", rank=6)

_CONSENSUS = PublishedProtocol("2 µT for 0.8 to 2 s at 3 T", (-3.5, 3.5), (115, 135), (1.7, 2.3), (0.75, 2.2))
_ZHOU = cite(
    "Zhou J, Zaiss M, Knutsson L, et al. Review and consensus recommendations on clinical APT-weighted imaging "
    "approaches at 3T: application to brain tumors. Magn Reson Med 2022;88:546-574. doi 10.1002/mrm.29241."
)


@dataclass(frozen=True)
class Aptw(ProtocolAnalysis):
    name = "aptw"
    title = "APTw"
    quantities = (APTW, FLUID_SUPPRESSED)
    protocol = _CONSENSUS
    by_default = True
    caption = (
        "The color scale is that of the consensus recommendations, -5 to 5%. Normal brain is near 0 (green), and "
        "high-grade tumor above about 2%. Cysts and blood are bright too; fluid suppression dims what has little "
        "magnetization transfer."
    )

    def run(self, spectra: Spectra) -> Findings:
        from cestkit.contrasts.readings import Readings

        readings = Readings.of(spectra.z, _CONSENSUS.offsets_ppm, spectra.mask)
        reference, label = readings.values
        asymmetry = reference - label
        weight = 2 - reference - label  # about 1 in brain tissue, where Z is about a half
        suppressed_error = readings.error(weight - asymmetry, -weight - asymmetry)
        return Findings(
            maps=[
                Map(APTW, readings.image(asymmetry), error=readings.error(1, -1)),
                Map(FLUID_SUPPRESSED, readings.image(asymmetry * weight), error=suppressed_error),
            ],
            notes=[*_CONSENSUS.unknowns(spectra.z), *readings.notes],
            verdicts=_CONSENSUS.verdicts(spectra.z, "APTw protocol"),
            methods=(
                f"APTw was Z(-3.5 ppm) - Z(+3.5 ppm) {_ZHOU}, which was multiplied by 2 - Z(-3.5 ppm) - Z(+3.5 ppm) "
                "to suppress fluid."
            ),
        )
