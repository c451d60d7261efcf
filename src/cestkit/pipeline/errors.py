"""Standard errors that allow for denoising, and for the noise of M0 and B0.

An analysis gives its errors for independent noise in each frame. Here some voxels are copied, the copies get the noise
that is really left in the scan, and they go through normalization, B0 correction and the analysis again. Their scatter
over the analysis' own errors is the factor by which those are scaled.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cestkit.analyses.spectra import Spectra
from cestkit.data.errors import UnsupportedError
from cestkit.data.handover import Handover
from cestkit.data.joint import single_m0
from cestkit.data.maps import Map
from cestkit.data.series import OffsetImages, Series, ZSpectra, as_real
from cestkit.fitting.water_line import fit_water_line
from cestkit.pipeline.level import Level
from cestkit.pipeline.outcome import Outcome
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.stages.images import Prepared
from cestkit.pipeline.steps import levels
from cestkit.pipeline.steps.fields import Fields

_VOXELS, _COPIES = 48, 12
"""The first copy of each voxel gets no noise."""
_ANY_NOISE = 0.003
"""Of the brightest frame. Where the noise is independent, its level does not change the factor."""
_WILD_FACTOR = 3.0
"""A voxel whose scatter is this many times the typical one has a fit that jumps, and counts no further."""


@dataclass(frozen=True, eq=False)
class Trials:
    """Noisy copies of some `voxels` (their flat indices), as (voxel x copy, 1, 1) spectra by level."""

    voxels: np.ndarray
    by_level: Mapping[str, ZSpectra]

    @classmethod
    def of(cls, scans: Sequence[OffsetImages], mask: np.ndarray, settings: Settings, names: Sequence[str]) -> "Trials":
        """For the `scans` as they are normalized, which is after denoising. `names` are those of the levels."""
        inside = np.flatnonzero(mask)
        voxels = np.repeat(inside[np.linspace(0, len(inside) - 1, _VOXELS).astype(int)], _COPIES)
        is_noisy = np.arange(len(voxels)) % _COPIES > 0
        rng = np.random.default_rng(0)
        # Series that were denoised jointly share their errors' modes, and so these weights.
        weights = rng.standard_normal((len(voxels), max(len(scan.handover.leftover) for scan in scans)))
        copies = [_copies(scan, voxels, is_noisy, weights, rng) for scan in scans]
        groups = levels.grouped_like(levels.as_spectra(copies, settings.m0_drift), settings.repeats == "apart", names)
        return cls(voxels, levels.means_of(groups))

    def spectra(self, level: Level, fields: Fields) -> Spectra:
        """The copies of a level, with their voxels' fields."""
        z, b0_ppm = self.by_level[level.name], self._at_voxels(level.measured.b0_ppm)
        if b0_ppm is not None and fields.b0_ppm is None:
            with suppress(UnsupportedError):
                own = fit_water_line(z).reshape(-1, _COPIES)
                b0_ppm = b0_ppm + (own - own[:, :1]).reshape(z.grid)
        usable = np.isfinite(z.data).all(-1)
        return Spectra(
            z.with_shift(b0_ppm), usable, t1_s=self._at_voxels(fields.t1_s), b1_rel=self._at_voxels(fields.b1_rel)
        )

    def _at_voxels(self, values: np.ndarray | None) -> np.ndarray | None:
        return None if values is None else values.take(self.voxels)[:, None, None]


def with_true_errors(found: Sequence[Level], prepared: Prepared, settings: Settings) -> list[Level]:
    """The levels with the errors of their maps and parameters scaled."""
    if not any(level.outcomes for level in found):
        return list(found)
    clean = [one.series for one in prepared.denoising] or prepared.measured
    trials = Trials.of(clean, prepared.mask.voxels, settings, [level.name for level in found])
    scaled = []
    for level in found:
        spectra = trials.spectra(level, prepared.fields)
        outcomes = {name: _scaled(outcome, spectra) for name, outcome in level.outcomes.items()}
        scaled.append(replace(level, outcomes=outcomes))
    return scaled


def _copies(
    scan: OffsetImages, voxels: np.ndarray, is_noisy: np.ndarray, weights: np.ndarray, rng: np.random.Generator
) -> OffsetImages:
    at = np.unravel_index(voxels, scan.grid)
    separate_m0 = single_m0(scan)
    rows = as_real(scan.data[at] if separate_m0 is None else np.hstack([separate_m0[at], scan.data[at]]))
    noise = _ANY_NOISE * abs(rows).max(1) if scan.noise is None else scan.noise[at]
    modes, frames = scan.handover.leftover, scan.data.shape[3]
    errors = rng.standard_normal(rows.shape)
    if modes.size:
        errors = weights[:, : len(modes)] @ modes[:, -rows.shape[1] :]
    rows = (rows + (noise * is_noisy)[:, None] * errors)[:, None, None]
    parts: dict[str, Any] = {"data": rows[..., -frames:], "noise": noise[:, None, None], "handover": Handover()}
    if isinstance(scan, ZSpectra):
        parts["b0_ppm"] = None
    elif isinstance(scan, Series) and scan.m0 is not None:
        parts["m0"] = scan.m0[at][:, None, None] if separate_m0 is None else rows[..., :1]
    return replace(scan, **parts)


def _scaled(outcome: Outcome, copies: Spectra) -> Outcome:
    findings = outcome.findings
    if all(one.error is None for one in (*findings.maps, *findings.parameters)):
        return outcome
    try:
        tried = outcome.analysis.run(copies)
    except UnsupportedError:  # B0 may move an offset out of reach in all of a few voxels
        return outcome

    def scaled(maps: Sequence[Map], tried_maps: Sequence[Map]) -> list[Map]:
        factors = {one.name: _factor(one) for one in tried_maps}
        return [one if one.error is None else replace(one, error=one.error * factors.get(one.name, 1)) for one in maps]

    maps, parameters = scaled(findings.maps, tried.maps), scaled(findings.parameters, tried.parameters)
    return replace(outcome, findings=replace(findings, maps=maps, parameters=parameters))


def _factor(tried: Map) -> float:
    """The scatter of the copies over their error, or 1 where too few voxels show it."""
    if tried.error is None:
        return 1.0
    values, error = tried.values.reshape(-1, _COPIES), tried.error.reshape(-1, _COPIES)[:, 0]
    scatter = np.sqrt(np.square(values[:, 1:] - values[:, :1]).mean(1))
    telling = (scatter > 0) & (error > 0)
    if telling.sum() < _VOXELS / 4:
        return 1.0
    ratios = scatter[telling] / error[telling]
    return float(np.sqrt(np.square(np.minimum(ratios, _WILD_FACTOR * np.median(ratios))).mean()))
