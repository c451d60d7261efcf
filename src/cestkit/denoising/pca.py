"""Global PCA, as in Breitling et al. 2019 and Döpfert et al. 2014 (equations 1 to 5)."""

import numpy as np

from cestkit.data.errors import UnsupportedError
from cestkit.denoising.estimate import Estimate
from cestkit.denoising.noise import voxel_noise
from cestkit.denoising.options import Center, RankRule
from cestkit.denoising.rank import choose_rank
from cestkit.denoising.region import Region
from cestkit.numerics.lowrank import principal_axes

_FEWEST_FRAMES_FOR_A_RULE = 8


def pca(rows: np.ndarray, region: Region, rank: RankRule | int, center: Center) -> Estimate:
    """Project the centered Casorati matrix on its first eigenvectors, and add the mean back.

    Döpfert's covariance is voxel by voxel. The frame-by-frame one used here has the same projection.
    """
    voxels, frames = rows.shape
    if isinstance(rank, int) and rank >= min(voxels - 1, frames - (center == "voxel")):
        raise UnsupportedError(f"A rank of {rank} would keep all there is in {voxels} voxels and {frames} frames.")
    if isinstance(rank, str) and (frames < _FEWEST_FRAMES_FOR_A_RULE or voxels < 2 * frames):
        raise UnsupportedError(
            f"{voxels} voxels and {frames} frames are too few to choose a rank: give `rank` a number."
        )
    mean = rows.mean(0 if center == "spectrum" else 1, np.result_type(rows, float), keepdims=True).astype(rows.dtype)
    centered = rows - mean
    moments, vectors = principal_axes(centered)
    eigenvalues = moments * voxels / (frames - 1)  # both papers divide by the number of offsets less one
    count = rank if isinstance(rank, int) else choose_rank(eigenvalues, rank)
    kept = vectors[:, :count].astype(rows.dtype)
    clean = centered @ kept @ kept.conj().T + mean
    passed = (kept @ kept.conj().T).real + (center == "voxel") / frames
    return Estimate(clean, count, eigenvalues, voxel_noise(centered, region), np.ones(frames), passed)
