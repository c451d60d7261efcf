"""Each voxel's B0 shift, from a map or from the scan's own water line."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cestkit.contrasts.sampling import is_sampled, z_at
from cestkit.corrections.b0 import with_b0
from cestkit.data.account import Account, Verdict
from cestkit.data.brief import Brief
from cestkit.data.errors import UnsupportedError
from cestkit.data.series import ZSpectra
from cestkit.fitting.support import water_dip_problem
from cestkit.fitting.water_line import water_dip

_RANGE_LIMITS_PPM = (0.6, 1.2)
_DISAGREEMENT_LIMITS_PPM = (0.06, 0.15)
_LINE_ERROR_LIMITS_PPM = (0.025, 0.1)
_ERRORS_ALLOWED = 3
"""A jagged dip errs by more than its standard error, which takes the misfit for noise."""
_LEAST_TELLING_PPM = 0.03
"""The sign of a map that varies less neither shows nor matters."""
_SIGN_LIMITS = (1.1, 1.5)
_SIGN_ADVICE = (
    "It must be positive where the dip lies at a positive offset: negate it, or check the calibration's offsets."
)
_VOXELS_FOR_SIGN = 5000


@dataclass(frozen=True, eq=False, repr=False)
class WaterLine(Brief):
    """What a scan's own water dip shows.

    Attributes
    ----------
    b0_ppm : (x, y, z) where the dip is, or else None, and `problem` says why.
    error_ppm : its typical standard error, by how well the dips are fitted.
    is_missing : whether the offsets sample a dip that the spectra lack. They are then most likely mislabeled.
    """

    b0_ppm: np.ndarray | None = None
    problem: str = ""
    is_missing: bool = False
    error_ppm: float = 0.0

    @property
    def is_sure(self) -> bool:
        return self.b0_ppm is not None and self.error_ppm <= _LINE_ERROR_LIMITS_PPM[0]


def water_line(z: ZSpectra, mask: np.ndarray) -> WaterLine:
    if z.nucleus != "1H":
        return WaterLine(problem=f"A {z.nucleus} scan has no water line to take B0 from.")
    if problem := water_dip_problem(z.offsets_ppm):
        return WaterLine(problem=problem)
    try:
        dip = water_dip(z, mask)
        return WaterLine(dip.b0_ppm, error_ppm=float(np.nanmedian(dip.error_ppm)))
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
        facts["error_ppm"] = own.error_ppm
        verdicts.append(_line_verdict(own))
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
                facts["from_water_line_ppm"] = float(np.nanmedian(abs(own.b0_ppm - given_ppm)))
        sign = _sign_verdict(z, given_ppm, own)
        facts["sign_seems_flipped"] = any(verdict.grade != "good" for verdict in sign)
        verdicts += sign
        if "from_water_line_ppm" in facts and not facts["sign_seems_flipped"]:
            verdicts.append(_map_verdict(facts["from_water_line_ppm"], own))
    if np.isfinite(b0).any():
        verdicts.insert(0, _range_verdict(b0))
    methods = f"Each voxel's offsets were shifted by ΔB0 from {source}."
    return with_b0(z, b0), Account(notes=notes, facts=facts, verdicts=verdicts, methods=methods)


def _range_verdict(b0_ppm: np.ndarray) -> Verdict:
    low, high = np.percentile(b0_ppm[np.isfinite(b0_ppm)], [5, 95]).tolist()
    advice = "Large shifts move the peaks to coarsely sampled offsets. Shim again, and distrust those areas."
    figure = f"{low:+.2f} to {high:+.2f} ppm in 90% of voxels"
    return Verdict.of("B0 range", max(-low, high), _RANGE_LIMITS_PPM, figure, advice)


def _line_verdict(own: WaterLine) -> Verdict:
    advice = (
        "The dip is jagged, from noise or from the sidebands of pulses in a fluid, so the B0 map has patterns that are "
        "not the field's. Give `wasabi`, `wassr` or `b0_map`."
    )
    figure = f"it places B0 to {own.error_ppm:.3f} ppm"
    return Verdict.of("Water line", own.error_ppm, _LINE_ERROR_LIMITS_PPM, figure, advice)


def _map_verdict(distance_ppm: float, own: WaterLine) -> Verdict:
    """The water line speaks against a map only by more than it may be wrong itself."""
    figure, unexplained = f"a median {distance_ppm:.3f} ppm from the scan's own water line", distance_ppm
    if not own.is_sure:
        figure += ", which is jagged and the less reliable of the two"
        unexplained = max(distance_ppm - _ERRORS_ALLOWED * own.error_ppm, 0)
    advice = "The map's unit may be wrong, or the scan was shimmed anew after it. Compare with a run without the map."
    return Verdict.of("B0 map", unexplained, _DISAGREEMENT_LIMITS_PPM, figure, advice)


def _sign_verdict(z: ZSpectra, given_ppm: np.ndarray, own: WaterLine) -> list[Verdict]:
    """With the right sign, a map takes the field's pattern out of the scan. With the wrong one, it doubles it."""
    known = np.isfinite(given_ppm) & z.sound
    if not known.any() or np.median(abs(given_ppm[known])) < _LEAST_TELLING_PPM:
        return []
    if own.b0_ppm is not None and np.isfinite(own.b0_ppm + given_ppm).any():
        kept, flipped = (float(np.nanmedian(abs(own.b0_ppm - sign * given_ppm))) for sign in (1, -1))
        witness = "the water line"
    else:
        sides = z.offsets_ppm[(z.offsets_ppm > 0) & is_sampled(z.offsets_ppm, -z.offsets_ppm)]
        if z.nucleus != "1H" or not len(sides) or _scatter(given_ppm[known]) < _LEAST_TELLING_PPM:
            return []
        known = some_voxels(known, _VOXELS_FOR_SIGN)
        offset_ppm = float(np.sort(sides)[(len(sides) - 1) // 2])
        shifted_z = [z.with_shift(sign * given_ppm) for sign in (1, -1)]
        kept, flipped = (_scatter(z_at(one, -offset_ppm, known) - z_at(one, offset_ppm, known)) for one in shifted_z)
        witness = f"an even asymmetry at {offset_ppm:g} ppm"
    if not np.isfinite(kept + flipped):
        return []
    ratio = kept / max(flipped, 1e-6)
    figure = f"the map is {ratio:.2g} times as far from {witness} as its negative"
    return [Verdict.of("B0 sign", ratio, _SIGN_LIMITS, figure, _SIGN_ADVICE)]


def _scatter(values: np.ndarray) -> float:
    """Half the distance of the quartiles."""
    if np.isnan(values).all():
        return np.nan
    return float(np.ptp(np.nanpercentile(values, [25, 75])) / 2)


def some_voxels(mask: np.ndarray, about: int) -> np.ndarray:
    """An evenly spread part of the mask."""
    some = np.zeros(mask.shape, bool)
    some.flat[np.flatnonzero(mask)[:: np.count_nonzero(mask) // about + 1]] = True
    return some
