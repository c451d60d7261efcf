"""What each denoising method hands back."""

from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Estimate:
    """Denoised `rows` (voxel, frame).

    Attributes
    ----------
    voxel_noise, frame_noise : their product is the standard deviation of the input's noise.
    leftover : (frame, frame), the covariance of a typical row's error, for a noise of 1.
    artifact_factor : (voxel,), the noise over its thermal part.
    is_rician_corrected : whether the bias of magnitudes was removed.
    """

    rows: np.ndarray
    rank: int
    eigenvalues: np.ndarray
    voxel_noise: np.ndarray
    frame_noise: np.ndarray
    leftover: np.ndarray
    artifact_factor: np.ndarray | float = 1.0
    is_rician_corrected: bool = False

    def at_frames(self, frames: np.ndarray) -> "Estimate":
        """With what is known of each frame taken at these indices. The caller replaces the rows."""
        return replace(self, frame_noise=self.frame_noise[frames], leftover=self.leftover[np.ix_(frames, frames)])
