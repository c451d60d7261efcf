"""cestkit design"""

from typing import Any

from cestkit.cli.console import say
from cestkit.cli.flags import Output, Overwrite, with_options
from cestkit.reconstruction.options import DesignOptions


@with_options(DesignOptions)
def design(*, output: Output, overwrite: Overwrite = False, **options: Any) -> None:
    """Design an undersampled hyperpolarized scan: a table of k-space lines and flip angles for the scanner."""
    given = DesignOptions.checked(**options)
    from cestkit.io.cells import write_rows
    from cestkit.numerics.sampling import sampling_pattern
    from cestkit.outputs.folder import replacing
    from cestkit.reconstruction.design import acquisition_table, signal_per_line

    sampled = sampling_pattern(
        (given.size, given.partitions), given.frames, given.lines, given.center_lines, seed=given.seed
    )
    with replacing(output, {"command": "design", "settings": given.model_dump()}, overwrite=overwrite) as stage:
        write_rows(stage / "shots.csv", acquisition_table(sampled))
    gain = signal_per_line(given.lines) / signal_per_line(given.size * given.partitions)
    say(f"Each line has {gain:.2f} times the signal of a fully sampled scan. The table is {output / 'shots.csv'}")
