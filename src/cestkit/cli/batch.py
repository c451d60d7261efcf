"""cestkit batch"""

from collections import Counter
from pathlib import Path
from typing import Any

from cestkit.batch.options import ClusterOptions
from cestkit.cli.console import progress_display, say
from cestkit.cli.flags import FIRST_OF_A_RUN, Config, Output, Overwrite, Threads, with_options
from cestkit.jobs.settings import JobSettings


@with_options(ClusterOptions, JobSettings, first=("workers", *FIRST_OF_A_RUN))
def batch(
    source: Path,
    /,
    *,
    output: Output,
    config: Config = None,
    threads: Threads = None,
    overwrite: Overwrite = False,
    **options: Any,
) -> int:
    """Process a cohort. If you run it again, only new, changed or failed scans are processed.

    Parameters
    ----------
    source
        A table with a row for each scan, or a folder of NIfTI files with JSON sidecars.
    """
    from cestkit.batch.run import run_batch

    counts: Counter[str] = Counter()
    with progress_display() as progress:

        def on_scan(outcome: Any, total: int) -> None:
            counts[outcome.status] += 1
            say(f"{outcome.name}: {outcome.status}. {outcome.cause}".rstrip())
            progress("scans", counts.total() / total)

        progress("scans", 0)
        run_batch(source, output, config=config, overwrite=overwrite, threads=threads, on_scan=on_scan, **options)
    say(f"\n{', '.join(f'{count} {status}' for status, count in counts.items())}: open {output / 'index.html'}")
    return int("failed" in counts)
