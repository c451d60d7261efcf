"""By how much a fit misses the spectra, and the verdict on that."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cestkit.data.account import Verdict

if TYPE_CHECKING:
    import numpy as np

    from cestkit.analyses.spectra import Spectra
    from cestkit.fitting.voxels import VoxelFit

MISFIT_LIMITS = (0.012, 0.02)
"""Limits of the residual in Z beyond noise. Measured phantoms stay below the first; the second exceeds many effects."""
_LEFT_BY_DENOISING = 0.5  # of the noise, at most


def misfit(fit: VoxelFit, spectra: Spectra) -> np.ndarray:
    """(x, y, z): the RMS residual beyond what the noise explains."""
    import numpy as np

    noise = 0.0 if spectra.z.noise is None else spectra.z.noise
    if spectra.z.denoised:
        noise = _LEFT_BY_DENOISING * noise
    return np.sqrt(np.maximum(np.square(fit.residual) - np.square(noise), 0))


def fit_verdicts(title: str, fit: VoxelFit, spectra: Spectra) -> list[Verdict]:
    """One on the typical voxel's `misfit`, if any voxel was fitted."""
    import numpy as np

    missed = misfit(fit, spectra)
    if not (missed := missed[np.isfinite(missed)]).size:
        return []
    typical = float(np.median(missed))
    figure = f"a median residual of {typical:.3f} beyond noise"
    advice = (
        "The model does not describe these spectra, which biases its maps. The residual map in the report shows "
        "where the fit is poor."
    )
    return [Verdict.of(title[0].upper() + title[1:], typical, MISFIT_LIMITS, figure, advice)]
