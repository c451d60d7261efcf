"""pH from the ratio of an agent's two peaks, through a calibration."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field

from cestkit.analyses.base import Analysis, Findings
from cestkit.analyses.protocols import require_b0
from cestkit.data.account import listed
from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.maps import Map, Quantity
from cestkit.data.options import Options
from cestkit.data.references import cite
from cestkit.io.options import File

if TYPE_CHECKING:
    import numpy as np

    from cestkit.analyses.spectra import Spectra
    from cestkit.contrasts.ph import PhCalibration, TwoPeaks
    from cestkit.data.series import ZSpectra

PH = Quantity("ph", "pH", "pH", b1_scaling="none", place="analysis", rank=1, colors="plasma", least_span=0.6)
PEAK = Quantity("ph_peak_{pool}", "Agent's peak at {pool}", "1 / Z", place="analysis", rank=2, scale="from zero")

_TOLERANCES = {"larmor_mhz": ("MHz", 0.02), "b1_ut": ("µT", 0.05), "saturation_s": ("s", 0.25)}
"""By what share a scan may differ from its calibration. The ratio depends steeply on B1, and little on the time."""
_MOST_B1_ERROR = 0.15
_LEAST_FAR_Z = 0.82
"""Below it there is MT, and so tissue, whose own amines and amides can pass for the agent's peaks."""
_SMALLEST_PATCH = 3
"""Among thousands of voxels, some show two peaks by chance. Those are alone."""
_LONGO = cite(
    "Longo DL, Dastrù W, Digilio G, et al. Iopamidol as a responsive MRI-chemical exchange saturation transfer "
    "contrast agent for pH mapping of kidneys: in vivo studies in mice at 7 T. Magn Reson Med 2011;65:202-211."
)


class PhOptions(Options):
    """pH"""

    ph_calibration: File = Field(None, description="The ph_calibration.json that cestkit calibrate wrote.")


@dataclass(frozen=True, repr=False)
class Ph(Analysis):
    name = "ph"
    title = "ratiometric pH"
    options = PhOptions
    quantities = (PH, PEAK)
    by_default = True
    named_by = "ph_calibration"
    caption = (
        "pH is shown only where both peaks stand above their errors and it lies in the calibrated range. So a region's "
        "mean is that of the voxels that took up the agent."
    )

    calibration: PhCalibration
    on_difference: bool

    @classmethod
    def check(cls, options: Any) -> None:
        if options.ph_calibration:
            from cestkit.contrasts.ph import load_ph_calibration

            load_ph_calibration(options.ph_calibration)
        elif cls.name in options.analysis:
            raise CestError("pH needs `ph_calibration`, which cestkit calibrate makes from a table of known pH.")

    @classmethod
    def suits(cls, spectra: Spectra, options: PhOptions) -> bool:
        return bool(options.ph_calibration)

    @classmethod
    def plan(cls, spectra: Spectra, options: Any) -> Self:
        from cestkit.contrasts.ph import load_ph_calibration

        calibration = load_ph_calibration(options.ph_calibration)
        _require_same_conditions(calibration, spectra.z)
        require_b0(spectra.z, options)
        return cls(calibration, on_difference=spectra.before is not None)

    def run(self, spectra: Spectra) -> Findings:
        import numpy as np

        from cestkit.analyses.change import earlier_scan
        from cestkit.contrasts.ph import HEIGHTS, fit_two_peaks
        from cestkit.contrasts.readings import offset_name

        agent = self.calibration.agent
        peaks = fit_two_peaks(spectra.z, agent, spectra.mask, earlier_scan(spectra) if self.on_difference else None)
        ph, slope = self.calibration.ph(peaks.share)
        ph = np.where(self._can_be_trusted(spectra, peaks), ph, np.nan)
        error = np.where(np.isnan(ph), np.nan, abs(slope) * peaks.share_error)
        maps = [Map(PH, ph.astype(np.float32), error=error.astype(np.float32))]
        for name, peak in zip(HEIGHTS, agent.peaks, strict=True):
            maps.append(Map(PEAK, peaks.maps[name], offset_name(peak.center), peaks.errors[name]))
        with_peaks, with_ph = int(peaks.stand_out.sum()), int(np.isfinite(ph).sum())
        counts = {"voxels": int(spectra.mask.sum()), "with both peaks": with_peaks, "with a pH": with_ph}
        centers = listed(f"{peak.center:g}" for peak in agent.peaks)
        fitted = "The rise of 1 / Z since the earlier scan" if self.on_difference else "1 / Z"
        return Findings(
            maps=maps,
            table=[{"calibration": self.calibration.conditions} | counts],
            notes=self._notes(spectra, with_peaks, with_ph),
            facts={"agent": agent.name, "on_difference": self.on_difference},
            methods=(
                f"{fitted} was fitted with the lines of {agent.name} at {centers} ppm, and their ratio gave pH "
                f"{_LONGO} through a calibration on {self.calibration.samples} samples ({self.calibration.conditions})."
            ),
        )

    def _can_be_trusted(self, spectra: Spectra, peaks: TwoPeaks) -> np.ndarray:
        """(x, y, z): where peaks that stand out are the agent's, saturated as in the calibration."""
        import numpy as np
        from scipy import ndimage

        trusted = peaks.stand_out
        if not self.on_difference:
            trusted = trusted & (peaks.far_z > _LEAST_FAR_Z)
        if not spectra.separate:
            with_neighbors = ndimage.convolve(trusted.astype(np.uint8), np.ones((3, 3, 3), np.uint8), mode="constant")
            trusted = trusted & (with_neighbors >= _SMALLEST_PATCH)
        if spectra.b1_rel is not None:
            trusted = trusted & ~(abs(spectra.b1_rel - 1) > _MOST_B1_ERROR)
        return trusted

    def _notes(self, spectra: Spectra, with_peaks: int, with_ph: int) -> list[str]:
        calibration = self.calibration
        notes = [
            f"Of {spectra.mask.sum()} spectra, {with_peaks} show both peaks and {with_ph} get a pH. The calibration is "
            f"for {calibration.conditions}, and missed samples left out of it by {calibration.left_out_rms:.2f}."
        ]
        if spectra.b1_rel is not None:
            notes.append(f"There is no pH where B1 is over {_MOST_B1_ERROR:.0%} from its nominal value.")
        if not self.on_difference and not spectra.separate:
            notes.append("Tissue has peaks of its own, so it gets a pH only with `before`.")
        return notes


def _require_same_conditions(calibration: PhCalibration, z: ZSpectra) -> None:
    for name, (unit, tolerance) in _TOLERANCES.items():
        made, own = getattr(calibration, name), getattr(z, name)
        if own is None and name != "saturation_s":
            raise UnsupportedError(f"The calibration holds only at {made:.3g} {unit}, so give the scan's `{name}`.")
        if own is not None and made is not None and abs(own - made) > tolerance * made:
            raise UnsupportedError(
                f"The calibration is refused: it was made at {made:.3g} {unit} and the scan at {own:.3g} {unit}, "
                "which changes the ratio of the peaks. Calibrate with the scan's protocol."
            )
