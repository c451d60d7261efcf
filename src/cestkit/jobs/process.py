"""One job, from its files to its results folder. Single commands and cohorts both come through here."""

from pathlib import Path

from cestkit.data.errors import CestError
from cestkit.io.sources import split_source
from cestkit.jobs.job import Job
from cestkit.jobs.reading import are_tables, read_extras, read_scans, read_tables
from cestkit.numerics import parallel
from cestkit.outputs.folder import check_free
from cestkit.outputs.save import write_results
from cestkit.pipeline.log import Log, StepProgress
from cestkit.pipeline.results import Results, TableResults
from cestkit.pipeline.run import run_chain, run_one_step
from cestkit.pipeline.tables import run_tables


def process(
    job: Job,
    folder: Path,
    *,
    overwrite: bool = False,
    threads: int | None = None,
    progress: StepProgress | None = None,
) -> Results | TableResults:
    """Read the job's files, run its command, and write the results into `folder`."""
    settings, command = job.settings, job.command
    check_free(folder, overwrite)
    log, whole = Log(progress), command in ("run", "fit")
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
        provenance, inputs = job.identity | {"in_batch": job.in_batch}, job.protected
        write_results(
            results, folder, provenance, log, overwrite=overwrite, report=settings.report, inputs=inputs, names=names
        )
    return results
