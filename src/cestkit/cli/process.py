"""The commands that process a scan: the whole chain, or one step."""

from pathlib import Path
from typing import Any

from cestkit.cli.console import progress_display, summarize
from cestkit.cli.flags import FIRST_OF_A_RUN, Config, Inputs, Output, Overwrite, Threads, with_options
from cestkit.corrections.options import FieldOptions, MotionOptions
from cestkit.denoising.options import CheckOptions, DenoiseOptions
from cestkit.io.options import ReadOptions
from cestkit.jobs.settings import InputOptions, JobSettings, job_settings
from cestkit.outputs.options import OutputOptions
from cestkit.pipeline.settings import OrderOptions, PresetOptions
from cestkit.reconstruction.options import ReconOptions

_ONE_STEP = (InputOptions, ReadOptions, FieldOptions, OutputOptions)
_NOT_IN_ONE_STEP = tuple(name for name in FieldOptions.model_fields if name != "b1_ut")
_NOT_IN_FIT = tuple(
    name for step in (MotionOptions, DenoiseOptions, CheckOptions, OrderOptions) for name in step.model_fields
)


def run_job(
    name: str, values: dict[str, Any], output: Path, config: Path | None, threads: int | None, overwrite: bool
) -> None:
    settings = job_settings(values, config)
    if name == "fit":
        settings = settings.model_copy(update={"motion": False, "denoiser": "none"})
    if name in ("run", "fit"):
        compile_simulator_ahead(threads)
    from cestkit.jobs.job import Job
    from cestkit.jobs.process import process

    with progress_display() as progress:
        results = process(Job(settings, name, config), output, overwrite=overwrite, threads=threads, progress=progress)
    summarize(results, output)


def compile_simulator_ahead(threads: int | None) -> None:
    """It is half of what a first run compiles, and is not needed before the choice of maps."""
    from cestkit.numerics.parallel import thread_count
    from cestkit.physics.playing import play_each

    if (threads or thread_count()) > 1:
        play_each.compile_ahead()


def _command(name: str, summary: str) -> Any:
    def command(
        *inputs: Inputs,
        output: Output,
        config: Config = None,
        threads: Threads = None,
        overwrite: Overwrite = False,
        **options: Any,
    ) -> None:
        run_job(name, options | ({"inputs": inputs} if inputs else {}), output, config, threads, overwrite)

    command.__name__, command.__doc__ = name, summary
    return command


run = with_options(JobSettings, method="denoiser", first=FIRST_OF_A_RUN)(
    _command(
        "run",
        "Turn a CEST scan into maps and a report. Several inputs are taken as B1 levels or repeats of one examination.",
    )
)
fit = with_options(JobSettings, without=_NOT_IN_FIT, first=FIRST_OF_A_RUN)(
    _command("fit", "Fit a table of Z-spectra, or fit images without motion correction and denoising.")
)
denoise = with_options(
    *_ONE_STEP, PresetOptions, DenoiseOptions, CheckOptions, without=_NOT_IN_ONE_STEP, method="denoiser"
)(_command("denoise", "Denoise a scan, or several scans of one examination together."))
motion = with_options(*_ONE_STEP, without=_NOT_IN_ONE_STEP)(_command("motion", "Correct a scan for rigid motion."))
recon = with_options(*_ONE_STEP, PresetOptions, ReconOptions, without=_NOT_IN_ONE_STEP, method="recon_method")(
    _command("recon", "Reconstruct images from Cartesian k-space, ready for cestkit run.")
)
