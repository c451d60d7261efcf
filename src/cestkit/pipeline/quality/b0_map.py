"""Checks a given B0 map against the scan itself."""

from dataclasses import replace

import numpy as np

from cestkit.contrasts.sampling import z_at
from cestkit.data.account import Account, Verdict
from cestkit.data.coverage import is_sampled
from cestkit.data.series import ZSpectra
from cestkit.pipeline.steps.b0_field import WaterLine

B0_MAP, B0_SIGN = "B0 map", "B0 sign"
_DISAGREEMENT_LIMITS_PPM = (0.06, 0.15)
_ERRORS_ALLOWED = 3
"""Standard errors of the water line that are tolerated. Its error is too low where the misfit is systematic."""
_LEAST_TELLING_PPM = 0.03
"""A B0 map must vary by this much for its sign to be testable with MTRasym."""
_SIGN_LIMITS = (1.1, 1.5)
_UNCHECKED = (
    "The scan cannot show whether the B0 map has the right sign: it must be positive where water lies at a positive "
    "offset. With the wrong sign, the error of B0 is doubled."
)
_SET_ASIDE = "The scan contradicts the B0 map, so the map was not used. To use it anyway, give `b0_check=False`."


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
    known, notes = voxels & np.isfinite(given_ppm) & z.valid, []
    if own.b0_ppm is not None and np.isfinite(own.b0_ppm[known]).any():
        # Only the pattern counts, since the water line gives the map its frequency.
        distance, flipped = (_scatter(own.b0_ppm[known] - sign * given_ppm[known]) for sign in (1, -1))
        facts, verdicts = {"from_water_line_ppm": distance}, [_distance_verdict(distance, own)]
        if _scatter(given_ppm[known]) > own.tolerance_ppm:
            sign = _sign_verdict(distance / max(flipped, 1e-6), "the water line")
            if sign.grade == "poor":  # which explains the distance
                verdicts = []
            verdicts.insert(0, sign)
    elif (ratio := _unevenness_over_flipped(z, given_ppm, known)) is not None:
        facts, verdicts = {}, [_sign_verdict(ratio, "a uniform MTRasym")]
    else:
        facts, verdicts, notes = {}, [], [_UNCHECKED]
    if may_reject and any(verdict.grade == "poor" for verdict in verdicts):
        verdicts = [replace(one, figure=f"{one.figure}, so it was not used") for one in verdicts if one.grade == "poor"]
        return False, Account(notes=[_SET_ASIDE], facts=facts, verdicts=verdicts)
    return True, Account(notes=notes, facts=facts, verdicts=verdicts)


def _distance_verdict(distance_ppm: float, own: WaterLine) -> Verdict:
    """Only the part of the difference that exceeds the water line's own error counts against the map."""
    figure, unexplained = (
        f"the map differs from the position of the water line by a median of {distance_ppm:.3f} ppm",
        distance_ppm,
    )
    if not own.is_sure:
        figure += f", and that position is itself uncertain by {own.error_ppm:.3f} ppm"
        unexplained = max(distance_ppm - _ERRORS_ALLOWED * own.error_ppm, 0)
    advice = "The map's unit may be wrong, or the shim was changed between the map and the scan."
    return Verdict.of(B0_MAP, unexplained, _DISAGREEMENT_LIMITS_PPM, figure, advice)


def _sign_verdict(ratio: float, witness: str) -> Verdict:
    figure = f"the map is {ratio:.2g} times as far from {witness} as its negative"
    advice = (
        "The B0 map seems to have the wrong sign. It must be positive where the water dip lies at a positive "
        "offset. Negate it, or check the offsets of the WASABI or WASSR scan."
    )
    return Verdict.of(B0_SIGN, ratio, _SIGN_LIMITS, figure, advice)


def _unevenness_over_flipped(z: ZSpectra, given_ppm: np.ndarray, known: np.ndarray) -> float | None:
    """The scatter of MTRasym with the map over that with its negative, or None if this tells nothing.

    With the right sign, a map takes the field's pattern out of MTRasym. With the wrong one, it doubles it.
    """
    sides = z.offsets_ppm[(z.offsets_ppm > 0) & is_sampled(z.offsets_ppm, -z.offsets_ppm)]
    if z.nucleus != "1H" or not len(sides) or not known.any():
        return None
    offset_ppm = float(np.sort(sides)[(len(sides) - 1) // 2])
    shifted = [z.with_shift(sign * given_ppm) for sign in (1, -1)]
    asymmetries = np.array([z_at(one, -offset_ppm, known) - z_at(one, offset_ppm, known) for one in shifted])
    is_read = np.isfinite(asymmetries).all(0)
    if not _scatter(given_ppm[known][is_read]) >= _LEAST_TELLING_PPM:
        return None
    kept, flipped = (_scatter(values[is_read]) for values in asymmetries)
    ratio = kept / max(flipped, 1e-6)
    return None if 1 / _SIGN_LIMITS[0] < ratio <= _SIGN_LIMITS[0] else ratio


def _scatter(values: np.ndarray) -> float:
    """The median distance from their median."""
    if np.isnan(values).all():
        return np.nan
    return float(np.nanmedian(abs(values - np.nanmedian(values))))
