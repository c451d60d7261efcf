"""Where each point of a scan lies in another image, and images carried either way."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage

from cestkit.data.brief import Brief
from cestkit.numerics.rigid import moved_points
from cestkit.registration.itk import TO_LPS, itk_image, simple_itk

_INVERSION_ROUNDS = 20


@dataclass(frozen=True, eq=False, repr=False)
class Warp(Brief):
    """`shifts` (x, y, z, 3) in RAS mm, at the voxels of the grid with this `affine`."""

    shifts: np.ndarray
    affine: np.ndarray

    def moved(self, points: np.ndarray) -> np.ndarray:
        indices = np.moveaxis(moved_points(np.linalg.inv(self.affine), points), -1, 0)
        along_axes = np.moveaxis(self.shifts, -1, 0)
        shifts = [ndimage.map_coordinates(values, indices, order=1, mode="nearest") for values in along_axes]
        return points + np.stack(shifts, -1)

    def inverse(self) -> "Warp":
        field = itk_image(self.shifts.astype(float), TO_LPS @ self.affine)  # in RAS, as the shifts are
        inverse = simple_itk().InvertDisplacementField(field, _INVERSION_ROUNDS, 0, 0, False)
        return Warp(simple_itk().GetArrayFromImage(inverse).swapaxes(0, 2).astype(np.float32), self.affine)

    def as_itk(self) -> Any:
        return simple_itk().DisplacementFieldTransform(itk_image(self.shifts @ TO_LPS[:3, :3], self.affine))


@dataclass(frozen=True, eq=False, repr=False)
class Transform(Brief):
    """Moves points in RAS mm by each of its `steps` in turn, which are (4, 4) matrices and warps."""

    steps: tuple[np.ndarray | Warp, ...]

    def moved(self, points: np.ndarray) -> np.ndarray:
        """Points (..., 3) after all steps."""
        for step in self.steps:
            points = step.moved(points) if isinstance(step, Warp) else moved_points(step, points)
        return points

    def inverse(self) -> "Transform":
        """The way back."""
        steps = (step.inverse() if isinstance(step, Warp) else np.linalg.inv(step) for step in reversed(self.steps))
        return Transform(tuple(steps))

    def write(self, path: Path) -> None:
        """As a file of ITK and ANTs. With it, they resample an image from where it ends to where it starts."""
        itk = simple_itk()

        def of_matrix(matrix: np.ndarray) -> Any:
            matrix = TO_LPS @ matrix @ TO_LPS
            return itk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())

        steps = [step.as_itk() if isinstance(step, Warp) else of_matrix(step) for step in self.steps]
        itk.WriteTransform(itk.CompositeTransform(steps[::-1]), str(path))  # which applies its last step first


@dataclass(frozen=True, eq=False, repr=False)
class Grid(Brief):
    shape: tuple[int, ...]
    affine: np.ndarray

    def places(self, box: tuple[slice, ...] | None = None) -> np.ndarray:
        """(x, y, z, 3): each voxel's position in mm, or that of each in the `box`."""
        indices = np.mgrid[box or tuple(map(slice, self.shape))]
        return moved_points(self.affine, np.moveaxis(indices, 0, -1))

    def indices(self, places: np.ndarray) -> np.ndarray:
        return moved_points(np.linalg.inv(self.affine), places)

    def covers(self, indices: np.ndarray) -> np.ndarray:
        return np.asarray(((indices >= -0.5) & (indices < np.array(self.shape) - 0.5)).all(-1))


def carried(maps: Iterable[np.ndarray], source: Grid, target: Grid, transform: Transform) -> Iterator[np.ndarray]:
    """Each map of the `source` grid on the `target` grid: linear, and NaN where the nearest voxel has no value.

    The `transform` goes from the source to the target.
    """
    edges = (np.linspace(-1, n, 9) for n in source.shape)
    reach = target.indices(transform.moved(moved_points(source.affine, np.array(list(product(*edges))))))
    low, high = np.clip([np.floor(reach.min(0)), np.ceil(reach.max(0)) + 1], 0, target.shape).astype(int)
    box = tuple(map(slice, low, high))
    back, is_covered, parts = transform.inverse(), np.zeros(high - low, bool), [np.empty((0, 3))]
    for plane, x in enumerate(range(low[0], high[0])):  # all at once would take gigabytes for a whole brain
        in_plane = source.indices(back.moved(target.places((slice(x, x + 1), *box[1:]))[0]))
        is_covered[plane] = source.covers(in_plane)
        parts.append(in_plane[is_covered[plane]])
    indices = np.concatenate(parts).T
    nearest = np.ravel_multi_index(tuple(np.floor(indices + 0.5).astype(np.int32)), source.shape)
    for values in maps:
        known = np.isfinite(values)
        has_value = known.take(nearest)
        total, weight = (
            ndimage.map_coordinates(part.astype(np.float32), indices[:, has_value], order=1, mode="nearest")
            for part in (np.where(known, values, 0), known)
        )
        covered = np.full(len(has_value), np.nan, np.float32)
        covered[has_value] = total / weight
        result = np.full(target.shape, np.nan, np.float32)
        result[box][is_covered] = covered
        yield result
