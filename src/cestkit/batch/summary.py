"""What a cohort's folder holds beside the scans' own: their regions, what became of each, and a page."""

import csv
from pathlib import Path

from cestkit.batch.cohort import Member
from cestkit.batch.worker import Outcome
from cestkit.io.cells import write_rows
from cestkit.report.cohort import write_cohort_report


def write_summary(stage: Path, output: Path, members: list[Member], outcomes: list[Outcome]) -> None:
    """Write the `SUMMARY_FILES` into `stage`, from the results folders under `output`."""
    regions: list[dict[str, str]] = []
    for member, outcome in zip(members, outcomes, strict=True):
        table = output / member.folder / "rois.csv"
        if not outcome.cause and table.is_file():
            with table.open(encoding="utf-8", newline="") as stream:
                regions += [_labeled(row, member) for row in csv.DictReader(stream)]
    write_rows(stage / "rois.csv", regions)
    write_rows(stage / "status.csv", map(_status, outcomes))
    ranked = sorted(outcomes, key=lambda outcome: outcome.urgency, reverse=True)
    write_cohort_report(stage / "index.html", ranked, {member.name: member.labels for member in members}, regions)


def _labeled(row: dict[str, str], member: Member) -> dict[str, str]:
    """A row of a scan's region table, after the scan's name and labels. A label does not replace a column."""
    labels = {"scan": member.name}
    for name, text in member.labels.items():
        if name in row or name == "scan":
            name = f"scan_{name}"
        labels[name] = text
    return labels | row


def _status(outcome: Outcome) -> dict[str, str]:
    return {
        "scan": outcome.name,
        "status": outcome.status,
        "quality": outcome.grade,
        "cause": outcome.cause,
        "doubts": outcome.doubts,
    }
