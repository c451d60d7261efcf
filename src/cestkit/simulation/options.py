"""Options of the simulators."""

from pydantic import Field

from cestkit.io.options import File, FileOrList, TrainOptions
from cestkit.numerics.options import PatternOptions


class BrainOptions(TrainOptions):
    """Simulated brain"""

    slices: int = Field(12, ge=1, le=256, description="The number of slices of 104 x 128 voxels.")
    b1_ut: float = Field(0.6, gt=0, description="The nominal saturation B1 in µT.")
    offsets: FileOrList = Field(None, description="The offsets in ppm, such as -6:0.25:6. An M0 comes before them.")
    saturation_s: float | None = Field(None, gt=0, description="The length of the whole saturation, if not 3.5 s.")
    larmor_mhz: float = Field(298.0, gt=0, description="The Larmor frequency in MHz.")
    noise: float = Field(0.01, ge=0, description="The level of Rician noise, as a fraction of the brain's mean M0.")
    motion: float = Field(1.0, ge=0, description="The size of the head's motion: 1 is about a millimeter, 0 is none.")
    artifacts: float = Field(
        0.0, ge=0, description="Pulsation, ghosts and gain fluctuations: 1 is typical of a living subject, 0 is none."
    )
    seed: int = Field(0, ge=0, description="The random seed for the head, its motion and the noise.")
    sequence: File = Field(
        None, description="A Pulseq file to simulate. By default, its frequency and one slice are then used."
    )


class XenonOptions(PatternOptions):
    """Simulated xenon phantom"""

    noise: float = Field(0.04, ge=0, description="The noise of a k-space sample; 0.04 gives about the paper's SNR.")


BRAIN_DEFAULTS = BrainOptions()
