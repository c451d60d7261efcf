"""What a run may be told of its sample, and the options of `plan`."""

from typing import Literal

from pydantic import Field

from cestkit.data.options import Numbers, Options
from cestkit.io.options import File, TrainOptions
from cestkit.physics.options import Words

Sample = Literal["brain", "tumor", "muscle", "liquid"]
Power = Literal["low", "high"]


class SampleOptions(Options):
    """Choice of maps"""

    sample: Sample | None = Field(
        None,
        description="The kind of sample. It is simulated to decide which maps are specific enough to make. By "
        "default, a liquid if the spectra show no MT, muscle if the offsets cover only "
        "phosphocreatine, and otherwise brain.",
    )
    power: Power | None = Field(
        None,
        description="Whether the saturation power was low or high, for that simulation, if B1 is unknown. By "
        "default, it is judged from the width of the water line.",
    )


class PlanOptions(TrainOptions):
    """Protocol and tissue"""

    offsets: str | Numbers | None = Field(
        None, description="The offsets in ppm: a list such as -6:0.25:6, or a file of one. M0 may be among them."
    )
    larmor_mhz: float | None = Field(
        None, gt=0, description="The Larmor frequency in MHz, such as 128 at 3 T or 298 at 7 T."
    )
    b1_ut: Numbers = Field((), description="The saturation B1 in µT. Give several values to compare them.")
    saturation_s: Numbers = Field(
        (), description="The saturation time in seconds. Give several values to compare them."
    )
    sequence: File = Field(None, description="A Pulseq file, in place of the offsets, B1 and the saturation time.")
    pools: File = Field(
        None,
        description="The tissue to simulate: a built-in one such as muscle or tumor, or a YAML file. By default, "
        "gray matter.",
    )
    pool_values: Words = Field((), description="Change values of the tissue, each written as in water_t1=1.5.")
    snr: float = Field(100, ge=5, le=1e5, description="The signal-to-noise ratio of one voxel in the M0 image.")
