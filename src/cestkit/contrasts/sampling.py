"""Z at a given offset from water."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from cestkit.data.coverage import DIP_RANGE_PPM, is_sampled
from cestkit.data.series import ZSpectra
from cestkit.fitting.voxels import shift_map, shifts_of
from cestkit.numerics.interpolate import rows_at, sample_rows
from cestkit.numerics.slabs import map_rows

_SHIFTS_TRIED = 257


def spectra_at(z: ZSpectra, offsets_ppm: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """(voxel, offset) Z at offsets from water, with any pending B0 shift applied. NaN where it was not sampled."""
    measured, shifts = z.true_offsets_ppm, shifts_of(z, voxels)
    # Only the frames around the offsets matter, and gathering all of them would take most of the time.
    reach = offsets_ppm.min() + np.nanmin(shifts, initial=0), offsets_ppm.max() + np.nanmax(shifts, initial=0)
    distinct = np.unique(measured)
    first, last = np.searchsorted(distinct, reach)
    needed = np.flatnonzero(np.isin(measured, distinct[max(first - 2, 0) : last + 2]))
    near = slice(needed[0], needed[-1] + 1)
    rows = map_rows(partial(rows_at, measured[near], offsets_ppm), voxels, z.data[..., near], shift_map(z))
    if z.applied_ppm is not None:
        rows[~is_sampled(measured, (shifts + z.applied_ppm[voxels])[:, None] + offsets_ppm)] = np.nan
    return rows


def z_at(z: ZSpectra, offset_ppm: float, voxels: np.ndarray) -> np.ndarray:
    """(voxel,) `spectra_at` one offset."""
    return spectra_at(z, np.array([offset_ppm]), voxels)[:, 0]


def noise_gain(z: ZSpectra, factors: Mapping[float, float], voxels: np.ndarray) -> np.ndarray:
    """(voxel,): the noise of Σ factor × `z_at`(offset) over that of one frame, for factors by their offset in ppm."""
    shifts = shifts_of(z, voxels)
    tried = np.linspace(np.nanmin(shifts, initial=0), np.nanmax(shifts, initial=0), _SHIFTS_TRIED)
    each_frame = np.eye(len(z.offsets_ppm), dtype=np.float32)
    weights = sum(factor * sample_rows(z.true_offsets_ppm, each_frame, at + tried) for at, factor in factors.items())
    return np.interp(shifts, tried, np.linalg.norm(weights, axis=0)).astype(np.float32)


def bottom_of_dip(offsets_ppm: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(voxel,) the offset and Z at the bottom of the water dip, which may lie between the ascending offsets.

    1 / (1 - Z) of a Lorentzian is a parabola, so the lowest sample and its neighbors give the bottom.
    """
    near = np.flatnonzero(abs(offsets_ppm) <= DIP_RANGE_PPM)
    lowest = near[rows[:, near].argmin(1)]
    three = lowest.clip(1, len(offsets_ppm) - 2)[:, None] + [-1, 0, 1]
    x, y = offsets_ppm[three].T, 1 / np.maximum(1 - np.take_along_axis(rows, three, 1), 0.02).T
    slope = (y[1] - y[0]) / (x[1] - x[0])
    bend = np.maximum(((y[2] - y[1]) / (x[2] - x[1]) - slope) / (x[2] - x[0]), 1e-6)
    vertex = np.clip((x[0] + x[1] - slope / bend) / 2, x[0], x[2])
    bottom = 1 - 1 / np.maximum(y[0] + (vertex - x[0]) * (slope + bend * (vertex - x[1])), 1)
    return vertex, np.minimum(bottom, rows[np.arange(len(rows)), lowest])
