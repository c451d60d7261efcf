"""A whole cohort: every scan through the same job as a single run, then the group's table and page."""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any

from cestkit.batch.cluster import connected
from cestkit.batch.cohort import Member, find_members
from cestkit.batch.options import ClusterOptions
from cestkit.batch.worker import Outcome, Shared, failure, process_member
from cestkit.io.cells import write_rows
from cestkit.io.text import read_json
from cestkit.jobs.settings import layered_values
from cestkit.outputs.folder import PROVENANCE, check_free, replacing
from cestkit.report.page import render


def run_batch(
    source: str | Path,
    output: str | Path,
    *,
    config: str | Path | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    on_scan: Callable[[Outcome, int], None] = lambda outcome, total: None,
    **options: Any,
) -> list[Outcome]:
    """Process a table of scans or a folder of NIfTI files, each into its own folder under `output`.

    The keywords are those of `ClusterOptions`, and any setting of a run, which wins over `config` and loses to a
    column of the table. Finished scans are skipped, unless `overwrite` is set. `on_scan` hears of each outcome.
    """
    source, output = Path(source), Path(output).absolute()
    cluster = ClusterOptions.checked(
        **{name: options.pop(name) for name in ClusterOptions.model_fields if name in options}
    )
    shared = Shared(layered_values(options, config), Path(config).absolute() if config else None)
    members = find_members(source, output)
    resumed = (output / PROVENANCE).is_file() and read_json(output / PROVENANCE).get("command") == "batch"
    check_free(output, overwrite or resumed)
    outcomes: dict[str, Outcome] = {}
    with connected(cluster, len(members), threads) as (client, threads_each):
        from distributed import as_completed

        futures = {
            client.submit(process_member, m, shared, output, overwrite, threads_each, pure=False): m for m in members
        }
        for future in as_completed(futures):
            member = futures[future]
            try:
                outcomes[member.name] = future.result()
            except Exception as error:  # its worker died again and again, or the scheduler went away
                outcomes[member.name] = failure(member, error)
            on_scan(outcomes[member.name], len(members))
    ordered = [outcomes[member.name] for member in members]
    inputs = [source, *([Path(config)] if config else [])]
    with replacing(output, {"command": "batch"}, overwrite=overwrite or resumed, inputs=inputs) as stage:
        _write_summary(stage, output, members, ordered)
    return ordered


def _write_summary(stage: Path, output: Path, members: list[Member], outcomes: list[Outcome]) -> None:
    regions: list[dict[str, str]] = []
    for member, outcome in zip(members, outcomes, strict=True):
        if not outcome.cause and (table := output / member.folder / "rois.csv").is_file():
            with table.open(encoding="utf-8", newline="") as stream:
                for row in csv.DictReader(stream):
                    labels = {
                        f"scan_{name}" if name in row or name == "scan" else name: text
                        for name, text in member.labels.items()
                    }
                    regions.append({"scan": member.name} | labels | row)
    write_rows(stage / "rois.csv", regions)
    write_rows(
        stage / "status.csv",
        [{"scan": o.name, "status": o.status, "quality": o.grade, "cause": o.cause} for o in outcomes],
    )
    topics = list(dict.fromkeys(verdict.topic for outcome in outcomes for verdict in outcome.verdicts))
    ranked = sorted(outcomes, key=lambda outcome: outcome.urgency, reverse=True)
    (stage / "index.html").write_text(render("cohort.html", scans=ranked, topics=topics), encoding="utf-8")
