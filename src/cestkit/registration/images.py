"""The two sides of a registration, and their blurred copies."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from cestkit.data.errors import UnsupportedError
from cestkit.data.geometry import voxel_size
from cestkit.data.series import OffsetImages, Series, ZSpectra
from cestkit.numerics.rigid import moved_points
from cestkit.registration.transform import Grid
from cestkit.segmentation.brain import brain_in
from cestkit.segmentation.foreground import foreground
from cestkit.segmentation.options import Species

_DIMMEST = 0.15  # of the bright level: what is darker is background
_STEP_IN_SIGMAS, _FEWEST_TO_THIN = 1.7, 16
_BOX_SIGMA = 12**-0.5
"""The standard deviation of a box, over its width."""


@dataclass(frozen=True, eq=False)
class Image:
    """`contrasts` (contrast, x, y, z) of one object, scaled to a bright level of 1. The grid is thinnest along z.

    `sigma` (3,) is how far a voxel's signal is spread along each axis, in mm.
    """

    contrasts: np.ndarray
    affine: np.ndarray
    sigma: np.ndarray

    @classmethod
    def of(cls, contrasts: list[np.ndarray], affine: np.ndarray) -> "Image":
        extents = voxel_size(affine) * contrasts[0].shape
        thinnest = 2 - int(extents[::-1].argmin())
        axes = [*(axis for axis in range(3) if axis != thinnest), thinnest]
        affine = affine[:, [*axes, 3]]
        scaled = np.stack([_scaled(contrast).transpose(axes) for contrast in contrasts])
        return cls(scaled, affine, _BOX_SIGMA * voxel_size(affine))

    @property
    def grid(self) -> np.ndarray:
        return np.array(self.contrasts.shape[1:])

    @property
    def size(self) -> np.ndarray:
        return voxel_size(self.affine)

    @property
    def axes(self) -> np.ndarray:
        """(3, 3) with the direction of each axis as a column."""
        return np.asarray(self.affine[:3, :3] / self.size)

    @cached_property
    def object(self) -> np.ndarray:
        """(x, y, z): what is not background."""
        return np.asarray(self.contrasts[0] > _DIMMEST)

    @cached_property
    def center(self) -> np.ndarray:
        """Of the object, in mm."""
        return moved_points(self.affine, np.array(ndimage.center_of_mass(self.object)))[0]

    def brain(self, species: Species) -> np.ndarray:
        """(x, y, z): the brain, or the thick part of what is no head."""
        try:
            brain = brain_in(self.contrasts[0], self.object, self.affine, species, check_size=False)[0]
        except UnsupportedError:
            return self.object
        return brain if brain.any() else self.object

    def blurred(self, sigma: np.ndarray, *, thinned: bool = False) -> "Image":
        """With its signal spread by `sigma` (3,) mm in all. If `thinned`, voxels that then add nothing are dropped."""
        added = np.sqrt(np.maximum(sigma**2 - self.sigma**2, 0)) / self.size
        contrasts, steps = self.contrasts, np.ones(3, int)
        for axis in np.flatnonzero(added):
            if thinned and self.grid[axis] > _FEWEST_TO_THIN:
                steps[axis] = max(round(_STEP_IN_SIGMAS * sigma[axis] / self.size[axis]), 1)
            contrasts = ndimage.gaussian_filter1d(contrasts, added[axis], axis + 1, mode="nearest", truncate=3)
            contrasts = contrasts.take(range(0, self.grid[axis], steps[axis]), axis + 1)
        return Image(contrasts, self.affine @ np.diag([*steps, 1]), np.maximum(sigma, self.sigma))

    def as_blurred_as(self, other: "Image") -> "Image":
        return self.blurred(np.linalg.norm(self.axes.T @ other.axes * other.sigma, axis=1), thinned=True)

    def at(self, indices: np.ndarray) -> np.ndarray:
        """The first contrast at voxel `indices` (..., 3). Beyond the grid, the nearest voxel counts."""
        return ndimage.map_coordinates(self.contrasts[0], np.moveaxis(indices, -1, 0), order=1, mode="nearest")

    def covers(self, indices: np.ndarray) -> np.ndarray:
        return Grid(tuple(self.grid), self.affine).covers(indices)


def contrasts_of(source: OffsetImages) -> list[np.ndarray]:
    """A scan gives an unsaturated and a half-saturated image. Their difference looks T1-weighted."""
    inside = foreground(source)
    order = np.argsort(-abs(source.data[inside][::7]).mean(0))
    tenth, quarter = -(-len(order) // 10), len(order) // 4
    bright, saturated = (
        abs(source.data[..., frames]).mean(-1) for frames in (order[:tenth], order[quarter : len(order) - quarter])
    )
    if isinstance(source, Series) and source.m0 is not None:
        bright = abs(source.m0).mean(-1)
    if isinstance(source, ZSpectra):  # whose background is the ratio of two noises
        return [np.where(inside, bright, 0), np.where(inside, saturated, 0)]
    return [bright, saturated]


def _scaled(image: np.ndarray) -> np.ndarray:
    values = np.nan_to_num(image.astype(np.float32), posinf=0, neginf=0)
    sample = values.ravel()[:: values.size // 100_000 + 1]
    above = sample[sample > sample.mean()]
    level = np.percentile(above, 90) if len(above) else 1
    return np.asarray(values / np.float32(abs(level) or 1))
