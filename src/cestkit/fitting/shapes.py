"""What the field-map fits share: curves whose scale does not matter, and starts from a grid of such curves."""

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.series import OffsetImages
from cestkit.fitting.voxels import Voxels
from cestkit.numerics.least_squares import Problem, evaluate
from cestkit.numerics.matching import best_match
from cestkit.numerics.slabs import map_rows


def unit_curves(images: np.ndarray, mask: ArrayLike | None) -> tuple[Voxels, np.ndarray]:
    """The voxels of `images` (x, y, z, frame) in `mask`, and their magnitudes as rows that peak at 1."""
    voxels = Voxels.of(images, mask)
    return voxels, map_rows(_peaking_at_one, voxels.usable, images)


def saturated_curves(scan: OffsetImages, mask: ArrayLike | None) -> tuple[Voxels, np.ndarray, np.ndarray]:
    """`unit_curves` of the frames that are not M0, and the offsets of those frames."""
    if not scan.saturated.all():
        return *unit_curves(scan.data[..., scan.saturated], mask), scan.offsets_ppm[scan.saturated]
    voxels = Voxels.of(scan, mask)
    return voxels, map_rows(_peaking_at_one, voxels.usable, scan.data), scan.offsets_ppm


def _peaking_at_one(rows: np.ndarray) -> np.ndarray:
    magnitudes = abs(rows)
    magnitudes /= magnitudes.max(1, keepdims=True)
    return magnitudes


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
