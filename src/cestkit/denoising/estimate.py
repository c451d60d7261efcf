"""What each denoising method hands back."""

from dataclasses import dataclass, replace

import numpy as np

from cestkit.numerics.lowrank import descending_eigh

_EXACT_MODES, _MIXED_MODES = 96, 32
_DECIMALS = 4  # so that the modes are the same once stored as text


@dataclass(frozen=True, eq=False)
class Estimate:
    """Denoised `rows` (voxel, frame).

    Attributes
    ----------
    voxel_noise, frame_noise : their product is the standard deviation of the input's noise.
    leftover : (frame, frame), the covariance of a typical row's error, for a noise of 1.
    artifact_factor : (voxel,), the noise over its thermal part.
    is_rician_corrected : whether the bias of magnitudes was removed.
    is_smoothed : whether the components were smoothed along the offsets.
    """

    rows: np.ndarray
    rank: int
    eigenvalues: np.ndarray
    voxel_noise: np.ndarray
    frame_noise: np.ndarray
    leftover: np.ndarray
    artifact_factor: np.ndarray | float = 1.0
    is_rician_corrected: bool = False
    is_smoothed: bool = False

    def at_frames(self, frames: np.ndarray) -> "Estimate":
        """With what is known of each frame taken at these indices. The caller replaces the rows."""
        return replace(self, frame_noise=self.frame_noise[frames], leftover=self.leftover[np.ix_(frames, frames)])

    def error_modes(self) -> np.ndarray:
        """(mode, frame): spectra whose sum, with standard normal weights, has the covariance `leftover`.

        The weak modes of a long series are mixed at random into a few, which keeps their variance on average.
        """
        values, vectors = descending_eigh((self.leftover + self.leftover.T) / 2)
        modes = (vectors * np.sqrt(np.maximum(values, 0))).T
        if len(modes) > _EXACT_MODES + _MIXED_MODES:
            mixing = np.random.default_rng(0).standard_normal((_MIXED_MODES, len(modes) - _EXACT_MODES))
            modes = np.vstack([modes[:_EXACT_MODES], mixing @ modes[_EXACT_MODES:] / np.sqrt(_MIXED_MODES)])
        modes = modes.round(_DECIMALS)
        return modes[modes.any(1)]
