"""What a worker does with one scan."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cestkit import __version__
from cestkit.batch.cohort import Member
from cestkit.comparison.cohort import overall_grade
from cestkit.data.account import GRADES, Verdict
from cestkit.data.errors import CestError, as_flags
from cestkit.jobs.job import Job
from cestkit.jobs.process import process
from cestkit.jobs.settings import job_settings
from cestkit.outputs.folder import check_free, finished, read_provenance
from cestkit.pipeline.steps.protocol import CHOICE_OF_MAPS

_FOLDERS = re.compile(r"(?<![\w.])(/|[A-Za-z]:[\\/]|\\\\)([^\\/\n:]+[\\/]+)+")
"""The folders of an absolute path, on any system. They may name a patient, and stay off the cohort's page."""


@dataclass(frozen=True)
class Outcome:
    """`status` is "processed", "unchanged" or "failed", with a `cause`. `choice` is how its maps were chosen."""

    name: str
    folder: str
    status: str
    cause: str = ""
    verdicts: list[Verdict] = field(default_factory=list)
    has_report: bool = False
    choice: dict[str, Any] = field(default_factory=dict)

    @property
    def grade(self) -> str:
        return "failed" if self.cause else overall_grade(self.verdicts)

    @property
    def doubts(self) -> str:
        """The verdicts that are not good, the worst first, in one line."""
        if not self.cause and not self.verdicts:
            return "There is no verdict on this scan."
        ranked = sorted(self.verdicts, key=lambda verdict: -GRADES.index(verdict.grade))
        return "; ".join(f"{v.topic} ({v.grade}): {v.figure}" for v in ranked if v.grade != "good")

    @property
    def urgency(self) -> tuple[int, float]:
        return (*GRADES, "failed").index(self.grade), max((v.severity for v in self.verdicts), default=0)


@dataclass(frozen=True)
class Shared:
    """The settings of all scans, and the file that they came from."""

    values: dict[str, Any]
    config: Path | None


def failure(member: Member, error: BaseException) -> Outcome:
    cause = as_flags(str(error)) if isinstance(error, CestError) else f"{type(error).__name__}: {error}"
    return Outcome(member.name, member.folder, "failed", _FOLDERS.sub("", cause))


def process_member(member: Member, shared: Shared, output: Path, overwrite: bool, threads: int) -> Outcome:
    """Process the scan, unless its folder holds finished results of the same inputs, settings and version."""
    folder, status = output / member.folder, "unchanged"

    def job_with(agreed: dict[str, str]) -> Job:
        settings = job_settings(agreed | shared.values | {"inputs": ()} | member.values)
        return Job(settings, config=shared.config, in_batch=True, subject=member.name, agreed=agreed)

    try:
        provenance = None if overwrite else finished(folder)
        job = job_with(member.agreed or (provenance or {}).get("agreed", {}))
        if provenance is None or not _is_current(provenance, job.identity):
            job = job if job.agreed == member.agreed else job_with(member.agreed)
            may_replace = overwrite or _is_from_a_batch(read_provenance(folder))
            check_free(folder, may_replace, inputs=member.protected)
            process(job, folder, overwrite=may_replace, threads=threads)
            provenance, status = read_provenance(folder), "processed"
    except Exception as error:  # one scan's fault, whatever it is, must not stop the others
        return failure(member, error)
    quality = [Verdict(**verdict) for verdict in provenance.get("quality", [])]
    choice: dict[str, Any] = next((step["facts"] for step in provenance["steps"] if step["name"] == CHOICE_OF_MAPS), {})
    return Outcome(
        member.name, member.folder, status, "", quality, "report.html" in provenance.get("files", []), choice
    )


def _is_from_a_batch(provenance: dict[str, Any]) -> bool:
    """Results that the user made by hand are replaced only on request. Release 0.1.0 did not tell them apart."""
    return provenance.get("command") == "run" and provenance.get("in_batch", True)


def _is_current(provenance: dict[str, Any], wanted: dict[str, Any]) -> bool:
    return all(provenance.get(key) == value for key, value in (wanted | {"cestkit": __version__}).items())
