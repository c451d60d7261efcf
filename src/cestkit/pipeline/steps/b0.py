"""Each voxel's B0 shift, from a map or from the scan's own water line."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cestkit.corrections.b0 import with_b0
from cestkit.data.account import Account, Verdict
from cestkit.data.brief import Brief
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra
from cestkit.fitting.support import water_dip_problem
from cestkit.fitting.water_line import fit_water_line

_RANGE_LIMITS_PPM = (0.6, 1.2)
_DISAGREEMENT_LIMITS_PPM = (0.06, 0.15)


@dataclass(frozen=True, eq=False, repr=False)
class WaterLine(Brief):
    """What a scan's own water dip shows.

    Attributes
    ----------
    b0_ppm : (x, y, z) where the dip is, or else None, and `problem` says why.
    is_missing : whether the offsets sample a dip that the spectra lack. They are then most likely mislabeled.
    """

    b0_ppm: np.ndarray | None = None
    problem: str = ""
    is_missing: bool = False


def water_line(z: ZSpectra, mask: np.ndarray) -> WaterLine:
    if z.nucleus != "1H":
        return WaterLine(problem=f"A {z.nucleus} scan has no water line to take B0 from.")
    if problem := water_dip_problem(z.offsets_ppm):
        return WaterLine(problem=problem)
    try:
        return WaterLine(fit_water_line(z, mask=mask))
    except UnsupportedError as error:
        return WaterLine(problem=str(error), is_missing=True)


def shifted(z: ZSpectra, own: WaterLine, given_ppm: np.ndarray | None) -> tuple[ZSpectra, Account]:
    """`z` with its shift pending. The scan's own water line checks a given map, and fills its gaps."""
    facts: dict[str, Any]
    verdicts = []
    if given_ppm is None:
        if own.b0_ppm is None:
            raise UnsupportedError(own.problem)
        b0, facts, notes = own.b0_ppm, {"source": "water line"}, ["B0 is from the water line."]
        source = "a Lorentzian fit to its water line"
    else:
        b0, facts, notes = given_ppm, {"source": "map"}, ["B0 is from the given map or calibration scan."]
        source = "a field map"
        if own.is_missing:
            notes.append(own.problem)
        if own.b0_ppm is not None:
            b0 = np.where(np.isnan(given_ppm), own.b0_ppm, given_ppm)
            if gaps := int((np.isnan(given_ppm) & np.isfinite(b0)).sum()):
                notes.append(f"In {gaps} voxel(s) that the map does not cover, B0 is from the water line.")
            if np.isfinite(given_ppm + own.b0_ppm).any():
                comparison, verdict = _compared(given_ppm, own.b0_ppm)
                facts |= comparison
                verdicts.append(verdict)
    if np.isfinite(b0).any():
        verdicts.insert(0, _range_verdict(b0))
    methods = f"Each voxel's offsets were shifted by ΔB0 from {source}."
    return with_b0(z, b0), Account(notes=notes, facts=facts, verdicts=verdicts, methods=methods)


def _range_verdict(b0_ppm: np.ndarray) -> Verdict:
    low, high = np.percentile(b0_ppm[np.isfinite(b0_ppm)], [5, 95]).tolist()
    advice = "Large shifts move the peaks to coarsely sampled offsets. Shim again, and distrust those areas."
    figure = f"{low:+.2f} to {high:+.2f} ppm in 90% of voxels"
    return Verdict.of("B0 range", max(-low, high), _RANGE_LIMITS_PPM, figure, advice)


def _compared(given_ppm: np.ndarray, own_ppm: np.ndarray) -> tuple[dict[str, Any], Verdict]:
    both = np.isfinite(given_ppm + own_ppm)
    distance = float(np.median(abs(own_ppm - given_ppm)[both]))
    is_flipped = bool(np.median(abs(own_ppm + given_ppm)[both]) < distance / 2)
    advice = "The field may have drifted, or the map's unit may be wrong. Compare with a run without the map."
    if is_flipped:
        advice = "The map fits far better with the opposite sign: it must be positive where the dip is."
    figure = f"a median {distance:.3f} ppm from the scan's own water line"
    facts = {"from_water_line_ppm": distance, "sign_seems_flipped": is_flipped}
    return facts, Verdict.of("B0 map", distance, _DISAGREEMENT_LIMITS_PPM, figure, advice)
