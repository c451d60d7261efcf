"""The error that denoising leaves in a typical voxel, from which the maps' standard errors follow."""

import numpy as np

from cestkit.denoising.region import Region
from cestkit.denoising.restore import COARSE_VOXELS
from cestkit.denoising.subspace import Subspace
from cestkit.numerics.lowrank import descending_eigh

_UNSEEN_LOSS = 1.5
"""Detail under the noise edge is lost without showing in the gain. This factor on the variance is empirical."""
_HIDDEN_ARTIFACTS = 4.0
"""The smoothing errs toward calling an artifact a line. This weight is empirical, like the last."""
_MOST_MODES = 32
_DECIMALS = 4  # so that they are the same once stored as text


def leftover_covariance(
    subspace: Subspace, passed: np.ndarray, noise: np.ndarray, region: Region, artifact_factor: np.ndarray
) -> np.ndarray:
    """(frame, frame), for a noise of 1.

    A Wiener filter's error, lost signal included, has the covariance of the noise times the filter's gain.

    Parameters
    ----------
    passed : (rank, rank), that gain: how a voxel's denoised scores follow its own noisy ones.
    noise : (voxel, a few) components without signal.
    artifact_factor : (voxel,), the whole noise over its thermal part.
    """
    coarse = region.local_mean(noise, COARSE_VOXELS)
    coarse_share = float(np.mean(coarse * noise) / (np.mean(noise * noise) + 1e-30))
    # Artifacts are alike in neighbors, so no filter in space tells them from signal.
    artifact_share = float(np.mean(1 - artifact_factor**-2))
    white_share = 1 / region.voxels_in_blur(COARSE_VOXELS)
    unfiltered = max(min(coarse_share, artifact_share + white_share), white_share) / 2
    in_scores = passed + unfiltered * (np.eye(len(passed)) - passed)
    in_maps = subspace.spectra.T @ in_scores @ subspace.spectra
    return _UNSEEN_LOSS * in_maps + (1 + _HIDDEN_ARTIFACTS * artifact_share) * subspace.uncertainty


def as_modes(covariance: np.ndarray) -> np.ndarray:
    """(mode, frame): spectra whose sum, with standard normal weights, has about this covariance (frame, frame)."""
    values, vectors = descending_eigh((covariance + covariance.T) / 2)
    modes = vectors[:, :_MOST_MODES] * np.sqrt(np.maximum(values[:_MOST_MODES], 0))
    return modes.T.round(_DECIMALS)
