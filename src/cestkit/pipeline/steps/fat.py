"""Fat: its verdict, and leaving empty what it ruins.

Every analysis runs again on the voxels with fat, without their fat. A value that this changes much is ruined.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np

from cestkit.analyses.base import Findings
from cestkit.analyses.spectra import Spectra
from cestkit.contrasts.fat import MOSTLY_FAT, Fat, find_fat
from cestkit.data.account import Account, Verdict, listed
from cestkit.data.errors import UnsupportedError
from cestkit.data.maps import Map
from cestkit.data.profile import Profile
from cestkit.data.quantities import B0
from cestkit.pipeline.outcome import Outcome
from cestkit.pipeline.quality.faults import FAT, in_level

FAT_CHECK = "fat"
_SHARE_LIMITS = (0.05, 0.3)
_MOST_CHANGE = 0.25
"""The most that fat may change a value, relative to that value or, if larger, to the map's typical one."""
_METHODS = (
    "Fat was detected as signal that remained at water and was saturated at -3.4 ppm. Values that changed by over "
    f"{_MOST_CHANGE:.0%} on subtracting it were left out."
)
Result = TypeVar("Result", Map, Profile)


def found_fat(level: str, spectra: Spectra) -> tuple[Fat | None, Account]:
    """The fat of a level, or None if it shows none."""
    fat = find_fat(spectra.z, spectra.mask, separate=spectra.separate)
    if fat is None:
        return None, Account()
    share = float(fat.voxels.sum() / np.isfinite(fat.fraction).sum())
    advice = (
        "Fat mimics NOE and lowers MTRasym, so the values that it distorts were left empty. Use fat suppression "
        "in the readout."
    )
    verdict = Verdict.of(FAT, share, _SHARE_LIMITS, f"in {share:.0%} of voxels", advice)
    return fat if share else None, Account(verdicts=[in_level(verdict, level)])


def without_ruined(outcomes: Mapping[str, Outcome], spectra: Spectra, fat: Fat) -> tuple[dict[str, Outcome], Account]:
    """The outcomes of these spectra, with NaN where their fat ruins a map, a parameter or a profile."""
    fatty = fat.voxels & spectra.mask
    tried = fatty & (abs(fat.fraction) < MOSTLY_FAT)  # where water is the lesser part, nothing can be saved
    lean = _without_fat(spectra, fat, tried) if tried.any() else None
    kept = {}
    for name, outcome in outcomes.items():
        findings = outcome.findings
        try:
            again = Findings(maps=()) if lean is None else outcome.analysis.run(lean)
        except UnsupportedError:
            again = Findings(maps=())
        ruined = _ruined([one for one in findings.maps if one.quantity is not B0], again.maps, fatty, tried)
        parameters = _emptied(findings.parameters, _ruined(findings.parameters, again.parameters, fatty, tried))
        profiles = _emptied(findings.profiles, _ruined(findings.profiles, again.profiles, fatty, tried))
        findings = replace(findings, parameters=parameters, profiles=profiles)
        kept[name] = with_ruined(replace(outcome, findings=findings), ruined)
    names = [name for outcome in kept.values() for name in outcome.ruined]
    if not names:
        return kept, Account()
    return kept, Account(
        notes=[f"These maps are empty in the voxels where fat distorts them: {listed(names)}."], methods=_METHODS
    )


def with_ruined(outcome: Outcome, ruined: Mapping[str, np.ndarray]) -> Outcome:
    """The outcome with NaN in these (x, y, z) voxels of each named map."""
    return replace(outcome, findings=replace(outcome.findings, maps=_emptied(outcome.maps, ruined)), ruined=ruined)


def _without_fat(spectra: Spectra, fat: Fat, voxels: np.ndarray) -> Spectra:
    """A row for each of the (x, y, z) `voxels`."""

    def rows(values: np.ndarray | None) -> np.ndarray | None:
        return None if values is None else values[voxels][:, None, None]

    return replace(
        spectra,
        z=fat.removed_from(spectra.z, voxels),
        before=None if spectra.before is None else fat.removed_from(spectra.before, voxels),
        mask=np.ones((voxels.sum(), 1, 1), bool),
        t1_s=rows(spectra.t1_s),
        t2_s=rows(spectra.t2_s),
        b1_rel=rows(spectra.b1_rel),
    )


def _ruined(
    found: Sequence[Result], without_fat: Sequence[Result], fatty: np.ndarray, tried: np.ndarray
) -> dict[str, np.ndarray]:
    """By name, where each result has a value that fat ruins. `without_fat` has a row for each of the `tried` voxels."""
    lean, ruined = {one.name: one.values[:, 0, 0] for one in without_fat}, {}
    for one in found:
        where = np.zeros(one.values.shape, bool)
        where[fatty] = np.isfinite(one.values[fatty])
        values, right = one.values[tried], lean.get(one.name, np.empty(0))
        if right.shape == values.shape and np.isfinite(right).any():
            allowed = _MOST_CHANGE * np.maximum(abs(right), np.nanmedian(abs(right)))
            where[tried] &= ~(abs(values - right) <= allowed)
        if where.any():
            ruined[one.name] = where
    return ruined


def _emptied(results: Sequence[Result], ruined: Mapping[str, np.ndarray]) -> list[Result]:
    def emptied(one: Result) -> Result:
        known = {name: values for name in ("values", "error") if (values := getattr(one, name, None)) is not None}
        parts: dict[str, Any] = {name: np.where(ruined[one.name], np.nan, values) for name, values in known.items()}
        return replace(one, **parts)

    return [emptied(one) if one.name in ruined else one for one in results]
