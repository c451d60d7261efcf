"""What a reader of k-space returns beyond the samples."""

from dataclasses import dataclass

import numpy as np

from cestkit.io.stored import Stored


@dataclass(frozen=True, eq=False)
class StoredKSpace(Stored):
    """`noise_covariance`, `coil_reference` and `image_shape` are as in `KSpace`.

    Attributes
    ----------
    separate_slices : whether the third axis holds 2-D slices, or None if the format does not say.
    stated_mhz : the frequency in the header, which may be that of protons even where another nucleus was measured.
    field_t : the nominal field strength, which only serves to tell those two apart.
    """

    separate_slices: bool | None = None
    noise_covariance: np.ndarray | None = None
    coil_reference: np.ndarray | None = None
    image_shape: tuple[int, int, int] | None = None
    stated_mhz: float | None = None
    field_t: float | None = None
