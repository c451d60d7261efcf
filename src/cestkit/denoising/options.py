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
        False,
        description="Plant small, wide, faint and clear lesions in the scan, and report how much denoising keeps.",
    )
    check_ppm: float = Field(3.5, description="The offset of the planted peaks.")


DENOISE_DEFAULTS, CHECK_DEFAULTS = DenoiseOptions(), CheckOptions()
COLUMNS_EXPLAINED = (
    "Each row is a ball with a peak of that height in Z, planted in this scan. "
    "The standard errors say how far the peak stands out in the ball's mean before denoising: under about 10, "
    "a small ball loses much of it. "
    "The last columns are the share of the peak that each denoiser keeps, where 1 is all."
)
"""The caption of the lesion check's table."""
