"""Whether other pools would explain an exchange fit's data as well, and tell another story of the solutes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cestkit.analyses.exchange_maps import MOST_RELATIVE_ERROR
from cestkit.analyses.exchange_plan import ExchangePlan
from cestkit.analyses.misfit import misfit
from cestkit.analyses.spectra import Spectra
from cestkit.data.casorati import some_voxels
from cestkit.fitting.exchange import ExchangeFit

_ONLY_MT = "water and MT alone fit as well, so no solute is mapped."
_LACKS_MT = "a fit with MT is better and finds other values, so no solute is mapped: add an MT pool to the `pools`."
_VOXELS_TRIED_WITH_MT = 24
_MOST_MOVED = 0.25


def rivals(plan: ExchangePlan, fit: ExchangeFit, spectra: Spectra) -> dict[str, np.ndarray]:
    """By the reason, (x, y, z) where the solutes of the `plan`'s `fit` are in doubt."""
    if fit.system.hyperpolarized or not fit.system.solutes:
        return {}
    is_background = _needs_no_pool(fit, plan.without_solutes().fit(spectra), spectra)
    doubts, mapped = {_ONLY_MT: is_background}, spectra.mask & ~is_background & ~fit.failed
    if fit.system.mt_line or not mapped.any():
        return doubts
    names = [name for name in fit.names if name.endswith(("_f", "_k"))]
    for voxels in some_voxels(mapped, _VOXELS_TRIED_WITH_MT), mapped:  # most solutions are spared the second fit
        with_mt = plan.with_mt().fit(replace(spectra, mask=voxels))
        doubts[_LACKS_MT] = _is_overturned(fit, with_mt, names, spectra)
        if not doubts[_LACKS_MT].any() or (voxels == mapped).all():
            break
    return doubts


def _needs_no_pool(fit: ExchangeFit, without: ExchangeFit, spectra: Spectra) -> np.ndarray:
    """(x, y, z): where a fit `without` the pools is a twin of the data too.

    What the pools explain beyond it must exceed both the noise and what the model misses anyway.
    """
    explained = np.square(without.residual) - np.square(fit.residual)
    return explained <= np.maximum(np.square(misfit(fit, spectra)), _by_chance(fit, spectra))


def _is_overturned(fit: ExchangeFit, fuller: ExchangeFit, names: Sequence[str], spectra: Spectra) -> np.ndarray:
    """(x, y, z): where a `fuller` model fits better beyond noise, and moves one of the named parameters far."""
    is_better = np.square(fit.residual) - np.square(fuller.residual) > _by_chance(fit, spectra)
    return is_better & np.any([abs(fit.maps[name] / fuller.maps[name] - 1) > _MOST_MOVED for name in names], axis=0)


def _by_chance(fit: ExchangeFit, spectra: Spectra) -> np.ndarray:
    """(x, y, z): the mean square that one more parameter may explain of noise alone."""
    return (fit.point_noise / MOST_RELATIVE_ERROR) ** 2 / len(spectra.z.offsets_ppm)
