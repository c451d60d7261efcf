"""MTRasym at every offset that was sampled on both sides of water."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from cestkit.analyses.base import Analysis, Findings
from cestkit.analyses.protocols import has_b0, require_b0
from cestkit.data.errors import UnsupportedError

if TYPE_CHECKING:
    from cestkit.analyses.spectra import Spectra

_FEWEST_OFFSETS = 3
_FARTHEST_UNASKED_PPM = 10.0
"""Beyond it, only MT and paramagnetic agents are asymmetric."""


@dataclass(frozen=True)
class AsymmetrySpectrum(Analysis):
    name = "asymmetry_spectrum"
    title = "MTRasym spectrum"
    quantities = ()
    by_default = True
    caption = (
        "Exchanging protons show as bumps, and NOE and MT pull the curve below 0. A swing within 1 ppm of water "
        "is more often an error of B0 than hydroxyl protons."
    )

    offsets_ppm: tuple[float, ...]

    @classmethod
    def suits(cls, spectra: Spectra, options: Any) -> bool:
        return len(_mirrored(spectra, options)) >= _FEWEST_OFFSETS and has_b0(spectra.z, options)

    @classmethod
    def plan(cls, spectra: Spectra, options: Any) -> Self:
        offsets = _mirrored(spectra, options)
        if len(offsets) < _FEWEST_OFFSETS:
            raise UnsupportedError(f"Fewer than {_FEWEST_OFFSETS} offsets are sampled on both sides of water.")
        require_b0(spectra.z, options)
        return cls(offsets)

    def run(self, spectra: Spectra) -> Findings:
        import numpy as np

        from cestkit.contrasts.sampling import spectra_at
        from cestkit.data.casorati import from_casorati
        from cestkit.data.profile import Axis, Profile

        offsets, voxels = np.array(self.offsets_ppm), spectra.z.usable(spectra.mask)
        values = from_casorati(spectra_at(spectra.z, -offsets, voxels) - spectra_at(spectra.z, offsets, voxels), voxels)
        return Findings(
            maps=[],
            profiles=[Profile("mtr_asym_spectrum", "MTRasym", "fraction", Axis.of_offsets(offsets), values)],
            methods=f"MTRasym spectra were calculated from {offsets[0]:.2g} to {offsets[-1]:.3g} ppm.",
        )


def _mirrored(spectra: Spectra, options: Any) -> tuple[float, ...]:
    """The positive offsets whose mirror images are sampled too."""
    import numpy as np

    from cestkit.data.coverage import is_sampled

    measured = np.unique(spectra.z.offsets_ppm)
    positive = measured[(measured > 0) & is_sampled(measured, -measured)]
    if not options.analysis:
        positive = positive[positive <= _FARTHEST_UNASKED_PPM]
    return tuple(positive.tolist())
