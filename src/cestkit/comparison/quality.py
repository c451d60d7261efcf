"""What may pass for an effect: poor scans, motion and noise that go with the groups, and scans listed twice."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from cestkit.comparison.cohort import Scan
from cestkit.comparison.columns import VISIT_COLUMNS, columns_of, first_among, groups_in, some_of
from cestkit.comparison.design import Design
from cestkit.data.errors import UnsupportedError

MEASURES = {"motion": "Motion", "snr": "SNR"}
"""By their column, the titles of what cestkit measures of each scan."""
_SIGNIFICANT = 0.05


def measures(scan: Scan) -> dict[str, float]:
    """The displacement of the worst frame, in mm where the voxel size is known, and the SNR of M0 before denoising."""
    facts = (step["facts"] for step in scan.provenance.get("steps", ()) if step["name"] == "motion correction")
    figures = (re.match(r"\d+", verdict.figure) for verdict in scan.verdicts if verdict.topic == "SNR")
    return {
        "motion": next((one["worst"] for one in facts if "worst" in one), math.nan),
        "snr": next((float(figure[0]) for figure in figures if figure), math.nan),
    }


def with_measures(scans: Sequence[Scan], columns: Sequence[str]) -> list[Scan]:
    """The scans with these measures as further labels."""

    def cells(scan: Scan) -> dict[str, str]:
        return {column: f"{value:.6g}" for column, value in measures(scan).items() if column in columns and value >= 0}

    return [replace(scan, labels={**scan.labels, **cells(scan)}) for scan in scans]


def quality_tests(design: Design) -> list[dict[str, Any]]:
    """The design's own test, without covariates, on each measure."""
    plain, rows = replace(design, covariates=()), []
    table = plain.averaged(lambda scan: np.array(list(measures(scan).values())))
    for (column, title), values in zip(MEASURES.items(), table.T, strict=True):
        for group in plain.tested if column != design.by else ():
            with suppress(UnsupportedError):  # it was not measured, or is the same in all
                estimate = plain.estimate(values, group)
                rows.append({"measure": title} | plain.summary(values, group) | {"p": estimate.p})
    return rows


def cautions(design: Design, tests: Sequence[dict[str, Any]]) -> Iterator[str]:
    """Sentences for the user. `tests` are from `quality_tests`."""
    yield from (_confounded(design, test) for test in tests if test["p"] < _SIGNIFICANT)
    if poor := [scan.name for scan in design.scans if scan.grade == "poor"]:
        yield f"Graded poor, and still included: {some_of(poor)}. `exclude_grade='poor'` leaves such scans out."
    if lone := [group for group, members in design.members.items() if members.sum() == 1]:
        yield f"Only one subject has the {design.by} {some_of(lone)}, which allows no test: is it misspelled?"
    by_values: dict[bytes, list[str]] = {}
    for scan in design.scans:
        by_values.setdefault(np.array(list(scan.values.values())).tobytes(), []).append(scan.name)
    for names in by_values.values():
        if len(names) > 1:
            yield f"{some_of(names)} have the very same values: is one scan listed more than once?"
    if repeated := dict.fromkeys(sample.subject for sample in design.samples if len(sample.scans) > 1):
        yield f"Each subject counts once, so the scans of {some_of(repeated)} were averaged. `where` picks one."
    visit = first_among(VISIT_COLUMNS, columns_of(design.scans))
    has_no_subjects = all(sample.subject == sample.scans[0].name for sample in design.samples)
    if has_no_subjects and len(set(groups_in(visit, design.scans).values())) > 1:
        yield f"Each scan counts as another subject, whatever its {visit}. If not, `subject` names their column."


def _confounded(design: Design, test: dict[str, Any]) -> str:
    how, column = f"goes with {design.by}", test["measure"].lower()
    if not design.is_regression:
        own, reference = (
            f"{test['mean']:.3g} in {test['group']}",
            f"{test['mean_reference']:.3g} in {test['reference']}",
        )
        how = f"differs, with {own} against {reference}"
    advice = "" if column in design.covariates else f" See whether the result stands with `covariate={column}`."
    return f"{test['measure']} {how} (p = {test['p']:.2g}), which can bias the maps.{advice}"
