"""Whether the scan itself bears out a given B0 map."""

from dataclasses import replace

import numpy as np

from cestkit.contrasts.sampling import is_sampled, z_at
from cestkit.data.account import Account, Verdict
from cestkit.data.series import ZSpectra
from cestkit.pipeline.steps.b0 import WaterLine

B0_MAP, B0_SIGN = "B0 map", "B0 sign"
_DISAGREEMENT_LIMITS_PPM = (0.06, 0.15)
_ERRORS_ALLOWED = 3
"""An unsure dip errs by more than its standard error, which takes the misfit for noise."""
_LEAST_TELLING_PPM = 0.03
"""The sign of a map that varies less neither shows nor matters."""
_SIGN_LIMITS = (1.1, 1.5)
_SET_ASIDE = "The scan contradicts the B0 map, which was set aside; `b0_check=False` uses it regardless."


def is_usable(
    z: ZSpectra, given_ppm: np.ndarray, own: WaterLine, voxels: np.ndarray, may_reject: bool
) -> tuple[bool, Account]:
    """False for a map that gets a poor verdict.

    Parameters
    ----------
    given_ppm : (x, y, z) the map, with any drift added.
    own : the water line in the (x, y, z) `voxels`, which are a sample of the mask.
    may_reject : False to judge the map, and use it in any case.
    """
    known = voxels & np.isfinite(given_ppm) & z.sound
    if own.b0_ppm is not None and np.isfinite(own.b0_ppm[known]).any():
        distance, flipped = (float(np.nanmedian(abs(own.b0_ppm[known] - sign * given_ppm[known]))) for sign in (1, -1))
        facts, verdicts = {"from_water_line_ppm": distance}, [_distance_verdict(distance, own)]
        if np.median(abs(given_ppm[known])) >= _LEAST_TELLING_PPM:
            sign = _sign_verdict(distance, flipped, "the water line")
            if sign.grade == "poor":  # which explains the distance
                verdicts = []
            verdicts.insert(0, sign)
    else:
        facts, verdicts = {}, _sign_by_asymmetry(z, given_ppm, known)
    if may_reject and any(verdict.grade == "poor" for verdict in verdicts):
        verdicts = [replace(one, figure=f"{one.figure}, so it was not used") for one in verdicts if one.grade == "poor"]
        return False, Account(notes=[_SET_ASIDE], facts=facts, verdicts=verdicts)
    return True, Account(facts=facts, verdicts=verdicts)


def _distance_verdict(distance_ppm: float, own: WaterLine) -> Verdict:
    """The water line speaks against a map only by more than it may be wrong itself."""
    figure, unexplained = f"the map is a median {distance_ppm:.3f} ppm from the scan's own water line", distance_ppm
    if not own.is_sure:
        figure += f", which is itself unsure by {own.error_ppm:.3f} ppm"
        unexplained = max(distance_ppm - _ERRORS_ALLOWED * own.error_ppm, 0)
    advice = "The map's unit may be wrong, or the scan was shimmed anew after it."
    return Verdict.of(B0_MAP, unexplained, _DISAGREEMENT_LIMITS_PPM, figure, advice)


def _sign_verdict(misfit: float, misfit_if_flipped: float, witness: str) -> Verdict:
    ratio = misfit / max(misfit_if_flipped, 1e-6)
    figure = f"the map is {ratio:.2g} times as far from {witness} as its negative"
    advice = (
        "It must be positive where the dip lies at a positive offset: negate it, or check the calibration's offsets."
    )
    return Verdict.of(B0_SIGN, ratio, _SIGN_LIMITS, figure, advice)


def _sign_by_asymmetry(z: ZSpectra, given_ppm: np.ndarray, known: np.ndarray) -> list[Verdict]:
    """With the right sign, a map takes the field's pattern out of MTRasym. With the wrong one, it doubles it."""
    sides = z.offsets_ppm[(z.offsets_ppm > 0) & is_sampled(z.offsets_ppm, -z.offsets_ppm)]
    if z.nucleus != "1H" or not len(sides) or not _scatter(given_ppm[known]) >= _LEAST_TELLING_PPM:
        return []
    offset_ppm = float(np.sort(sides)[(len(sides) - 1) // 2])
    shifted = [z.with_shift(sign * given_ppm) for sign in (1, -1)]
    kept, flipped = (_scatter(z_at(one, -offset_ppm, known) - z_at(one, offset_ppm, known)) for one in shifted)
    if not np.isfinite(kept + flipped):
        return []
    return [_sign_verdict(kept, flipped, f"an even asymmetry at {offset_ppm:g} ppm")]


def _scatter(values: np.ndarray) -> float:
    """Half the distance of the quartiles."""
    if np.isnan(values).all():
        return np.nan
    return float(np.ptp(np.nanpercentile(values, [25, 75])) / 2)
