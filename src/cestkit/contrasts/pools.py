"""Contrasts of single pools. Z_lab is the spectrum at the pool's offset, and Z_ref the fit without that pool."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from cestkit.contrasts.sampling import noise_gain, z_at
from cestkit.data.brief import Brief
from cestkit.data.casorati import from_casorati
from cestkit.data.errors import CestError
from cestkit.data.geometry import Volume, map_on
from cestkit.data.series import ZSpectra
from cestkit.fitting.lorentzian.result import LorentzianFit, Spread, spreads
from cestkit.numerics.regrid import regrid

_LEAST_Z = 0.01
"""Below this, 1 / Z is noise."""


@dataclass(frozen=True, eq=False, repr=False)
class PoolSignal(Brief):
    """Z_lab and Z_ref of one pool, (x, y, z), from which all its contrasts follow."""

    label: np.ndarray
    reference: np.ndarray

    @classmethod
    def of(cls, fit: LorentzianFit, pool: str, measured: ZSpectra | None) -> "PoolSignal":
        if pool not in fit.model.pools:
            raise CestError(f"The model has no pool '{pool}', only {', '.join(fit.model.pools)}.")
        offset, voxels = fit.model.pools[pool].offset_ppm, np.isfinite(fit.residual)
        curves = fit.at(np.flatnonzero(voxels))
        label = curves.curve(offset)
        reference = label + curves.pool(pool, offset)
        if measured is not None:
            label = z_at(measured, offset, voxels)
        return cls(*(from_casorati(rows.astype(np.float32), voxels) for rows in (label, reference)))

    @property
    def mtr_ld(self) -> np.ndarray:
        return self.reference - self.label

    @cached_property
    def mtr_rex(self) -> np.ndarray:
        label, reference = (np.where(z > _LEAST_Z, z, np.nan) for z in (self.label, self.reference))
        return 1 / label - 1 / reference

    def mtr_ld_error(self, spread: Spread) -> np.ndarray:
        return np.where(np.isnan(self.mtr_ld), np.nan, spread.error(-1, 1))

    def mtr_rex_error(self, spread: Spread) -> np.ndarray:
        label, reference = (np.where(np.isnan(self.mtr_rex), np.nan, z) for z in (self.label, self.reference))
        return spread.error(-1 / label**2, 1 / reference**2)

    def arex(self, t1_s: ArrayLike) -> np.ndarray:
        return self.over_t1(self.mtr_rex, t1_s)

    def over_t1(self, values: np.ndarray, t1_s: ArrayLike) -> np.ndarray:
        t1 = map_on(self.label.shape, t1_s, "T1 map").astype(np.float32)
        return values / np.where(t1 > 0, t1, np.nan)


def pool_spreads(fit: LorentzianFit, pools: Sequence[str], measured: ZSpectra | None) -> dict[str, Spread]:
    """What the errors of each pool's `PoolSignal` follow from, for independent noise in each frame."""
    if not pools:
        return {}
    found = spreads(fit, pools, measured_label=measured is not None)
    if measured is None:
        return found
    for pool in pools:
        gain = fit.voxels.image(noise_gain(measured, {fit.model.pools[pool].offset_ppm: 1}, fit.voxels.usable))
        found[pool] = replace(found[pool], label=np.maximum(np.square(gain * fit.point_noise), found[pool].label))
    return found


def mtr_ld(fit: LorentzianFit, pool: str, *, measured: ZSpectra | None = None) -> np.ndarray:
    """The Lorentzian difference Z_ref - Z_lab, as an (x, y, z) map of fractions.

    Parameters
    ----------
    fit : from `fit_lorentzian`.
    pool : the name of a pool of its model.
    measured : the spectra to take Z_lab from. By default it is the fitted curve's.

    Examples
    --------
    >>> amide = ck.mtr_ld(fit, "amide")
    """
    return PoolSignal.of(fit, pool, measured).mtr_ld


def mtr_rex(fit: LorentzianFit, pool: str, *, measured: ZSpectra | None = None) -> np.ndarray:
    """1 / Z_lab - 1 / Z_ref, as an (x, y, z) map.

    It undoes the dilution by spillover and MT (Zaiss et al., doi 10.1002/nbm.3054).

    Parameters
    ----------
    fit, pool, measured : as for `mtr_ld`.

    Examples
    --------
    >>> amide = ck.mtr_rex(fit, "amide", measured=z)
    """
    return PoolSignal.of(fit, pool, measured).mtr_rex


def arex(fit: LorentzianFit, pool: str, t1_s: ArrayLike, *, measured: ZSpectra | None = None) -> np.ndarray:
    """MTR_Rex / T1, as an (x, y, z) map in 1/s.

    Parameters
    ----------
    fit, pool, measured : as for `mtr_ld`.
    t1_s : (x, y, z) T1 in seconds.

    Examples
    --------
    >>> amide = ck.arex(fit, "amide", ck.load_t1_map("t1.nii"))
    """
    if isinstance(t1_s, Volume):
        t1_s = regrid(t1_s, Volume(fit.voxels.wanted, fit.voxels.affine))
    return PoolSignal.of(fit, pool, measured).arex(t1_s)
