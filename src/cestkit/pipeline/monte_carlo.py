"""Noisy copies of a few voxels, which go through every step along with the scan.

The copies get the noise that is really left in the scan. Their scatter after an analysis is therefore its true error.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from cestkit.data.casorati import some_voxels
from cestkit.data.joint import single_m0
from cestkit.data.processing import Processing
from cestkit.data.series import Images, Series, ZSpectra, as_real

VOXELS, COPIES = 48, 12
"""The first copy of each voxel gets no noise."""
_ANY_NOISE = 0.003
"""Assumed noise, relative to the brightest frame, if the scan is too small to show it. Its size cancels out."""
Before = TypeVar("Before")
After = TypeVar("After")


@dataclass(frozen=True, eq=False, repr=False)
class Versions(Generic[Before]):
    """Data as `measured`, `denoised`, and as noisy `copies`. Without denoising, the first two are one object."""

    measured: Before
    denoised: Before
    copies: Before

    def each(self, step: Callable[[Before], After]) -> "Versions[After]":
        measured = step(self.measured)
        denoised = measured if self.denoised is self.measured else step(self.denoised)
        return Versions(measured, denoised, step(self.copies))


@dataclass(frozen=True, eq=False, repr=False)
class MonteCarlo:
    """Makes the copies, which lie on the grid (voxel x copy, 1, 1).

    Attributes
    ----------
    voxels : (voxel x copy,) their flat indices in the scan.
    """

    voxels: np.ndarray
    rng: np.random.Generator

    @classmethod
    def within(cls, mask: np.ndarray) -> "MonteCarlo":
        some = np.flatnonzero(some_voxels(mask, VOXELS))
        voxels = np.repeat(np.resize(some, VOXELS), COPIES)  # those of a small mask take several turns
        return cls(voxels, np.random.default_rng(0))

    def at_voxels(self, values: np.ndarray) -> np.ndarray:
        """A map (x, y, z) on the grid of the copies."""
        return values.take(self.voxels)[:, None, None]

    def copies_of(self, scan: Images, seed: int = 0) -> Images:
        """Scans that were denoised jointly share their errors' modes, and so must get the same `seed`."""
        at, separate_m0 = np.unravel_index(self.voxels, scan.grid), single_m0(scan)
        rows = as_real(scan.data[at] if separate_m0 is None else np.hstack([separate_m0[at], scan.data[at]]))
        noise = _ANY_NOISE * abs(rows).max(1) if scan.noise is None else scan.noise[at]
        modes, frames = scan.processing.leftover, scan.data.shape[3]
        if modes.size:
            weights = np.random.default_rng([1, seed]).standard_normal((len(rows), len(modes)))
            errors = weights @ modes[:, -rows.shape[1] :]
        else:
            errors = self.rng.standard_normal(rows.shape)
        errors[::COPIES] = 0
        rows = (rows + noise[:, None] * errors)[:, None, None]
        parts: dict[str, Any] = {"data": rows[..., -frames:], "noise": noise[:, None, None], "processing": Processing()}
        if isinstance(scan, ZSpectra):
            parts |= {"b0_ppm": None, "applied_ppm": None}
        elif isinstance(scan, Series) and scan.m0 is not None:
            parts["m0"] = scan.m0[at][:, None, None] if separate_m0 is None else rows[..., :1]
        return replace(scan, **parts)
