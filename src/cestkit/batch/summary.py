"""What a cohort's folder holds beside the scans' own: their regions, what became of each, and a page."""

from pathlib import Path

from cestkit.batch.cohort import Member
from cestkit.batch.worker import Outcome
from cestkit.comparison.cohort import PAGE, REGIONS, STATUS, STATUS_COLUMNS, label_columns, read_scans
from cestkit.comparison.columns import with_bids_entities
from cestkit.comparison.pages import write_cohort_page
from cestkit.io.cells import read_rows, write_rows


def write_summary(stage: Path, output: Path, members: list[Member], outcomes: list[Outcome]) -> None:
    """Write the `SUMMARY_FILES` into `stage`, from the results folders under `output`."""
    both = list(zip(members, outcomes, strict=True))
    regions: list[dict[str, str]] = []
    for member, outcome in both:
        if not outcome.cause and (table := output / member.folder / REGIONS).is_file():
            for row in read_rows(table):
                regions.append({"scan": member.name} | label_columns(member.labels, {"scan", *row}) | row)
    write_rows(stage / REGIONS, regions)
    write_rows(stage / STATUS, (_status(member, outcome) for member, outcome in both))
    scans = read_scans(output, ((member.name, member.labels, outcome.cause) for member, outcome in both))
    ranked = sorted(outcomes, key=lambda outcome: outcome.urgency, reverse=True)
    write_cohort_page(stage / PAGE, output, ranked, with_bids_entities(scans))


def _status(member: Member, outcome: Outcome) -> dict[str, str]:
    """With the labels, which rois.csv lacks for a scan that failed."""
    cells = outcome.name, outcome.status, outcome.grade, outcome.cause, outcome.doubts, outcome.folder
    return dict(zip(STATUS_COLUMNS, cells, strict=True)) | label_columns(member.labels, STATUS_COLUMNS)
