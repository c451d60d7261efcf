"""Options of the reconstruction."""

from typing import Literal

from pydantic import Field

from cestkit.data.options import Options


class ReconOptions(Options):
    recon_method: Literal["subspace", "svt", "fft"] = Field(
        "subspace", description="From k-space: the default, Döpfert's singular value thresholding, or zero filling."
    )


RECON_DEFAULTS = ReconOptions()
