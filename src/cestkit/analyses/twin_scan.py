"""Twins of a whole scan: which spectra stand for it, and simulated tissues as scans of their own."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from cestkit.analyses.spectra import Spectra
from cestkit.data.casorati import some_rows
from cestkit.data.offsets import repeat_labels
from cestkit.data.series import ZSpectra
from cestkit.fitting.twins import Guess, Twins, deviates, twins_of
from cestkit.fitting.voxels import placed_indices, shift_map
from cestkit.numerics.interpolate import merge_repeats

_TWINS_OF_AN_IMAGE, _TWINS_OF_A_ROW = 96, 32
_CLASSES, _SHIFTS_OF_A_CLASS = 8, 3
_LEAST_GROUP, _ROWS_FOR_GROUPS, _USUAL_SHARE = 30, 8000, 0.85
_FRAME_ERROR = 0.001
"""What is left of noise and artifacts in a frame at best. An answer that hangs on less is none."""
_BETWEEN_REGIONS, _NOISE_OF_A_REGION = 0.0025, 0.37
"""By how much a frame differs between two regions of one tissue: in Z, and besides as a share of a voxel's noise."""


@dataclass(frozen=True, eq=False, repr=False)
class TwinScan:
    """Twins come in one set for an image, or in a set for each of separate spectra. They are fitted when first needed.

    Attributes
    ----------
    voxels : (x, y, z) those of the `spectra` that the twins stand for.
    """

    spectra: Spectra
    voxels: np.ndarray
    _fitted: dict[tuple[Guess, ...], Twins] = field(default_factory=dict)

    @cached_property
    def offsets_ppm(self) -> np.ndarray:
        """Distinct and ascending."""
        return merge_repeats(self.spectra.z.offsets_ppm, self.spectra.z.offsets_ppm)[0]

    def twins(self, guesses: Sequence[Guess]) -> Twins:
        """Tissues with these pools. Analyses that ask for the same share them."""
        key = tuple(guesses)
        if key not in self._fitted:
            measured, shifts_ppm = self._measured
            self._fitted[key] = twins_of(measured, self.offsets_ppm, shifts_ppm, guesses, self.spectra.z)
        return self._fitted[key]

    def unexplained(self, twins: Twins) -> np.ndarray:
        """(set, twin, distinct offset): what the measured spectra have and these fitted twins lack."""
        return self._measured[0] - twins.z(self.offsets_ppm)

    def frame_errors(self) -> np.ndarray:
        """(twin, distinct offset) errors of the size that any frame has."""
        return _FRAME_ERROR * self._deviates(seed=4)

    def regional_errors(self) -> np.ndarray:
        """(twin, distinct offset) errors of the size by which regions differ."""
        known = self.spectra.z.noise
        noise = 0.0 if known is None else np.median(np.nan_to_num(known[self.voxels]))
        return np.hypot(_BETWEEN_REGIONS, _NOISE_OF_A_REGION * noise) * self._deviates(seed=5)

    def as_spectra(self, tissues: Sequence[np.ndarray]) -> Spectra:
        """Z of some tissues, each (set, twin, distinct offset), as a scan on the grid (set, twin, tissue)."""
        z, of_scan, rows = self.spectra.z, self.spectra, np.stack(tissues, 2)
        grid = rows.shape[:3]
        simulated = ZSpectra(rows[..., repeat_labels(z.offsets_ppm)], z.offsets_ppm, denoised=True, **z.acquisition)
        if z.b0_ppm is not None:
            simulated = simulated.with_shift(np.repeat(self._measured[1][..., None], len(tissues), 2))
        t1_s = None if of_scan.t1_s is None else np.full(grid, np.nanmedian(of_scan.t1_s), np.float32)
        return Spectra(simulated, np.ones(grid, bool), t1_s=t1_s, separate=of_scan.separate)

    def _deviates(self, seed: int) -> np.ndarray:
        return deviates(self._measured[0].shape[1], len(self.offsets_ppm), seed)

    @cached_property
    def _measured(self) -> list[np.ndarray]:
        """The spectrum (set, twin, distinct offset) that each twin stands for, and its ΔB0 (set, twin)."""
        z = self.spectra.z
        if self.spectra.separate:
            of_rows = _rows(z, self.voxels, most=2 * self.voxels.size)
            return [np.repeat(np.nan_to_num(values)[:, None], _TWINS_OF_A_ROW, 1) for values in of_rows]
        rows, shifts = _rows(z, z.usable(self.voxels), _ROWS_FOR_GROUPS)
        placed = placed_indices(np.isfinite(shifts))
        usual = placed[_usual(rows[placed])]
        rows, shifts = rows[usual], shifts[usual]
        groups = _groups(rows, shifts)
        of_twin = np.arange(_TWINS_OF_AN_IMAGE) * len(groups) // _TWINS_OF_AN_IMAGE
        medians = (np.array([np.median(values[group], 0) for group in groups]) for values in (rows, shifts))
        return [values[None, of_twin] for values in medians]


def _rows(z: ZSpectra, voxels: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """The spectra (row, distinct offset) of about `most` of the voxels, and their shifts (row,)."""
    rows = merge_repeats(z.offsets_ppm, some_rows(z.data, voxels, most))[1]
    return rows, some_rows(shift_map(z)[..., None], voxels, most)[:, 0]


def _usual(rows: np.ndarray) -> np.ndarray:
    """The indices of the rows that are shaped most like their median. Scalp and vessels do not decide for a brain."""
    oddness = np.median(abs(np.diff(rows - np.median(rows, 0), axis=1)), 1)
    return oddness.argsort()[: math.ceil(_USUAL_SHARE * len(rows))]


def _groups(rows: np.ndarray, shifts: np.ndarray) -> list[np.ndarray]:
    """The indices of rows that are alike: classes from the most to the least saturated, split by their shift.

    A group's median has little noise and passes over fat. As its rows share their B0, it needs no interpolation, which
    would blunt narrow lines.
    """
    affordable = max(len(rows) // _LEAST_GROUP, 1)
    parts = min(_SHIFTS_OF_A_CLASS, affordable)
    groups = []
    for members in np.array_split(rows.mean(1).argsort(), min(_CLASSES, affordable // parts)):
        for part in np.array_split(members[shifts[members].argsort()], parts):
            spare = max(len(part) - max(len(part) // 3, _LEAST_GROUP), 0)
            groups.append(part[spare // 2 : len(part) - spare // 2])
    return groups
