"""Options that name a spin system and a sequence."""

from typing import Annotated, Literal

from pydantic import Field

from cestkit.data.options import Listed, Numbers, Options
from cestkit.io.options import File, TrainOptions

Signal = Literal["longitudinal", "transverse"]
Words = Annotated[tuple[str, ...], Listed]


class SpinOptions(Options):
    """Spins and sequence"""

    pools: File = Field(
        None, description="The pool model: a Pulseq-CEST YAML file, or a built-in one such as creatine."
    )
    pool_values: Words = Field((), description="Change values of the pool model, each written as in water_t1=2.85.")
    sequence: File = Field(None, description="The Pulseq file of the sequence.")
    signal: Signal = Field(
        "longitudinal",
        description="Which magnetization a readout measures. Choose transverse if the Pulseq file contains the "
        "excitation pulses.",
    )


class SpectrumOptions(TrainOptions, SpinOptions):
    """Saturation, in place of a sequence"""

    offsets: str | None = Field(None, description="The offsets in ppm: a list such as -6:0.25:6, or a file of one.")
    b1_ut: Numbers = Field((), description="The saturation B1 in µT. Repeat the option for several spectra.")
    saturation_s: float | None = Field(None, gt=0, description="The total saturation time in seconds.")
    larmor_mhz: float | None = Field(
        None, gt=0, description="The Larmor frequency in MHz, if it differs from that of the pool model."
    )
