"""What one command tells the next about a series, so that a chain of them gives what a whole run gives."""

from dataclasses import dataclass, field, replace

import numpy as np

from cestkit.data.brief import Brief


@dataclass(frozen=True, eq=False, repr=False)
class Processing(Brief):
    """The findings of earlier steps that are not in the images themselves.

    Attributes
    ----------
    mask : (x, y, z) the voxels that were denoised, which are the mask unless another is given.
    left_slab : (x, y, z) the voxels that moved out of the imaged volume.
    corrupt_frames : indices of the frames that motion correction could not repair.
    leftover : (mode, frame) the error that denoising left, in units of the scan's `noise`: it is the sum of these
        spectra with standard normal weights. A separate M0 image is the first frame. Empty if it is unknown.
    methods : what the earlier commands did, as sentences for a manuscript.
    """

    mask: np.ndarray | None = None
    left_slab: np.ndarray | None = None
    corrupt_frames: tuple[int, ...] = ()
    leftover: np.ndarray = field(default_factory=lambda: np.empty(0))
    methods: str = ""

    def for_other_frames(self) -> "Processing":
        """Without what is stated frame by frame, for frames that are averaged or joined."""
        return replace(self, corrupt_frames=(), leftover=np.empty(0))
