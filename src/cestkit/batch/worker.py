"""What a worker does with one scan."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cestkit import __version__
from cestkit.batch.cohort import Member
from cestkit.data.errors import CestError
from cestkit.jobs.process import identity, process
from cestkit.jobs.settings import job_settings
from cestkit.outputs.folder import finished
from cestkit.pipeline.quality import GRADES, Verdict


@dataclass(frozen=True)
class Outcome:
    """`status` is "processed", "unchanged" or "failed", with a `cause`."""

    name: str
    folder: str
    status: str
    cause: str = ""
    verdicts: list[Verdict] = field(default_factory=list)
    has_report: bool = False

    @property
    def grade(self) -> str:
        return "failed" if self.cause else max((v.grade for v in self.verdicts), key=GRADES.index, default=GRADES[0])

    @property
    def urgency(self) -> tuple[int, float]:
        return (*GRADES, "failed").index(self.grade), max((v.severity for v in self.verdicts), default=0)


def failure(member: Member, error: BaseException) -> Outcome:
    cause = str(error) if isinstance(error, CestError) else f"{type(error).__name__}: {error}"
    return Outcome(
        member.name, member.folder, "failed", re.sub(r"(?<![\w.])/(?:[^/\n:]+/)+", "", cause)
    )  # no folders on the page


def process_member(member: Member, shared: dict[str, Any], output: Path, overwrite: bool, threads: int) -> Outcome:
    """Process the scan, unless its folder holds finished results of the same inputs, settings and version."""
    folder, status = output / member.folder, "unchanged"
    try:
        settings = job_settings(shared | {"inputs": ()} | member.values)
        provenance = None if overwrite else finished(folder)
        if provenance is None or not _is_current(provenance, identity(settings)):
            process(settings, folder, overwrite=True, threads=threads)
            provenance, status = finished(folder) or {}, "processed"
    except Exception as error:  # one scan's fault, whatever it is, must not stop the others
        return failure(member, error)
    quality = [Verdict(**verdict) for verdict in provenance.get("quality", [])]
    return Outcome(member.name, member.folder, status, "", quality, "report.html" in provenance.get("files", []))


def _is_current(provenance: dict[str, Any], wanted: dict[str, Any]) -> bool:
    return all(provenance.get(key) == value for key, value in (wanted | {"cestkit": __version__}).items())
