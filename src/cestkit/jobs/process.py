"""One job, from its files to its results folder. Single commands and cohorts both come through here."""

from pathlib import Path

from cestkit.data.errors import CestError
from cestkit.io.sources import split_source
from cestkit.jobs.job import Job
from cestkit.jobs.reading import are_tables, read_auxiliary, read_scans, read_tables
from cestkit.numerics import parallel
from cestkit.outputs.folder import check_free
from cestkit.outputs.save import write_results
from cestkit.pipeline.advice import with_fitting_advice
from cestkit.pipeline.inputs import read
from cestkit.pipeline.log import Log, StepProgress
from cestkit.pipeline.results import Results, TableResults
from cestkit.pipeline.run import run_chain
from cestkit.pipeline.single_steps import SINGLE_STEPS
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
    check_free(folder, overwrite)
    log = Log(progress)
    with parallel.threads(threads), parallel.meanwhile(lambda: job.identity) as identity:
        results = _table_results(job, log) if are_tables(job.settings) else _image_results(job, log)
        write_results(
            results,
            folder,
            identity() | {"in_batch": job.in_batch} | ({"agreed": job.agreed} if job.agreed else {}),
            log,
            overwrite=overwrite,
            report=job.settings.report,
            inputs=job.protected,
            names=[split_source(source)[0].name for source in _scans(job)],
            subject=job.subject,
        )
    return results


def _scans(job: Job) -> list[str]:
    """The inputs, and last the earlier scan if the command reads one."""
    before = None if job.command in SINGLE_STEPS else job.settings.before
    return [*job.settings.inputs, *filter(None, [before])]


def _table_results(job: Job, log: Log) -> TableResults:
    if job.command in SINGLE_STEPS:
        raise CestError(f"`cestkit {job.command}` needs images; a spectrum table goes to `cestkit fit`.")
    return run_tables(read_tables(job.settings), job.settings, log)


def _image_results(job: Job, log: Log) -> Results:
    settings = job.settings
    with log.step("reading"):
        scans = read_scans(settings, kspace=job.command == "recon")
        auxiliary = read_auxiliary(settings, scans[0])
    # Handed over rather than shared, so that the raw images are freed once they are aligned.
    handed = (scans.pop(0) for _ in range(len(scans)))
    if job.command in SINGLE_STEPS:
        if auxiliary.is_registered and auxiliary.mask is not None:
            raise CestError(
                f"`cestkit {job.command}` does not register: give a `mask` without `anatomy` or `template`."
            )
        return with_fitting_advice(SINGLE_STEPS[job.command](*read(handed, auxiliary, settings, log), settings, log))
    return run_chain(handed, auxiliary, settings, log, keep_images=False)
