"""Noisy copies of some voxels, which go through normalization and B0 correction as the scan did.

The copies get the noise that is really left in the scan. Their scatter after an analysis is therefore its true error.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from cestkit.analyses.exchange.options import is_fingerprinting
from cestkit.analyses.spectra import Spectra
from cestkit.data.casorati import some_voxels
from cestkit.data.errors import UnsupportedError
from cestkit.data.handover import Handover
from cestkit.data.joint import single_m0
from cestkit.data.series import Images, Series, ZSpectra, as_real
from cestkit.fitting.water_line import fit_water_line
from cestkit.pipeline.level_spectra import LevelSpectra
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.stages.spectra import Normalized, joined, over_rms
from cestkit.pipeline.steps import levels

VOXELS, COPIES = 48, 12
"""The first copy of each voxel gets no noise."""
_ANY_NOISE = 0.003
"""Of the brightest frame. Where the noise is independent, its level does not change the errors' factor."""


@dataclass(frozen=True, eq=False, repr=False)
class Trials:
    """The copies, as spectra on the grid (voxel x copy, 1, 1).

    Attributes
    ----------
    voxels : (voxel x copy,) their flat indices in the scan.
    by_level, all_frames : as `Normalized` has the scan's.
    """

    voxels: np.ndarray
    by_level: Mapping[str, Spectra]
    all_frames: Spectra | None

    @classmethod
    def of(cls, normalized: Normalized, settings: Settings) -> "Trials":
        with_spectra = normalized.prepared.mask.voxels & normalized.levels[0].z.sound
        some = np.flatnonzero(some_voxels(with_spectra, VOXELS))
        voxels = np.repeat(np.resize(some, VOXELS), COPIES)  # those of a small mask take several turns
        copier = _Copier(voxels, np.random.default_rng(0))
        by_level, all_frames = copier.spectra(normalized, settings)
        before = None
        if normalized.before is not None:
            (before,) = copier.spectra(normalized.before, settings)[0].values()
        fields = normalized.prepared.fields.each(lambda values: _at_voxels(values, voxels))

        def with_fields(z: ZSpectra) -> Spectra:
            return fields.beside(z, np.isfinite(z.data).all(-1), before)

        by_name = {name: with_fields(z) for name, z in by_level.items()}
        return cls(voxels, by_name, None if all_frames is None else with_fields(all_frames))


def _at_voxels(values: np.ndarray | None, voxels: np.ndarray) -> np.ndarray | None:
    """A map (x, y, z) on the grid of the copies."""
    return None if values is None else values.take(voxels)[:, None, None]


@dataclass(frozen=True, eq=False, repr=False)
class _Copier:
    voxels: np.ndarray
    rng: np.random.Generator

    def spectra(self, normalized: Normalized, settings: Settings) -> tuple[dict[str, ZSpectra], ZSpectra | None]:
        """The copies of each level, and of all frames if the run has those."""
        prepared = normalized.prepared
        clean = [one.series for one in prepared.denoising] or prepared.measured
        copies = [self._of(scan, seed=0) for scan in clean]
        frames = normalized.all_frames
        if frames is not None and is_fingerprinting(settings):
            return {}, self._shifted(over_rms(copies[0]), frames)
        parts = levels.as_spectra(copies, settings.m0_drift)
        means = levels.means_of(normalized.grouping.groups(parts))
        by_level = {}
        for number, level in enumerate(normalized.levels):
            by_level[level.name] = self._shifted(means[level.name], level)
            if level.z.denoised and not means[level.name].denoised:  # after the B0 correction, and level by level
                by_level[level.name] = self._of(level.z, seed=number)
        if frames is None:
            return by_level, None
        first = normalized.levels[0]
        return by_level, joined(parts).with_shift(self._shifted(means[first.name], first).b0_ppm, frames.z.drift_ppm)

    def _shifted(self, z: ZSpectra, level: LevelSpectra) -> ZSpectra:
        """With their voxels' B0, which moves with the noise if it is from the water line."""
        b0_ppm = _at_voxels(level.measured.b0_ppm, self.voxels)
        if b0_ppm is not None and level.field is not None and not level.field.is_mapped:
            with suppress(UnsupportedError):
                own = fit_water_line(z).reshape(-1, COPIES)
                b0_ppm = b0_ppm + (own - own[:, :1]).reshape(z.grid)
        return z.with_shift(b0_ppm, level.measured.drift_ppm)

    def _of(self, scan: Images, seed: int) -> Images:
        """Scans that were denoised jointly share their errors' modes, and so must get the same `seed`."""
        at, separate_m0 = np.unravel_index(self.voxels, scan.grid), single_m0(scan)
        rows = as_real(scan.data[at] if separate_m0 is None else np.hstack([separate_m0[at], scan.data[at]]))
        noise = _ANY_NOISE * abs(rows).max(1) if scan.noise is None else scan.noise[at]
        modes, frames = scan.handover.leftover, scan.data.shape[3]
        if modes.size:
            weights = np.random.default_rng([1, seed]).standard_normal((len(rows), len(modes)))
            errors = weights @ modes[:, -rows.shape[1] :]
        else:
            errors = self.rng.standard_normal(rows.shape)
        errors[::COPIES] = 0
        rows = (rows + noise[:, None] * errors)[:, None, None]
        parts: dict[str, Any] = {"data": rows[..., -frames:], "noise": noise[:, None, None], "handover": Handover()}
        if isinstance(scan, ZSpectra):
            parts |= {"b0_ppm": None, "applied_ppm": None}
        elif isinstance(scan, Series) and scan.m0 is not None:
            parts["m0"] = scan.m0[at][:, None, None] if separate_m0 is None else rows[..., :1]
        return replace(scan, **parts)
