"""cestkit plan"""

from typing import Any

from cestkit.cli.console import say, show_table
from cestkit.cli.flags import Output, Overwrite, with_options
from cestkit.pipeline.settings import PlanSettings

_SHOWN = ("map", "b1_ut", "saturation_s", "default", "specificity", "size", "error", "voxels")


@with_options(PlanSettings, without=("power",))
def plan(*, output: Output, overwrite: Overwrite = False, **options: Any) -> None:
    """Before the scan: which maps a protocol gives, how well they follow their pools, and how noisy they are."""
    settings = PlanSettings.checked(**options)
    from cestkit.jobs.plan import write_plan

    rows = write_plan(output, settings, overwrite=overwrite)
    show_table([{name: row[name] for name in _SHOWN} for row in rows])
    say(
        f"\nThe error is that of one voxel without denoising, at an SNR of {settings.snr:g} in M0. Two regions of so "
        f"many voxels show a change of 10 %.\nThe table, with the reasons, is {output / 'plan.csv'}"
    )
    if (output / "plan.png").exists():
        say(f"The plot is {output / 'plan.png'}")
