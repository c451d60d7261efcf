"""Options of the corrections."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from cestkit.data.options import Listed, Options

M0Drift = Literal["smooth", "voxel"]


class MotionOptions(Options):
    """Motion"""

    motion: bool = Field(True, description="Correct rigid motion.")


class FieldOptions(Options):
    """Field corrections and repeats"""

    m0_drift: M0Drift = Field(
        "smooth",
        description="Take the drift between M0 images to be smooth in space, or as Breitling does from each voxel.",
    )
    b0_correction: bool = Field(True, description="Correct B0, from a map or else from the water line.")
    b0_check: bool = Field(True, description="Set a B0 map aside if the scan contradicts it, as with the wrong sign.")
    b1_ut: Annotated[tuple[PositiveFloat, ...], Listed] = Field(
        (), description="The nominal B1 of each input, in order. Inputs with the same B1 are repeats."
    )
    b1_target_ut: float | None = Field(None, gt=0, description="The B1 to correct to. By default the levels' mean.")
    b1_on: Literal["maps", "z"] = Field("maps", description="Correct B1 on the contrast maps, or on the spectra.")
    repeats: Literal["average", "apart", "pooled"] = Field(
        "average", description="Average repeats where they agree, keep all apart, or average even where they differ."
    )
