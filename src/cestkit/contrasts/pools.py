"""Contrasts of single pools. Z_lab is the spectrum at the pool's offset, and Z_ref the fit without that pool."""

import numpy as np
from numpy.typing import ArrayLike

from cestkit.contrasts.sampling import z_at
from cestkit.data.casorati import from_casorati
from cestkit.data.errors import CestError
from cestkit.data.geometry import as_map
from cestkit.data.series import ZSpectra
from cestkit.fitting.result import LorentzianFit

_LEAST_Z = 0.01
"""Below this, 1 / Z is noise."""


def mtr_ld(fit: LorentzianFit, pool: str, *, measured: ZSpectra | None = None) -> np.ndarray:
    """The Lorentzian difference Z_ref - Z_lab, (x, y, z). Z_lab is the fitted curve, or else `measured`."""
    label, reference = _label_and_reference(fit, pool, measured)
    return reference - label


def mtr_rex(fit: LorentzianFit, pool: str, *, measured: ZSpectra | None = None) -> np.ndarray:
    """1 / Z_lab - 1 / Z_ref, which undoes the dilution by spillover and MT (Zaiss et al., doi 10.1002/nbm.3054)."""
    label, reference = (np.where(z > _LEAST_Z, z, np.nan) for z in _label_and_reference(fit, pool, measured))
    return 1 / label - 1 / reference


def arex(fit: LorentzianFit, pool: str, t1_s: ArrayLike, *, measured: ZSpectra | None = None) -> np.ndarray:
    """MTR_Rex / T1, in 1/s."""
    t1 = as_map(t1_s).astype(np.float32)
    if t1.shape != fit.status.shape:
        raise CestError(f"The T1 map has the shape {t1.shape}, but the fit has {fit.status.shape}.")
    return mtr_rex(fit, pool, measured=measured) / np.where(t1 > 0, t1, np.nan)


def _label_and_reference(fit: LorentzianFit, pool: str, measured: ZSpectra | None) -> tuple[np.ndarray, np.ndarray]:
    if pool not in fit.model.pools:
        raise CestError(f"The model has no pool '{pool}', only {', '.join(fit.model.pools)}.")
    offset, voxels = fit.model.pools[pool].offset_ppm, np.isfinite(fit.residual)
    curves = fit.at(np.flatnonzero(voxels))
    label = curves.curve(offset)
    reference = label + curves.pool(pool, offset)
    if measured is not None:
        label = z_at(measured, offset, voxels)
    return from_casorati(label.astype(np.float32), voxels), from_casorati(reference.astype(np.float32), voxels)
