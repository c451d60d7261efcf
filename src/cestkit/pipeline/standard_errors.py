"""Standard errors that allow for denoising, for the noise of M0 and B0, and for what is unknown of the field.

An analysis gives its errors for independent noise in each frame. Here it runs again on the noisy copies of
`monte_carlo`. Their scatter over its own errors is the factor by which those are scaled.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from cestkit.analyses.base import Findings
from cestkit.analyses.spectra import Spectra
from cestkit.data.account import Account
from cestkit.data.casorati import some_voxels
from cestkit.data.errors import UnsupportedError
from cestkit.data.maps import Map
from cestkit.data.series import ZSpectra
from cestkit.pipeline.level import LevelSpectra
from cestkit.pipeline.monte_carlo import COPIES
from cestkit.pipeline.outcome import Outcome

_FEWEST_VOXELS = 4
_VOXELS_ACROSS_LEVELS = 12
"""Fits of all frames at once are slow."""
_WILD_FACTOR = 3.0
"""A voxel whose scatter is this many times the typical one has a fit that jumps, and counts no further."""
_WORTH_SAYING = 0.001


def with_true_errors(outcome: Outcome, copies: Spectra, voxels: np.ndarray) -> Outcome:
    """The outcome with the errors of its maps, its parameters and its fit scaled. `voxels` are those of the copies."""
    analysis, findings = outcome.analysis, outcome.findings
    if analysis.across_levels:
        copies = replace(copies, mask=copies.mask & _a_few_with_values(outcome.maps, voxels))
    if all(one.error is None for one in (*findings.maps, *findings.parameters)) or not copies.mask.any():
        return outcome
    try:
        tried = analysis.run(copies)
    except UnsupportedError:  # B0 may move an offset out of reach in all of a few voxels
        return outcome
    of_maps, of_parameters = _factors(findings.maps, tried.maps), _factors(findings.parameters, tried.parameters)
    fit = findings.fit
    if fit is not None:
        of_pools = {one.pool: of_maps[one.name] for one in reversed(findings.maps)}
        fit = fit.with_error_factors(of_pools | _factors_of_fit(tried) | of_parameters)
    findings = replace(
        findings,
        maps=_scaled(findings.maps, of_maps),
        parameters=_scaled(findings.parameters, of_parameters),
        fit=fit,
    )
    return replace(outcome, findings=findings, of_copies=scaled_by(tried.maps, tried.maps))


def scaled_by(maps: Sequence[Map], of_copies: Sequence[Map]) -> list[Map]:
    """The maps, with errors that are scaled as the same maps of the copies show."""
    return _scaled(maps, _factors(maps, of_copies))


def _a_few_with_values(maps: Sequence[Map], voxels: np.ndarray) -> np.ndarray:
    """A mask on the grid of the copies."""
    has_values = np.zeros(len(voxels) // COPIES, bool)
    for one in maps:
        has_values |= np.isfinite(one.values.take(voxels[::COPIES]))
    return np.repeat(some_voxels(has_values, _VOXELS_ACROSS_LEVELS + 1), COPIES)[:, None, None]


def _scaled(maps: Sequence[Map], factors: Mapping[str, float]) -> list[Map]:
    def scaled(one: Map) -> Map:
        if (error := _by_noise(one)) is None:
            return one
        error = error * factors[one.name]
        return replace(one, error=np.hypot(error, one.systematic_error) if one.systematic_error else error)

    return list(map(scaled, maps))


def _by_noise(one: Map) -> np.ndarray | None:
    if one.error is None or not one.systematic_error:
        return one.error
    return np.sqrt(np.maximum(np.square(one.error) - one.systematic_error**2, 0))


def _factors(maps: Sequence[Map], of_copies: Sequence[Map]) -> dict[str, float]:
    """A map that has values in too few of the copies, as pH may, takes the factor of those that it was made with."""
    factors = {one.name: factor for one in of_copies if (factor := _factor(one.values, _by_noise(one)))}
    usual = float(np.median(list(factors.values()) or 1))
    return {one.name: factors.get(one.name, usual) for one in maps}


def _factors_of_fit(tried: Findings) -> dict[str, float]:
    """For the parameters that are shown as maps, and so judged only where those have values."""
    if tried.fit is None:
        return {}
    has_values = np.any([np.isfinite(one.values) for one in tried.maps], axis=0)
    unlisted = set(tried.fit.names) - {one.name for one in tried.parameters}
    errors = {name: np.where(has_values, tried.fit.errors[name], np.nan) for name in unlisted}
    return {name: _factor(tried.fit.maps[name], errors[name]) or 1.0 for name in unlisted}


def _factor(values: np.ndarray, error: np.ndarray | None) -> float | None:
    """The scatter of the copies over their error, if enough voxels show it."""
    if error is None:
        return None
    values, error = values.reshape(-1, COPIES), error.reshape(-1, COPIES)[:, 0]
    scatter = np.sqrt(np.square(values[:, 1:] - values[:, :1]).mean(1))
    telling = (scatter > 0) & (error > 0)
    if telling.sum() < _FEWEST_VOXELS:
        return None
    ratios = scatter[telling] / error[telling]
    return float(np.sqrt(np.square(np.minimum(ratios, _WILD_FACTOR * np.median(ratios))).mean()))


def with_field_errors(
    outcomes: Mapping[str, Outcome], level: LevelSpectra, sample: Spectra
) -> tuple[dict[str, Outcome], Account]:
    """The outcomes with errors that include what the field's do to the median voxel of a `sample` of the `level`.

    That is added for contrasts that are read at fixed offsets. A fit moves its lines along with the field.
    """
    assert level.field is not None
    shifted = replace(sample, z=_moved(sample.z, level.field.error_ppm))
    drifted = [replace(sample, z=_drifted(sample.z, level))]
    if sample.before is not None and level.before is not None:
        shifted = replace(shifted, before=_moved(sample.before, level.field.error_ppm))  # its B0 has the same source
        drifted.append(replace(sample, before=_drifted(sample.before, level.before)))
    widened, notes = dict(outcomes), []
    for name, outcome in outcomes.items():
        if outcome.findings.fit is not None or all(one.error is None for one in outcome.maps):
            continue
        by_shift, *by_drifts = _changes(outcome, sample, [shifted, *drifted])
        by_drift = np.linalg.norm(by_drifts, axis=0)
        maps = [
            one if one.error is None else replace(one, error=np.hypot(one.error, added))
            for one, added in zip(outcome.maps, np.hypot(by_shift, by_drift).tolist(), strict=True)
        ]
        widened[name] = replace(outcome, findings=replace(outcome.findings, maps=maps))
        if by_drift[0] >= _WORTH_SAYING:
            notes.append(
                f"With the offsets in this order, an unmeasured frequency drift may change {maps[0].label} by "
                f"{by_drift[0]:.3f}. Its standard error includes this. To correct it, give `b0_map` and "
                "`b0_map_after`."
            )
    return widened, Account(notes=notes[:1])


def _changes(outcome: Outcome, sample: Spectra, variants: Sequence[Spectra]) -> np.ndarray:
    """(variant, map): by how much the median voxel changes, or 0 where the offsets do not tell."""
    changes, names = np.zeros((len(variants), len(outcome.maps))), [one.name for one in outcome.maps]
    with suppress(UnsupportedError):
        as_found = outcome.repeated_on(sample).maps
        for of_variant, variant in zip(changes, variants, strict=True):
            for first, second in zip(as_found, outcome.repeated_on(variant).maps, strict=True):
                if np.isfinite(change := second.values - first.values).any():
                    of_variant[names.index(first.name)] = abs(np.nanmedian(change))
    return changes


def _moved(z: ZSpectra, by_ppm: np.ndarray | float) -> ZSpectra:
    """With water taken to lie so much higher, in all frames or in each."""
    return z.with_shift(z.b0_ppm, z.offsets_ppm - z.true_offsets_ppm + by_ppm)


def _drifted(z: ZSpectra, level: LevelSpectra) -> ZSpectra:
    if level.field is None:
        return z
    return _moved(z, level.field.drift_error_ppm * (level.times - level.field.time))
