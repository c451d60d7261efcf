"""Z at a given offset from water."""

from collections.abc import Mapping

import numpy as np

from cestkit.data.casorati import from_casorati, to_casorati
from cestkit.data.series import ZSpectra
from cestkit.fitting.voxels import shift_map, shifts_of
from cestkit.numerics.interpolate import merge_repeats, sample_rows
from cestkit.numerics.robust import noise_in
from cestkit.numerics.slabs import map_rows

_WIDEST_GAP_PPM, _REACH_PPM = 1.5, 0.15
_SHIFTS_TRIED = 257
_ROUGHNESS_POINTS = 5
"""So many neighboring offsets lie on a cubic, but for their noise."""
_FEWEST_ROUGHNESSES = 6
_DIP_PPM = 1.3  # nearer to water, the spectrum itself is rough


def is_sampled(offsets_ppm: np.ndarray, at_ppm: float | np.ndarray) -> np.ndarray:
    """Whether measured offsets are near enough to tell Z there."""
    offsets = np.unique(offsets_ppm)
    right = np.searchsorted(offsets, at_ppm)
    below, above = (offsets[np.clip(i, 0, len(offsets) - 1)] for i in (right - 1, right))
    # Far from water the spectrum is smooth, and protocols sample it more coarsely.
    bridged = (above > below) & (above - below <= np.maximum(_WIDEST_GAP_PPM, np.abs(at_ppm)))
    return bridged | (np.minimum(abs(below - at_ppm), abs(above - at_ppm)) <= _REACH_PPM)


def z_at(z: ZSpectra, offset_ppm: float, voxels: np.ndarray) -> np.ndarray:
    """Z of each of the `voxels`, with any pending B0 shift applied. NaN where that offset was not sampled."""
    shifts = shifts_of(z, voxels)
    # Only the frames around the offset matter, and gathering all of them would take most of the time.
    distinct, reach = np.unique(z.offsets_ppm), [np.nanmin(shifts, initial=0), np.nanmax(shifts, initial=0)]
    first, last = np.searchsorted(distinct, np.add(offset_ppm, reach))
    needed = np.flatnonzero(np.isin(z.offsets_ppm, distinct[max(first - 2, 0) : last + 2]))
    near = slice(needed[0], needed[-1] + 1)

    def read(rows: np.ndarray, shifts_ppm: np.ndarray) -> np.ndarray:
        values = sample_rows(z.offsets_ppm[near], rows, offset_ppm, shifts_ppm)[:, 0]
        return np.where(is_sampled(z.offsets_ppm, offset_ppm + shifts_ppm), values, np.nan)

    return map_rows(read, voxels, z.data[..., near], shift_map(z))


def noise_gain(z: ZSpectra, factors: Mapping[float, float], voxels: np.ndarray) -> np.ndarray:
    """(voxel,): the noise of Σ factor × `z_at`(offset) over that of one frame, for factors by their offset in ppm."""
    shifts = shifts_of(z, voxels)
    tried = np.linspace(np.nanmin(shifts, initial=0), np.nanmax(shifts, initial=0), _SHIFTS_TRIED)
    each_frame = np.eye(len(z.offsets_ppm), dtype=np.float32)
    weights = sum(factor * sample_rows(z.offsets_ppm, each_frame, at + tried) for at, factor in factors.items())
    return np.interp(shifts, tried, np.linalg.norm(weights, axis=0)).astype(np.float32)


def frame_noise(z: ZSpectra, voxels: np.ndarray) -> np.ndarray | None:
    """(x, y, z): the noise of one frame. Unless `z` knows it, it is taken from the roughness of each spectrum.

    None if the spectra are denoised or have too few offsets to show it.
    """
    if z.noise is not None:
        return z.noise
    offsets, merged = merge_repeats(z.offsets_ppm, np.eye(len(z.offsets_ppm)))
    middles = offsets[_ROUGHNESS_POINTS // 2 : -(_ROUGHNESS_POINTS // 2)]
    firsts = np.flatnonzero(abs(middles) > _DIP_PPM)
    if z.denoised or len(firsts) < _FEWEST_ROUGHNESSES:
        return None
    differences = np.zeros((len(offsets), len(firsts)))
    for column, first in enumerate(firsts):
        points = slice(first, first + _ROUGHNESS_POINTS)
        distances = offsets[points, None] - offsets[points] + np.eye(_ROUGHNESS_POINTS)
        differences[points, column] = 1 / distances.prod(1)  # a divided difference
    differences = merged @ differences
    differences /= np.linalg.norm(differences, axis=0)
    roughness = to_casorati(z.data, voxels) @ differences.astype(np.float32)
    return from_casorati(noise_in(roughness), voxels)  # the median passes over peaks
