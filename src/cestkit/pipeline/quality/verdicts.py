"""A run's quality verdicts: those of its steps, without the ones that only follow from a more basic fault."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from cestkit.data.account import Verdict, listed, worst_by_topic
from cestkit.data.geometry import radius_mm
from cestkit.pipeline.advice import Adviser
from cestkit.pipeline.outcome import FIT_FAILURES, ON_A_BOUND, Outcome
from cestkit.pipeline.quality.b0_map import B0_MAP, B0_SIGN
from cestkit.pipeline.quality.faults import BRAIN, FAT, M0_SCALE, OFFSETS, SATURATION, SNR, WATER_DIP
from cestkit.pipeline.results import Results, TableResults
from cestkit.pipeline.steps.b0_field import B0_RANGE, WATER_LINE, WELL_SHIMMED_PPM
from cestkit.pipeline.steps.motion import MOTION_TOPIC
from cestkit.planning.sample import LIKENESS

CONTRASTS = "Contrasts"
_NEED_VALID_SPECTRA = (
    *(B0_RANGE, B0_MAP, B0_SIGN, WATER_LINE, WATER_DIP, FAT, M0_SCALE, BRAIN),
    *(MOTION_TOPIC, LIKENESS, ON_A_BOUND, FIT_FAILURES, CONTRASTS),
)
"""The topics that go wrong in any scan without saturation, or with mislabeled frames."""
_ADVICE_FOR_TABLES = {
    B0_RANGE: "A large B0 shift moves the peaks to where the offsets are sparse. Treat those rows with caution.",
    SNR: "Small effects are lost in this noise: average more spectra.",
    FIT_FAILURES: "These rows have no fitted values.",
}
_HUMAN_HEAD_MM = (55, 115)  # radius


def verdicts(results: Results | TableResults) -> list[Verdict]:
    """The worst verdict on each topic, among all levels and series. A fault that explains others replaces them."""
    of_steps = [verdict for step in results.steps.values() for verdict in step.verdicts]
    if isinstance(results, TableResults):
        found = [_for_table(verdict) for verdict in _without_consequences([*of_steps, *_contrasts_of_rows(results)])]
    else:
        found = _with_mask_advice(_without_consequences([*of_steps, *_contrasts(results)]), results)
    return list(map(Adviser.of(results).verdict, found))


def _without_consequences(every: list[Verdict]) -> list[Verdict]:
    found = worst_by_topic(every)
    if any(one.topic == FAT and one.grade == "poor" for one in found):  # it fills the dip, and empties the maps
        found = [one for one in found if one.topic not in (WATER_DIP, CONTRASTS)]
    causes = [one for one in found if one.topic in (SATURATION, OFFSETS) and one.grade == "poor"]
    if not causes:
        return found
    explained = [one for one in found if one.grade != "good" and one.topic in _NEED_VALID_SPECTRA]
    return [*causes, *(one for one in found if one not in (*causes, *explained))]


def _with_mask_advice(found: list[Verdict], results: Results) -> list[Verdict]:
    """Voxels of fat, or whose fit fails, are best left out. Fat also explains the failures, and some shifts."""
    flagged = {one.topic: one for one in found if one.grade != "good"}
    advice = {
        topic: f"{flagged[topic].advice} {_mask_advice(results)}" for topic in flagged.keys() & {FAT, FIT_FAILURES}
    }
    if FAT in flagged:
        by_fat = {FIT_FAILURES}
        if _only_a_few_lie_upfield(results):
            by_fat.add(B0_RANGE)
        advice |= dict.fromkeys(flagged.keys() & by_fat, "The likeliest cause is fat: see the verdict on fat first.")
    return [replace(one, advice=advice.get(one.topic, one.advice)) for one in found]


def _for_table(verdict: Verdict) -> Verdict:
    """A table has no voxels, and takes no field map."""
    advice = verdict.advice
    if verdict.grade != "good":
        advice = _ADVICE_FOR_TABLES.get(verdict.topic, advice)
        if verdict.topic == WATER_LINE:
            advice += " If the spectra are centered already, give `b0_correction=False`."
    return replace(verdict, figure=verdict.figure.replace("voxels", "spectra"), advice=advice)


def _contrasts(results: Results) -> Iterator[Verdict]:
    """A run that gives nothing to measure is never good, whatever else went well."""
    asked = results.settings.analysis

    def has_any(outcomes: Mapping[str, Outcome]) -> bool:
        return any(known.any() for known in _where_known(outcomes, asked))

    if has_any(results.across_levels):
        return
    empty = [one.name for one in results.levels if not has_any(one.outcomes)]
    if empty:
        figure = f"none at {listed(empty)}" if all(empty) else "none"
        yield Verdict.fault(CONTRASTS, "poor", figure, "No analysis gave a map. The notes of the steps say why.")


def _contrasts_of_rows(results: TableResults) -> Iterator[Verdict]:
    has_contrast = []
    for level in results.levels:
        known = [np.zeros(level.z.grid, bool), *_where_known(level.outcomes, results.settings.analysis)]
        has_contrast += np.any(known, axis=0).ravel().tolist()
    if lacking := has_contrast.count(False):
        grade = "check" if any(has_contrast) else "poor"
        advice = "The column 'note' of fit.csv and the notes of the steps say why."
        yield Verdict.fault(CONTRASTS, grade, f"none for {lacking} of {len(has_contrast)} spectra", advice)


def _where_known(outcomes: Mapping[str, Outcome], asked: Sequence[str]) -> Iterator[np.ndarray]:
    """(x, y, z) for each contrast. A spectrum or time course counts only if its analysis was `asked` for."""
    for name, outcome in outcomes.items():
        for one in outcome.maps:
            yield np.isfinite(one.values)
        if name in asked:
            for profile in outcome.findings.profiles:
                yield np.isfinite(profile.values).any(-1)


def _only_a_few_lie_upfield(results: Results) -> bool:
    """Fat pulls the water line of its own voxels to negative offsets. A poor shim spreads all, or to both sides."""
    b0_ppm = results.levels[0].measured.b0_ppm
    if b0_ppm is None or not np.isfinite(b0_ppm).any():
        return False
    return bool(abs(np.nanpercentile(b0_ppm, [50, 95])).max() < WELL_SHIMMED_PPM)


def _mask_advice(results: Results) -> str:
    radius = radius_mm(results.mask, results.affine)
    advice = "A tighter mask would leave these voxels out; to use your own, give `mask`."
    may_remove_scalp = not results.settings.wants_brain and "mask" not in results.auxiliary_names
    if may_remove_scalp and radius and _HUMAN_HEAD_MM[0] <= radius <= _HUMAN_HEAD_MM[1]:
        return f"{advice} If this is a head, give `brain=True` to remove the scalp."
    return advice
