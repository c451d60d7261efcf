"""cestkit calibrate"""

from typing import Any

from cestkit.cli.console import say
from cestkit.cli.flags import Inputs, Output, Overwrite, with_options
from cestkit.data.errors import CestError
from cestkit.io.options import ReadOptions
from cestkit.jobs.settings import job_settings
from cestkit.pipeline.calibrate_options import CalibrateOptions

_FOR_IMAGES = ("nucleus", "m0", "series", "third_axis")


@with_options(CalibrateOptions, ReadOptions, without=_FOR_IMAGES)
def calibrate(*inputs: Inputs, output: Output, overwrite: Overwrite = False, **options: Any) -> None:
    """Make a pH calibration from a table of spectra with known pH."""
    own = {name: options.pop(name) for name in CalibrateOptions.model_fields if name in options}
    given, settings = CalibrateOptions.checked(**own), job_settings(options | {"inputs": inputs})
    from cestkit.contrasts.ph import FILE_NAME
    from cestkit.io.cells import write_rows
    from cestkit.jobs.job import Job
    from cestkit.jobs.reading import are_tables, read_tables
    from cestkit.outputs.folder import replacing
    from cestkit.pipeline.calibrate import calibrate_ph

    if not are_tables(settings):
        raise CestError("A calibration is made from a table with a spectrum and a pH for each sample, not from images.")
    found, job = calibrate_ph(read_tables(settings), **given.model_dump()), Job(settings, "calibrate")
    provenance = job.identity | {"calibration": given.model_dump()}
    with replacing(output, provenance, overwrite=overwrite, inputs=job.protected) as stage:
        found.calibration.write(stage / FILE_NAME)
        write_rows(stage / "samples.csv", found.rows)
    calibration = found.calibration
    say(f"{calibration.samples} of {len(found.rows)} samples show both peaks, in a ratio that follows pH steadily.")
    say(f"They cover {calibration.conditions}.")
    say(f"The leave-one-out RMS error is {calibration.left_out_rms:.3f} pH units.")
    say(f"The calibration is {output / FILE_NAME}")
