"""What each denoising method hands back."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Estimate:
    """Denoised rows (voxel, frame). The noise's standard deviation is `voxel_noise` times `frame_noise`.

    That is `artifact_factor` (voxel,) times what thermal noise alone would give.
    """

    rows: np.ndarray
    rank: int
    eigenvalues: np.ndarray
    voxel_noise: np.ndarray
    frame_noise: np.ndarray
    artifact_factor: np.ndarray | float = 1.0
