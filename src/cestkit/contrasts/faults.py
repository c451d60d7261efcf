"""What measured spectra show of the faults of their scan. Spectra are rows (voxel, frame)."""

import numpy as np

from cestkit.data.coverage import DIP_RANGE_PPM
from cestkit.numerics.robust import noise_in

FAT_PPM, FAT_REACH_PPM = -3.4, 0.6
LEAST_DEPTH = 0.1
_LEAST_SATURATION = 0.02


def is_unsaturated(offsets_ppm: np.ndarray, rows: np.ndarray, *, has_dip: bool) -> bool:
    """Whether the spectra are flat and high. `has_dip` says that the offsets sample the water dip."""
    if not has_dip:  # then only a few voxels may hold an agent, so the lowest are set against the highest
        low, high = np.percentile(rows, [0.5, 99.5], axis=0)
        typical, noise = np.median(rows, 0), float(noise_in((rows - np.median(rows, 1, keepdims=True)).ravel()))
        is_high = typical.min() > 1 - _LEAST_SATURATION - 4 * noise / np.sqrt(len(rows))
        return bool(is_high and np.max((1 - low) - (high - 1)) < _LEAST_SATURATION + noise)
    typical = np.median(rows, 0)
    # A narrow dip that lies elsewhere in each voxel is missing from the typical spectrum. Noise goes both ways.
    near_water = rows[:, abs(offsets_ppm) <= DIP_RANGE_PPM] - np.median(rows, 1, keepdims=True)
    own_depth = -np.median(near_water.min(1) + near_water.max(1))
    return bool(max(np.ptp(typical), own_depth) < LEAST_DEPTH and typical.min() > 0.5)


def noise_of(rows: np.ndarray) -> float | None:
    """The noise of one frame in a typical row, from the weaker half of the principal components; None if too few."""
    count, frames = rows.shape
    if frames < 8 or count < 2 * frames:
        return None
    centered = rows - rows.mean(0)
    sizes = np.linalg.norm(centered, axis=1, keepdims=True)
    tamed = centered / np.maximum(sizes, np.median(sizes) + 1e-12)  # so that the noisiest rows do not choose the axes
    # The axes come from other rows than are measured, since in their own rows they are weak by chance too.
    weak = np.linalg.eigh(tamed[::2].T.astype(float) @ tamed[::2])[1][:, : frames // 2]
    return float(np.sqrt(np.median(np.square(centered[1::2] @ weak).mean(1))))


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
