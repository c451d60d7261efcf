"""Options of the readers."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from cestkit.data.options import Listed, Nucleus, Numbers, Options, PulseShape


def _as_text(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value


class IsFile:
    """Marks an option that may name a file, so that relative paths can be resolved and the file hashed."""


File = Annotated[str | None, BeforeValidator(_as_text), IsFile]
Files = Annotated[tuple[Annotated[str, BeforeValidator(_as_text)], ...], Listed, IsFile]
FileOrList = Annotated[str | Numbers | None, BeforeValidator(_as_text), IsFile]
B0Unit = Literal["ppm", "hz", "rad/s", "rad", "raw"]
B1Unit = Literal["relative", "percent"]
T1Unit = Literal["s", "ms"]


class TrainOptions(Options):
    """Pulse trains"""

    pulse_shape: PulseShape | None = Field(None, description="The shape of the saturation pulses. B1 is their RMS.")
    pulses: int | None = Field(None, ge=1, le=100_000, description="The number of pulses in one saturation.")
    pulse_s: float | None = Field(None, gt=0, description="The duration of one saturation pulse in seconds.")
    duty_cycle: float | None = Field(
        None, gt=0, le=1, description="The duty cycle of the pulse train, as a fraction of 1."
    )

    @property
    def train(self) -> dict[str, Any]:
        """These options as keywords."""
        return self.model_dump(include=set(TrainOptions.model_fields))

    @property
    def train_s(self) -> float | None:
        """The length of the whole saturation, if these options tell it."""
        if self.pulses and self.pulse_s and (self.duty_cycle or self.pulses == 1):
            return round(self.pulse_s * (1 + (self.pulses - 1) / (self.duty_cycle or 1)), 6)
        return None


class ReadOptions(TrainOptions):
    """Reading"""

    offsets: FileOrList = Field(
        None,
        description="The saturation offset of each image, in the order of acquisition: a list, a range such as "
        "-5:0.25:5, or a text, Pulseq or MATLAB file. It is needed unless the scan's own files list "
        "them.",
    )
    offset_unit: Literal["ppm", "hz"] | None = Field(None, description="The unit of the offsets, if not ppm.")
    offset_repeats: int = Field(1, ge=1, le=10_000, description="How many times the scan repeats its list of offsets.")
    larmor_mhz: float | None = Field(
        None, gt=0, description="The Larmor frequency in MHz, such as 128 at 3 T or 298 at 7 T, if no header gives it."
    )
    nucleus: Nucleus | None = Field(None, description="The nucleus, if not 1H and no header gives it.")
    saturation_s: float | None = Field(
        None, gt=0, description="The total saturation time in seconds, if no header gives it."
    )
    flip_deg: float | None = Field(
        None, gt=0, le=180, description="Fingerprinting: the flip angle of each image's excitation, in degrees."
    )
    m0: File = Field(
        None,
        description="The unsaturated image M0, if it is a separate file: one image, or one for each offset. By "
        "default, the scan's images far from water serve as M0.",
    )
    m0_frames: str | Numbers | None = Field(None, description="Which of the scan's images are M0, counted from 0.")
    normalized: bool = Field(False, description="The input is already divided by M0.")
    series: int | None = Field(None, description="The number of the DICOM series, if the folder holds several.")
    table_layout: Literal["rows", "columns"] | None = Field(
        None, description="Whether a table's spectra are its rows or its columns, if that is not evident."
    )
    third_axis: Literal["kz", "slices"] | None = Field(
        None, description="Whether the third axis of a k-space array is kz or 2-D slices, if that is not evident."
    )


class MapUnitOptions(Options):
    """Units of maps"""

    b0_unit: B0Unit | None = Field(
        None, description="The unit of `b0_map`. Choose raw for a Siemens phase difference image."
    )
    b0_delta_te_ms: float | None = Field(
        None, gt=0, description="The difference of the echo times in ms, if the B0 map is a phase difference."
    )
    b1_unit: B1Unit | None = Field(None, description="The unit of `b1_map`.")
    t1_unit: T1Unit | None = Field(None, description="The unit of `t1_map`.")
    t2_unit: T1Unit | None = Field(None, description="The unit of `t2_map`.")
