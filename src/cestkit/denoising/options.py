"""Options of the denoisers."""

from typing import Literal

from pydantic import Field, PositiveInt

from cestkit.data.options import Options

Method = Literal["grouped", "pca"]
RankRule = Literal["malinowski", "median", "nelson"]
Center = Literal["spectrum", "voxel"]


class DenoiseOptions(Options):
    """Denoising"""

    denoiser: Literal[Method, "none"] = Field("grouped", description="The default denoiser, the papers' PCA, or none.")
    rank: RankRule | PositiveInt = Field("malinowski", description="PCA: the number of components, or the rule for it.")
    center: Center = Field(
        "spectrum", description="PCA: remove the mean spectrum (Breitling) or each voxel's mean (Döpfert)."
    )


class CheckOptions(Options):
    """Lesion check"""

    check: bool = Field(
        False, description="Plant small peaks in the scan, and report how much of them denoising keeps."
    )
    check_ppm: float = Field(3.5, description="The offset of the planted peaks.")


DENOISE_DEFAULTS, CHECK_DEFAULTS = DenoiseOptions(), CheckOptions()
