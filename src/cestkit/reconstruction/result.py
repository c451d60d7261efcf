"""What a reconstruction gives. Runs on images need only this, and not the slow imports of the methods."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from cestkit.data.kspace import KSpace
from cestkit.data.series import Series


@dataclass(frozen=True, eq=False, repr=False)
class Reconstruction:
    """Images from k-space, and the evidence for them.

    Attributes
    ----------
    series : magnitudes, scaled as by the orthonormal FFT and the root sum of squares of the coils. The default method
        sets its `noise` to that of a fully sampled frame acquired in the same time.
    sampled : (ky, kz, frame), as in `KSpace`.
    history : the relative misfit of each iteration ("svt"), or the relative change of the images in each round
        ("subspace"). Empty if nothing was iterated.
    misfit : the norm of what the images leave unexplained in the sampled lines, over the norm of those lines.
    expected_misfit, rank : for "subspace", the misfit that the noise alone would give, and the components used.
    zero_filled : whether missing lines were left at zero, which blurs or folds the images and leaves no misfit.
    notes : what was done about coils, noise and phase, as sentences for the user.
    retrospective_error : for "subspace", if the frames share no central lines: the error of regions when the images are
        undersampled again, over their noise in a full scan of the same duration. Above 1, the pattern does more harm
        than noise.
    used_denoiser : for "subspace", whether the default denoiser ran. If not, only the fit removed the noise.
    used_texture : for "subspace", whether the fit ended with the prior on patches, as it does for faint anatomy.
    acquired_noise : for "svt", whose images hide it, the noise of a fully sampled frame acquired in the same time.
    """

    series: Series
    method: str
    sampled: np.ndarray
    history: tuple[float, ...] = ()
    converged: bool = True
    misfit: float = 0.0
    expected_misfit: float | None = None
    rank: int | None = None
    zero_filled: bool = False
    notes: tuple[str, ...] = ()
    retrospective_error: float | None = None
    used_denoiser: bool = False
    used_texture: bool = False
    acquired_noise: float = 0.0

    @property
    def denoised(self) -> bool:
        """Whether the noise has been removed already, so that `series` must not be denoised again."""
        return self.series.denoised

    def acquired_noise_in_z(self, mask: np.ndarray) -> float:
        """Over the typical signal of the (x, y, z) `mask` in the brightest frame, which is M0."""
        return self.acquired_noise and self.acquired_noise / float(np.median(self.series.data[mask], 0).max())

    def __repr__(self) -> str:
        outcome = "zero-filled" if self.zero_filled else f"misfit {self.misfit:.1%}"
        return f"Reconstruction({self.method}, {self.sampled.mean():.0%} of the lines, {outcome})"


def series_of(kspace: KSpace, images: np.ndarray, **more: Any) -> Series:
    """These images (x, y, z, frame) with all that is known of the k-space's frames, and `more` fields of `Series`."""
    known: dict[str, Any] = kspace.acquisition | {"m0_frames": kspace.m0_frames, "notes": kspace.notes}
    return Series(images, kspace.offsets_ppm, kspace.affine, **known, **more)
