"""One job, from its files to its results folder. Single commands and cohorts both come through here."""

from pathlib import Path
from typing import Any

from cestkit.data.errors import CestError
from cestkit.io.sources import split_source
from cestkit.jobs.reading import are_tables, input_files, read_extras, read_scans, read_tables
from cestkit.jobs.settings import JobSettings
from cestkit.numerics import parallel
from cestkit.outputs.folder import check_free
from cestkit.outputs.provenance import hashes, settings_values
from cestkit.outputs.save import write_results
from cestkit.pipeline.log import Log, StepProgress
from cestkit.pipeline.results import Results, TableResults
from cestkit.pipeline.run import run_chain, run_one_step
from cestkit.pipeline.tables import run_tables


def identity(settings: JobSettings, command: str = "run") -> dict[str, Any]:
    """The part of the provenance that decides a result: two jobs with the same identity give the same files."""
    return {"command": command, "settings": settings_values(settings), "inputs": hashes(input_files(settings))}


def process(
    settings: JobSettings,
    folder: Path,
    *,
    command: str = "run",
    overwrite: bool = False,
    threads: int | None = None,
    progress: StepProgress | None = None,
) -> Results | TableResults:
    """`command` is "run", or one step alone: "fit", "denoise", "motion" or "recon"."""
    check_free(folder, overwrite)
    log, whole = Log(progress), command in ("run", "fit")
    if command == "fit":
        settings = settings.model_copy(update={"motion": False, "denoiser": "none"})
    with parallel.threads(threads):
        results: Results | TableResults
        if are_tables(settings):
            if not whole:
                raise CestError(f"`cestkit {command}` needs images; a spectrum table goes to `cestkit fit`.")
            results = run_tables(read_tables(settings), settings, log)
        else:
            with log.step("reading", required=True):
                scans = read_scans(settings, kspace=command == "recon")
                extras = read_extras(settings, scans[0])
            # Handed over rather than shared, so that the raw images are freed once they are aligned.
            handed = (scans.pop(0) for _ in range(len(scans)))
            results = (
                run_chain(handed, extras, settings, log)
                if whole
                else run_one_step(command, handed, extras, settings, log)
            )
        names = [split_source(source)[0].name for source in settings.inputs]
        provenance, inputs = identity(settings, command), input_files(settings)
        write_results(
            results, folder, provenance, log, overwrite=overwrite, report=settings.report, inputs=inputs, names=names
        )
    return results
