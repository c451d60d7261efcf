"""cestkit plan"""

from typing import Any

from cestkit.cli.console import say, show_table
from cestkit.cli.flags import Output, Overwrite, with_options
from cestkit.pipeline.settings import PlanSettings

_SHOWN = ("map", "b1_ut", "saturation_s", "default", "specificity", "size", "error", "voxels")


@with_options(PlanSettings, without=("power",))
def plan(*, output: Output, overwrite: Overwrite = False, **options: Any) -> None:
    """Simulate a protocol before you scan: which maps it gives, how specific they are, and how noisy."""
    settings = PlanSettings.checked(**options)
    from cestkit.jobs.plan import write_plan

    rows = write_plan(output, settings, overwrite=overwrite)
    show_table([{name: row[name] for name in _SHOWN} for row in rows])
    say(
        "\ndefault: whether cestkit run makes this map without being asked.\nspecificity: above 1, the map "
        "responds more to its own pool than to the rest of the tissue.\nsize: the map's value in the simulated "
        f"tissue.\nerror: its standard deviation in one voxel without denoising, at an SNR of {settings.snr:g} in "
        "M0.\nvoxels: how many each of two regions needs to show a difference of 10 %.\nThe full table is "
        f"{output / 'plan.csv'}"
    )
    if (output / "plan.png").exists():
        say(f"The plot is {output / 'plan.png'}")
