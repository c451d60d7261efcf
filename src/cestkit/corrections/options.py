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
        description="How signal drift between several M0 images is estimated: as smooth in space or, like "
        "Breitling et al., in each voxel.",
    )
    b0_correction: bool = Field(True, description="Correct the spectra for B0.")
    b0_check: bool = Field(
        True, description="Reject a B0 map that contradicts the scan, such as one with the wrong sign."
    )
    b1_ut: Annotated[tuple[PositiveFloat, ...], Listed] = Field(
        (),
        description="The nominal saturation B1 in µT, one value for each input, if no header gives it. Inputs "
        "with the same B1 are treated as repeats.",
    )
    b1_target_ut: float | None = Field(
        None,
        gt=0,
        description="The B1 in µT to which the results are corrected. By default, the mean of the B1 levels.",
    )
    b1_on: Literal["maps", "z"] = Field(
        "maps", description="Whether B1 correction is applied to the contrast maps or to the Z-spectra."
    )
    repeats: Literal["average", "apart", "pooled"] = Field(
        "average",
        description="What to do with repeated scans: average them if they agree (average), analyze each "
        "separately (apart), or average them even if they differ (pooled).",
    )
