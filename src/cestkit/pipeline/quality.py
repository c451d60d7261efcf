"""The verdicts on a run: those of its steps, put down to their likeliest cause, with advice that fits the run."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cestkit.data.account import Verdict, listed, worst_by_topic
from cestkit.data.geometry import radius_mm
from cestkit.pipeline.outcome import Outcome
from cestkit.pipeline.results import Results, TableResults
from cestkit.pipeline.steps.b0 import B0_RANGE, WATER_LINE, WELL_SHIMMED_PPM
from cestkit.pipeline.steps.faults import FAT, M0_SCALE, OFFSETS, SATURATION, WATER_DIP

_CONTRASTS, _FIT_FAILURES = "Contrasts", "Fit failures"
_NEED_SOUND_SPECTRA = ("B0", WATER_LINE, FAT, WATER_DIP, "Model", _FIT_FAILURES, _CONTRASTS, M0_SCALE, "Motion")
"""How the topics start that go wrong in any scan without saturation, or with mislabeled frames."""
_HUMAN_HEAD_MM = (55, 115)  # radius


def verdicts(results: Results | TableResults) -> list[Verdict]:
    """One for each topic: the worst among the levels and series. A fault that explains others stands for them."""
    of_steps = [verdict for step in results.steps.values() for verdict in step.verdicts]
    on_contrasts = _contrasts(results) if isinstance(results, Results) else _contrasts_of_rows(results)
    found = {verdict.topic: verdict for verdict in worst_by_topic([*of_steps, *on_contrasts])}
    doubts = {topic for topic, verdict in found.items() if verdict.grade != "good"}
    causes = [found.pop(topic) for topic in (SATURATION, OFFSETS) if topic in doubts and found[topic].grade == "poor"]
    if causes:
        explained = {topic for topic in doubts if topic.startswith(_NEED_SOUND_SPECTRA)}
        return [*causes, *(verdict for topic, verdict in found.items() if topic not in explained)]

    if isinstance(results, TableResults):
        return list(found.values())
    for topic in doubts & {FAT, _FIT_FAILURES}:
        found[topic] = replace(found[topic], advice=f"{found[topic].advice} {_mask_advice(results)}")
    if FAT in doubts:
        by_fat = {_FIT_FAILURES, B0_RANGE} if _only_a_few_lie_upfield(results) else {_FIT_FAILURES}
        for topic in doubts & by_fat:
            found[topic] = replace(found[topic], advice="The likeliest cause is the fat: see that verdict first.")
    return list(found.values())


def _contrasts(results: Results) -> Iterator[Verdict]:
    """A run that gives nothing to measure is never good, whatever else went well."""
    if any(map(_has_result, results.across_levels.values())):
        return
    empty = [level.name for level in results.levels if not any(map(_has_result, level.outcomes.values()))]
    if empty:
        figure = f"none at {listed(empty)}" if all(empty) else "none"
        yield Verdict.fault(_CONTRASTS, "poor", figure, "No analysis gave a map. The notes of the steps say why.")


def _contrasts_of_rows(results: TableResults) -> Iterator[Verdict]:
    has_contrast = []
    for level in results.levels:
        outcomes = level.outcomes.values()
        in_rows = np.full(level.z.grid, any(outcome.findings.profiles for outcome in outcomes))
        if level.measured.b0_ppm is not None:
            in_rows &= np.isfinite(level.measured.b0_ppm)
        for one in (one for outcome in outcomes for one in outcome.maps):
            in_rows |= np.isfinite(one.values)
        has_contrast += in_rows.ravel().tolist()
    if lacking := has_contrast.count(False):
        grade = "check" if any(has_contrast) else "poor"
        advice = "The column note and the notes of the steps say why."
        yield Verdict.fault(_CONTRASTS, grade, f"none for {lacking} of {len(has_contrast)} spectra", advice)


def _has_result(outcome: Outcome) -> bool:
    return bool(outcome.findings.profiles) or any(np.isfinite(one.values).any() for one in outcome.maps)


def _only_a_few_lie_upfield(results: Results) -> bool:
    """Fat pulls the water line of its own voxels to negative offsets. A poor shim spreads all, or to both sides."""
    b0_ppm = results.levels[0].measured.b0_ppm
    if b0_ppm is None or not np.isfinite(b0_ppm).any():
        return False
    return bool(abs(np.nanpercentile(b0_ppm, [50, 95])).max() < WELL_SHIMMED_PPM)


def _mask_advice(results: Results) -> str:
    radius = radius_mm(results.mask, results.affine)
    if not results.settings.wants_brain and radius and _HUMAN_HEAD_MM[0] <= radius <= _HUMAN_HEAD_MM[1]:
        return "Leave these voxels out with `mask`, or in a head with `brain=True`."
    return "Leave these voxels out with a tighter `mask`."
