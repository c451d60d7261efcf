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
    pulse_s: float | None = Field(None, gt=0, description="The length of one saturation pulse.")
    duty_cycle: float | None = Field(None, gt=0, le=1, description="A pulse's share of itself and the pause after it.")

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
        None, description="The saturation offsets: a list, a range such as -5:0.25:5, or a text, .seq or .mat file."
    )
    offset_unit: Literal["ppm", "hz"] | None = Field(None, description="The unit of the offsets, if not ppm.")
    offset_repeats: int = Field(1, ge=1, le=10_000, description="How often the scan runs through its list of offsets.")
    larmor_mhz: float | None = Field(None, gt=0, description="The scanner's frequency, if no header gives it.")
    nucleus: Nucleus | None = Field(None, description="The nucleus, if not 1H and no header gives it.")
    saturation_s: float | None = Field(None, gt=0, description="The length of the whole saturation.")
    flip_deg: float | None = Field(None, gt=0, le=180, description="The one excitation of each fingerprint frame.")
    m0: File = Field(None, description="A separate M0: one image, or one for each offset.")
    m0_frames: str | Numbers | None = Field(None, description="The frames that are M0, counted from 0.")
    normalized: bool = Field(False, description="The input is Z already.")
    series: int | None = Field(None, description="The series number, where a DICOM folder holds several.")
    table_layout: Literal["rows", "columns"] | None = Field(
        None, description="Whether a table's spectra are its rows or its columns, if that is not evident."
    )
    third_axis: Literal["kz", "slices"] | None = Field(
        None, description="Whether the third axis of a k-space array is kz or 2-D slices, if that is not evident."
    )


class MapUnitOptions(Options):
    """Units of maps"""

    b0_unit: B0Unit | None = Field(None, description="The unit of `b0_map`; raw is Siemens' phase difference.")
    b0_delta_te_ms: float | None = Field(
        None, gt=0, description="The echo time difference of a B0 map that is a phase."
    )
    b1_unit: B1Unit | None = Field(None, description="The unit of `b1_map`.")
    t1_unit: T1Unit | None = Field(None, description="The unit of `t1_map`.")
    t2_unit: T1Unit | None = Field(None, description="The unit of `t2_map`.")
