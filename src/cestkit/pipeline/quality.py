"""The verdicts on a run: those of its steps, put down to their likeliest cause, with advice that fits the run."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from cestkit.data.account import Verdict, listed, worst_by_topic
from cestkit.data.geometry import radius_mm
from cestkit.pipeline.outcome import Outcome
from cestkit.pipeline.results import Results
from cestkit.pipeline.steps.faults import FAT, OFFSETS, SATURATION

_CONTRASTS, _FIT_FAILURES, _B0_RANGE = "Contrasts", "Fit failures", "B0 range"
_NEED_SOUND_SPECTRA = ("B0", FAT, "Water dip", "Model", _FIT_FAILURES, _CONTRASTS, "M0 scale", "Motion")
"""How the topics start that go wrong in any scan without saturation, or with mislabeled frames."""
_WELL_SHIMMED_PPM = 0.6
_HUMAN_HEAD_MM = (55, 115)  # radius


def verdicts(results: Results) -> list[Verdict]:
    """One for each topic: the worst among the levels and series. A fault that explains others stands for them."""
    of_steps = (verdict for step in results.steps.values() for verdict in step.verdicts)
    found = {verdict.topic: verdict for verdict in worst_by_topic([*of_steps, *_contrasts(results)])}
    doubts = {topic for topic, verdict in found.items() if verdict.grade != "good"}
    if causes := [
        found.pop(topic) for topic in (SATURATION, OFFSETS) if topic in doubts and found[topic].grade == "poor"
    ]:
        explained = {topic for topic in doubts if topic.startswith(_NEED_SOUND_SPECTRA)}
        return [*causes, *(verdict for topic, verdict in found.items() if topic not in explained)]

    for topic in doubts & {FAT, _FIT_FAILURES}:
        found[topic] = replace(found[topic], advice=f"{found[topic].advice} {_mask_advice(results)}")
    if FAT in doubts:
        by_fat = {_FIT_FAILURES, _B0_RANGE} if _only_a_few_lie_upfield(results) else {_FIT_FAILURES}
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
        advice = "No analysis gave a map. The notes of the steps say why, and `analysis` names others."
        yield Verdict.fault(_CONTRASTS, "poor", figure, advice)


def _has_result(outcome: Outcome) -> bool:
    return bool(outcome.findings.profiles) or any(np.isfinite(one.values).any() for one in outcome.maps)


def _only_a_few_lie_upfield(results: Results) -> bool:
    """Fat pulls the water line of its own voxels to negative offsets. A poor shim spreads all, or to both sides."""
    b0_ppm = results.levels[0].measured.b0_ppm
    if b0_ppm is None or not np.isfinite(b0_ppm).any():
        return False
    return bool(abs(np.nanpercentile(b0_ppm, [50, 95])).max() < _WELL_SHIMMED_PPM)


def _mask_advice(results: Results) -> str:
    radius = radius_mm(results.mask, results.affine)
    if not results.settings.wants_brain and radius and _HUMAN_HEAD_MM[0] <= radius <= _HUMAN_HEAD_MM[1]:
        return "Leave these voxels out with `mask`, or in a head with `brain=True`."
    return "Leave these voxels out with a tighter `mask`."
