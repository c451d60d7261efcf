"""pH from the ratio of an agent's two peaks, through a calibration."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field

from cestkit.analyses.base import Analysis, Findings
from cestkit.analyses.protocols import require_b0
from cestkit.data.account import Verdict, listed
from cestkit.data.maps import Map, Quantity
from cestkit.data.options import Options
from cestkit.data.references import cite
from cestkit.io.options import File

if TYPE_CHECKING:
    import numpy as np

    from cestkit.analyses.spectra import Spectra
    from cestkit.contrasts.ph import PhAgent, PhCalibration, TwoPeaks
    from cestkit.data.series import ZSpectra

PH = Quantity("ph", "pH", "pH", b1_scaling="none", place="analysis", rank=1, colors="plasma", least_span=0.6)
RATIO = Quantity(
    "ph_ratio", "Ratio of the peaks", "ratio", b1_scaling="none", place="analysis", rank=2, colors="plasma"
)
PEAK = Quantity("ph_peak_{pool}", "Agent's peak at {pool}", "1 / Z", place="analysis", rank=2, scale="from zero")

_TOLERANCES = {"larmor_mhz": ("MHz", 0.02), "b1_ut": ("µT", 0.05), "saturation_s": ("s", 0.25)}
"""By what share a scan may differ from its calibration. The ratio depends steeply on B1, and little on the time."""
_MOST_B1_ERROR = 0.15
_LEAST_FAR_Z = 0.82
"""Below it there is MT, and so tissue, whose own amines and amides can pass for the agent's peaks."""
_SMALLEST_PATCH = 3
"""Among thousands of voxels, some show two peaks by chance. Those are alone."""
_NO_CALIBRATION = "pH needs `ph_calibration`, which cestkit calibrate makes from a table of known pH."
_LONGO = cite(
    "Longo DL, Dastrù W, Digilio G, et al. Iopamidol as a responsive MRI-chemical exchange saturation transfer "
    "contrast agent for pH mapping of kidneys: in vivo studies in mice at 7 T. Magn Reson Med 2011;65:202-211."
)


class PhOptions(Options):
    """pH"""

    ph_calibration: File = Field(None, description="The file ph_calibration.json from cestkit calibrate, for pH maps.")
    ph_agent: File = Field(None, description="Without one, a TOML file with the peaks of another agent than iopamidol.")


@dataclass(frozen=True, repr=False)
class Ph(Analysis):
    name = "ph"
    title = "ratiometric pH"
    options = PhOptions
    quantities = (PH, RATIO, PEAK)
    by_default = True
    named_by = "ph_calibration"
    caption = (
        "pH is shown only where both peaks stand above their errors and it lies in the calibrated range. So a region's "
        "mean is that of the voxels that took up the agent."
    )

    agent: PhAgent
    calibration: PhCalibration | None
    on_difference: bool
    why_no_ph: str

    @classmethod
    def check(cls, options: Any) -> None:
        if options.ph_calibration:
            from cestkit.contrasts.ph import load_ph_calibration

            load_ph_calibration(options.ph_calibration)

    @classmethod
    def suits(cls, spectra: Spectra, options: PhOptions) -> bool:
        return bool(options.ph_calibration or options.ph_agent)

    @classmethod
    def plan(cls, spectra: Spectra, options: Any) -> Self:
        from cestkit.contrasts.ph import load_ph_agent, load_ph_calibration

        require_b0(spectra.z, options)
        on_difference = spectra.before is not None
        if not options.ph_calibration:
            return cls(load_ph_agent(options.ph_agent or "iopamidol"), None, on_difference, _NO_CALIBRATION)
        calibration = load_ph_calibration(options.ph_calibration)
        mismatch = _mismatch(calibration, spectra.z)
        return cls(calibration.agent, None if mismatch else calibration, on_difference, mismatch)

    def run(self, spectra: Spectra) -> Findings:
        import numpy as np

        from cestkit.analyses.change import earlier_scan
        from cestkit.contrasts.ph import HEIGHTS, fit_two_peaks
        from cestkit.contrasts.readings import offset_name

        agent, calibration = self.agent, self.calibration
        peaks = fit_two_peaks(spectra.z, agent, spectra.mask, earlier_scan(spectra) if self.on_difference else None)
        share = np.where(self._can_be_trusted(spectra, peaks), peaks.share, np.nan)
        maps = [Map(RATIO, 1 / share - 1, error=peaks.share_error / np.square(share))]
        for name, peak in zip(HEIGHTS, agent.peaks, strict=True):
            maps.append(Map(PEAK, peaks.maps[name], offset_name(peak.center), peaks.errors[name]))
        facts = {"agent": agent.name, "on_difference": self.on_difference}
        fitted = "The rise of 1 / Z since the earlier scan" if self.on_difference else "1 / Z"
        centers = listed(f"{peak.center:g}" for peak in agent.peaks)
        methods = f"{fitted} was fitted with the lines of {agent.name} at {centers} ppm, and their ratio"
        if calibration is None:
            verdict = Verdict.fault("pH", "check", "only the peaks and their ratio are mapped", self.why_no_ph)
            return Findings(maps=maps, verdicts=[verdict], facts=facts, methods=f"{methods} was mapped {_LONGO}.")

        if spectra.b1_rel is not None:
            share = np.where(abs(spectra.b1_rel - 1) > _MOST_B1_ERROR, np.nan, share)
        ph, slope = calibration.ph(share)
        error = np.hypot(slope * peaks.share_error, calibration.left_out_rms).astype(np.float32)
        with_peaks, with_ph = int(peaks.stand_out.sum()), int(np.isfinite(ph).sum())
        counts = {"voxels": int(spectra.mask.sum()), "with both peaks": with_peaks, "with a pH": with_ph}
        return Findings(
            maps=[Map(PH, ph.astype(np.float32), error=error, systematic_error=calibration.left_out_rms), *maps],
            table=[{"calibration": calibration.conditions} | counts],
            notes=self._notes(calibration, spectra, with_peaks, with_ph),
            facts=facts,
            methods=(
                f"{methods} gave pH {_LONGO} through a calibration on {calibration.samples} samples "
                f"({calibration.conditions})."
            ),
        )

    def _can_be_trusted(self, spectra: Spectra, peaks: TwoPeaks) -> np.ndarray:
        """(x, y, z): where peaks that stand out are the agent's."""
        import numpy as np
        from scipy import ndimage

        trusted = peaks.stand_out
        if not self.on_difference:
            trusted = trusted & (peaks.far_z > _LEAST_FAR_Z)
        if not spectra.separate:
            with_neighbors = ndimage.convolve(trusted.astype(np.uint8), np.ones((3, 3, 3), np.uint8), mode="constant")
            trusted = trusted & (with_neighbors >= _SMALLEST_PATCH)
        return trusted

    def _notes(self, calibration: PhCalibration, spectra: Spectra, with_peaks: int, with_ph: int) -> list[str]:
        notes = [
            f"Of {spectra.mask.sum()} spectra, {with_peaks} show both peaks and {with_ph} get a pH. The "
            f"calibration is for {calibration.conditions}, and has a leave-one-out error of "
            f"{calibration.left_out_rms:.2f}."
        ]
        if spectra.b1_rel is not None:
            notes.append(f"There is no pH where B1 is over {_MOST_B1_ERROR:.0%} from its nominal value.")
        if not self.on_difference and not spectra.separate:
            notes.append(
                "Tissue has CEST peaks of its own, so its pH needs a scan from before the injection: give `before`."
            )
        return notes


def _mismatch(calibration: PhCalibration, z: ZSpectra) -> str:
    """Why the calibration does not hold for this scan, if so."""
    for name, (unit, tolerance) in _TOLERANCES.items():
        made, own = getattr(calibration, name), getattr(z, name)
        if own is None and name != "saturation_s":
            return f"The calibration holds only at {made:.3g} {unit}, so give the scan's `{name}`."
        if own is not None and made is not None and abs(own - made) > tolerance * made:
            return (
                f"The calibration cannot be used: it was made at {made:.3g} {unit} and the scan at {own:.3g} "
                f"{unit}, which changes the ratio of the peaks. Calibrate with the scan's protocol."
            )
    return ""
