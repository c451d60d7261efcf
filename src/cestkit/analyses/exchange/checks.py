"""The further fits that say what an exchange fit's values are worth: with a rate held, and with other pools."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from cestkit.analyses.exchange.maps import MOST_RELATIVE_ERROR, has_rate, typical_value
from cestkit.analyses.exchange.plan import ExchangePlan
from cestkit.analyses.misfit import misfit
from cestkit.analyses.spectra import Spectra
from cestkit.data.casorati import some_voxels
from cestkit.fitting.exchange.fit import ExchangeFit

_ONLY_MT = "water and MT alone fit as well, so no solute is mapped."
_LACKS_MT = "a fit with MT is better and finds other values, so no solute is mapped: add an MT pool to the `pools`."
_MT_STOPPED = "the size of the MT pool ended on its upper bound, so no solute is mapped."
_VOXELS_TRIED_WITH_MT = 24
_MOST_MOVED = 0.25


def at_held_rate(plan: ExchangePlan, fit: ExchangeFit, spectra: Spectra, pool: str) -> ExchangeFit | None:
    """The voxels without a rate for this pool, if there are any, fitted with the rate and the shift of the others.

    If the others are too few, or other samples in a table, the values are those of the spin system.
    """
    is_known = has_rate(fit, f"{pool}_f", f"{pool}_k")
    if pool not in plan.held:
        names = [name for name in (f"{pool}_k", f"{pool}_dw") if name in plan.free]
        alike = is_known & (not spectra.separate)
        plan.held[pool] = {name: typical_value(fit, name, alike) or plan.system.parameters[name] for name in names}
    voxels = np.isfinite(fit.residual) & ~is_known
    return plan.holding(plan.held[pool]).fit(replace(spectra, mask=voxels)) if voxels.any() else None


def rivals(
    plan: ExchangePlan, fit: ExchangeFit, held: Mapping[str, ExchangeFit | None], spectra: Spectra
) -> dict[str, np.ndarray]:
    """By the reason, (x, y, z) where the solutes of the `plan`'s `fit`, and of those `at_held_rate`, are in doubt."""
    if not plan.may_hide_mt:
        mt_f = f"{list(fit.system.pools)[-1]}_f"
        if fit.system.mt_line and mt_f in fit.names:
            return {_MT_STOPPED: fit.on_bound(mt_f) & (fit.maps[mt_f] > fit.system.parameters[mt_f])}
        return {}
    is_plain = np.any([has_rate(fit, f"{pool}_f", f"{pool}_k") for pool in _fitted_solutes(fit)], axis=0)
    is_plain = np.broadcast_to(is_plain, spectra.mask.shape) & np.isfinite(fit.residual)
    is_background = _is_mt(plan, fit, held, is_plain, spectra)
    by_reason, mapped = {_ONLY_MT: is_background}, is_plain & ~is_background
    if fit.system.mt_line or not mapped.any():
        return by_reason
    names = [name for name in fit.names if name.endswith(("_f", "_k"))]
    for voxels in some_voxels(mapped, _VOXELS_TRIED_WITH_MT), mapped:  # most solutions are spared the second fit
        with_mt = plan.with_mt().fit(replace(spectra, mask=voxels))
        by_reason[_LACKS_MT] = _is_overturned(fit, with_mt, names, spectra)
        if not by_reason[_LACKS_MT].any() or (voxels == mapped).all():
            break
    return by_reason


def _fitted_solutes(fit: ExchangeFit) -> list[str]:
    return [pool for pool in fit.system.solutes if {f"{pool}_f", f"{pool}_k"} & set(fit.names)]


def _is_mt(
    plan: ExchangePlan, fit: ExchangeFit, held: Mapping[str, ExchangeFit | None], is_plain: np.ndarray, spectra: Spectra
) -> np.ndarray:
    """(x, y, z): where what passes for a solute may as well be MT.

    Where a solute `is_plain`, MT is fitted to its fitted curve and not to the data, so that what both models miss has
    no say: it is in doubt if noise could hide their difference. A faint one is in doubt only if it differs from zero,
    and MT fits the data better.
    """
    curves = np.where(is_plain[..., None], fit.curves(), spectra.z.data)
    without = plan.without_solutes().fit(replace(spectra, z=replace(spectra.z, data=curves)))
    by_mt, by_chance = np.square(without.residual), _by_chance(fit, spectra)
    is_mt = is_plain & (by_mt <= by_chance)
    for pool in _fitted_solutes(fit):
        own = held.get(pool) or fit
        if f"{pool}_f" in own.names:
            is_seen = MOST_RELATIVE_ERROR * abs(own.maps[f"{pool}_f"]) > own.errors[f"{pool}_f"]
            is_mt |= ~is_plain & is_seen & (np.square(own.residual) - by_mt > by_chance)
    return is_mt


def _is_overturned(fit: ExchangeFit, fuller: ExchangeFit, names: Sequence[str], spectra: Spectra) -> np.ndarray:
    """(x, y, z): where a `fuller` model fits better beyond noise, and moves one of the named parameters far.

    A further pool also takes up part of any other fault, such as a wrong flip angle. So it must explain more than the
    fuller model still misses.
    """
    explained = np.square(fit.residual) - np.square(fuller.residual)
    is_better = explained > np.maximum(_by_chance(fit, spectra), np.square(misfit(fuller, spectra)))
    return is_better & np.any([abs(fit.maps[name] / fuller.maps[name] - 1) > _MOST_MOVED for name in names], axis=0)


def _by_chance(fit: ExchangeFit, spectra: Spectra) -> np.ndarray:
    """(x, y, z): the mean square that one more parameter may explain of noise alone."""
    return (fit.point_noise / MOST_RELATIVE_ERROR) ** 2 / len(spectra.z.offsets_ppm)


def surrogate_notes(fit: ExchangeFit) -> list[str]:
    """How far polynomials stood in for the equations, and how they passed their check."""
    if not (parts := [part for part in fit.parts if part.checked_error]):
        return []
    share, largest = sum(len(part.rows) for part in parts) / len(fit.units), max(parts, key=lambda one: len(one.rows))
    return [
        f"In {share:.1%} of the voxels, polynomials stood in for the equations, and missed them by at most "
        f"{max(part.checked_error for part in parts):.2f} of the noise where that was checked. The frames that they "
        f"follow least count less, which makes the typical error {largest.growth:.1f} times that with `exact`."
    ]
