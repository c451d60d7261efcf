"""Options that name a spin system and a sequence."""

from typing import Annotated, Literal

from pydantic import Field

from cestkit.data.options import Listed, Numbers, Options
from cestkit.io.options import File, TrainOptions

Signal = Literal["longitudinal", "transverse"]
Words = Annotated[tuple[str, ...], Listed]


class SpinOptions(Options):
    """Spins and sequence"""

    pools: File = Field(None, description="A YAML file of Pulseq-CEST, or a shipped system such as creatine.")
    pool_values: Words = Field((), description="Values that replace those of the pools, each as in water_t1=2.85.")
    sequence: File = Field(None, description="The Pulseq file that is played.")
    signal: Signal = Field(
        "longitudinal",
        description="What a readout measures. It is transverse if the sequence plays its own excitation.",
    )


class SpectrumOptions(TrainOptions, SpinOptions):
    """Saturation, in place of a sequence"""

    offsets: str | None = Field(None, description="The offsets in ppm: a list such as -6:0.25:6, or a file of one.")
    b1_ut: Numbers = Field((), description="The amplitude. Give it again for each further spectrum.")
    saturation_s: float | None = Field(None, gt=0, description="The length of the whole saturation.")
    larmor_mhz: float | None = Field(None, gt=0, description="The scanner's frequency, if not that of the pools.")
