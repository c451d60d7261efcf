"""Options of the reconstruction."""

from typing import Literal

from pydantic import Field

from cestkit.data.options import Options
from cestkit.numerics.options import PatternOptions


class ReconOptions(Options):
    """Reconstruction"""

    recon_method: Literal["subspace", "svt", "fft"] = Field(
        "subspace",
        description="How k-space is reconstructed: in a spectral subspace learned from the scan (subspace), by "
        "the singular value thresholding of Döpfert et al. (svt), or by zero filling (fft).",
    )


class DesignOptions(PatternOptions):
    """Scan design"""

    partitions: int = Field(1, ge=1, le=512, description="The number of steps along the third axis of a 3-D scan.")
    frames: int = Field(17, ge=1, le=1000, description="The number of offsets.")


RECON_DEFAULTS = ReconOptions()
