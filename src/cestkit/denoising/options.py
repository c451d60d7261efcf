"""Options of the denoisers."""

from typing import Literal

from pydantic import Field, PositiveInt

from cestkit.data.options import Options

Method = Literal["grouped", "pca"]
RankRule = Literal["malinowski", "median", "nelson"]
Center = Literal["spectrum", "voxel"]


class DenoiseOptions(Options):
    """Denoising"""

    denoiser: Literal[Method, "none"] = Field(
        "grouped",
        description="The denoising method: within groups of similar voxels (grouped), by PCA of the whole image "
        "as published (pca), or not at all.",
    )
    rank: RankRule | PositiveInt = Field(
        "malinowski", description="PCA: the number of components to keep, or the criterion that chooses it."
    )
    center: Center = Field(
        "spectrum",
        description="PCA: subtract the mean spectrum first, like Breitling et al., or each voxel's mean, like "
        "Döpfert et al.",
    )


class CheckOptions(Options):
    """Lesion check"""

    check: bool = Field(
        False,
        description="Add simulated lesions of several sizes and contrasts to a copy of the scan, and report how "
        "much of each survives denoising.",
    )
    check_ppm: float = Field(3.5, description="The offset of the simulated lesions' peak, in ppm.")


DENOISE_DEFAULTS, CHECK_DEFAULTS = DenoiseOptions(), CheckOptions()
COLUMNS_EXPLAINED = (
    "Each row is a spherical lesion with a peak of that height in Z, added to a copy of this scan. The standard "
    "errors say how far the peak stands out in the lesion's mean before denoising; below about 10, a small lesion "
    "loses much of it. The last columns are the fraction of the peak that each denoiser keeps."
)
"""The caption of the lesion check's table."""
