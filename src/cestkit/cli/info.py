"""cestkit info"""

from typing import Any

from cestkit.cli.console import say, show_pairs
from cestkit.cli.flags import Config, Inputs, with_options
from cestkit.io.options import ReadOptions
from cestkit.jobs.settings import job_settings


@with_options(ReadOptions)
def info(*inputs: Inputs, config: Config = None, **options: Any) -> None:
    """Show how a scan is read: its size, offsets, M0 and saturation. Nothing is processed."""
    settings = job_settings(options | ({"inputs": inputs} if inputs else {}), config)
    from cestkit.jobs.reading import are_tables, read_scans, read_tables
    from cestkit.pipeline.describe import describe

    scans = [table.spectra for table in read_tables(settings)] if are_tables(settings) else read_scans(settings)
    for number, scan in enumerate(scans, 1):
        say(inputs[number - 1] if len(inputs) == len(scans) else f"Series {number}")
        show_pairs(describe(scan).items())
