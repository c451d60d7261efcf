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
        description="What was scanned, which is simulated to choose the maps. By default a liquid if the spectra show "
        "no MT, muscle if the offsets suit only phosphocreatine, and else brain.",
    )
    power: Power | None = Field(
        None, description="Stands in for an unknown B1 when the maps are chosen. By default the water line tells."
    )


class PlanOptions(TrainOptions):
    """Protocol and tissue"""

    offsets: str | Numbers | None = Field(
        None, description="The offsets in ppm: a list such as -6:0.25:6, or a file of one. M0 may be among them."
    )
    larmor_mhz: float | None = Field(None, gt=0, description="The scanner's frequency.")
    b1_ut: Numbers = Field((), description="The amplitude of the saturation. Give several to compare them.")
    saturation_s: Numbers = Field((), description="Its length. Give several to compare them.")
    sequence: File = Field(None, description="A Pulseq file, in place of the offsets, the amplitude and the length.")
    pools: File = Field(
        None, description="The tissue: a shipped one such as muscle or tumor, or a YAML file. By default gray matter."
    )
    pool_values: Words = Field((), description="Values that replace those of the tissue, each as in water_t1=1.5.")
    snr: float = Field(100, ge=5, le=1e5, description="The signal of M0 over the noise of one image, in one voxel.")
