"""What a job is to do, and the files that it depends on."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from cestkit.io.sources import files_of, is_file
from cestkit.jobs.settings import JobSettings, named_sources
from cestkit.outputs.folder import read_provenance
from cestkit.outputs.provenance import are_recorded_settings, hashes, settings_values


@dataclass(frozen=True)
class Job:
    """A job lists and hashes its inputs once, however often it is asked.

    Attributes
    ----------
    command : "run", or one step alone: "fit", "denoise", "motion" or "recon".
    config : the file that the settings came from.
    in_batch : whether it belongs to a cohort, whose next call may replace its results unasked.
    subject : its name in that cohort, for the report.
    agreed : those of its settings that the cohort's scans of the same protocol decided.
    """

    settings: JobSettings
    command: str = "run"
    config: Path | None = None
    in_batch: bool = False
    subject: str = ""
    agreed: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def inputs(self) -> list[Path]:
        """Every file and folder that the job reads, with the sidecars and headers that go with them."""
        sources = filter(is_file, named_sources(dict(self.settings)))
        return list(dict.fromkeys(path for source in sources for path in files_of(source)))

    @property
    def protected(self) -> list[Path]:
        """What the results must not replace. A settings.toml that is still as cestkit wrote it is a result itself."""
        if self.config is None or are_recorded_settings(self.config, read_provenance(self.config.parent)):
            return self.inputs
        return [*self.inputs, self.config]

    @cached_property
    def identity(self) -> dict[str, Any]:
        """The part of the provenance that decides a result: two jobs with the same identity give the same files."""
        return {"command": self.command, "settings": settings_values(self.settings), "inputs": hashes(self.inputs)}
