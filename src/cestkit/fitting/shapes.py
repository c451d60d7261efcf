"""What the field-map fits share: curves whose scale does not matter, windows, and starts from a grid of such curves."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.series import OffsetImages
from cestkit.fitting.voxels import Voxels
from cestkit.numerics.least_squares import Problem, evaluate
from cestkit.numerics.matching import best_match
from cestkit.numerics.parallel import chunks, parallel_map
from cestkit.numerics.slabs import map_rows

_ROWS_PER_TASK = 8192


def unit_curves(images: np.ndarray, mask: ArrayLike | None) -> tuple[Voxels, np.ndarray]:
    """The voxels of `images` (x, y, z, frame) in `mask`, and their magnitudes as rows that peak at 1."""
    voxels = Voxels.of(images, mask)
    return voxels, map_rows(_peaking_at_one, voxels.usable, images)


def saturated_curves(scan: OffsetImages, mask: ArrayLike | None) -> tuple[Voxels, np.ndarray, np.ndarray]:
    """`unit_curves` of the frames that are not M0, and the offsets of those frames."""
    if not scan.saturated.all():
        voxels, rows = unit_curves(scan.data[..., scan.saturated], mask)
        return replace(voxels, affine=scan.affine), rows, scan.offsets_ppm[scan.saturated]
    voxels = Voxels.of(scan, mask)
    return voxels, map_rows(_peaking_at_one, voxels.usable, scan.data), scan.offsets_ppm


def _peaking_at_one(rows: np.ndarray) -> np.ndarray:
    magnitudes = abs(rows)
    magnitudes /= magnitudes.max(1, keepdims=True)
    return magnitudes


def taper(offsets_ppm: np.ndarray, centers_ppm: np.ndarray, reach_ppm: float, fade_ppm: float) -> np.ndarray:
    """(row, offset) weights: 1 near each row's center, fading over `fade_ppm` to 0 at a distance of `reach_ppm`."""
    weights = np.empty((len(centers_ppm), len(offsets_ppm)), np.float32)

    def task(rows: slice) -> None:
        distances = abs(offsets_ppm.astype(np.float32) - centers_ppm[rows, None])
        np.clip((np.float32(reach_ppm) - distances) / np.float32(fade_ppm), 0, 1, out=weights[rows])

    parallel_map(task, chunks(len(weights), _ROWS_PER_TASK))
    return weights


def starts_from_grid(problem: Problem, rows: np.ndarray, *axes: ArrayLike) -> np.ndarray:
    """(row, parameter): the best point of a grid, for a model whose first two parameters scale its curve.

    Parameters
    ----------
    rows : (row, point) data.
    axes : the values to try for each parameter.
    """
    grid = np.stack(np.meshgrid(*axes), -1).reshape(-1, len(axes))
    index, scale = best_match(rows, evaluate(problem.model, problem.x, grid, problem.constants))
    starts = grid[index]
    starts[:, :2] *= scale[:, None]
    return starts
