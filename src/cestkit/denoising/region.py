"""The voxels that are denoised, and their neighborhoods."""

import math
from dataclasses import dataclass

import numpy as np

from cestkit.data.casorati import bounding_box, first_rows, from_casorati, to_casorati
from cestkit.data.geometry import voxel_size
from cestkit.numerics.filters import along_axis, gaussian_matrix
from cestkit.numerics.parallel import chunks, parallel_map

_KERNEL_LENGTH = 41
_NO_BLUR = 0.01
_SLAB_VALUES, _FEWEST_PLANES = 2**20, 16
"""A slab of a blur should fit the cache, but be thicker than the margin that it needs."""


@dataclass(frozen=True, eq=False)
class Region:
    """A mask cropped to its box. Lengths are in mean voxels, which span `steps` voxels along each axis.

    A flat axis has a step of 0. `is_wanted` (voxel,) is false where a voxel only serves as a neighbor.
    """

    mask: np.ndarray
    steps: np.ndarray
    is_wanted: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray, affine: np.ndarray | None, wanted: np.ndarray | None = None) -> "Region":
        cropped = np.ascontiguousarray(mask[bounding_box(mask)])
        size, wide = voxel_size(affine), np.array(cropped.shape) > 1
        # Two to four slices are nearly a plane, so their spacing does not set the unit.
        deep = np.array(cropped.shape) >= min(5, max(cropped.shape))
        steps = np.where(wide, np.exp(np.log(size[deep]).mean()) / size, 0)
        return cls(cropped, steps, (mask if wanted is None else wanted)[mask])

    def blur(self, rows: np.ndarray, sigma: float) -> np.ndarray:
        """A Gaussian filter of each column as an image that is zero outside the mask."""
        return self._blur_at(np.s_[:, :, :], rows, sigma)

    def coarse_blur(self, rows: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`blur` on a coarser grid, whose points are about `sigma` apart.

        Returns that grid's mask, the place (point, 3) of each of its points in this one, and their rows.
        """
        strides = np.clip(np.round(1.3 * sigma * self.steps), 1, self.mask.shape).astype(int)
        points = tuple(slice(stride // 2, None, stride) for stride in strides)
        lattice = self.mask[points]
        return lattice, np.argwhere(lattice) * strides + strides // 2, self._blur_at(points, rows, sigma)

    def _blur_at(self, points: tuple[slice, ...], rows: np.ndarray, sigma: float) -> np.ndarray:
        """The rows of a `blur` at some `points` of each axis. Slab by slab, as a slab's rows lie together."""
        lattice = self.mask[points]
        sigmas = np.maximum(sigma * self.steps, _NO_BLUR).tolist()
        matrices = [gaussian_matrix(*axis)[at] for *axis, at in zip(self.mask.shape, sigmas, points, strict=True)]
        start, out_start = first_rows(self.mask), first_rows(lattice)
        out = np.empty((out_start[-1], rows.shape[1]), rows.dtype)

        def task(slab: slice) -> None:
            reached = np.flatnonzero(matrices[0][slab].any(0))
            near = slice(reached[0], reached[-1] + 1)
            images = from_casorati(rows[start[near.start] : start[near.stop]], self.mask[near], 0)
            for axis, matrix in enumerate([matrices[0][slab, near], *matrices[1:]]):
                if self.steps[axis]:
                    images = along_axis(matrix, images, axis)
            out[out_start[slab.start] : out_start[slab.stop]] = to_casorati(images, lattice[slab])

        planes = max(_SLAB_VALUES // (self.mask[0].size * rows.shape[1]), _FEWEST_PLANES)
        parallel_map(task, chunks(len(lattice), planes))
        return out

    def voxels_in_blur(self, sigma: float) -> float:
        """Over about how many voxels a `blur` averages."""
        return float(np.prod(np.maximum(1, np.sqrt(2 * np.pi) * sigma * self.steps)))

    def kernels(self, sigma: float) -> list[np.ndarray]:
        """The weights of a `blur` along each axis that is not flat, with the voxel itself in the middle."""
        return [gaussian_matrix(_KERNEL_LENGTH, step)[_KERNEL_LENGTH // 2] for step in sigma * self.steps if step]

    def noise_in_blur(self, sigma: float) -> float:
        """What a `blur` leaves of white noise of 1."""
        return math.prod(float(np.linalg.norm(kernel)) for kernel in self.kernels(sigma))

    def local_mean(self, values: np.ndarray, sigma: float) -> np.ndarray:
        """The Gaussian-weighted mean over the mask of `values`, which are (voxel,) or (voxel, column)."""
        blurred = self.blur(values.reshape(len(values), -1), sigma)
        blurred /= self.coverage(sigma)
        return blurred.reshape(values.shape)

    def neighbors_mean(self, rows: np.ndarray, sigma: float) -> np.ndarray:
        """`local_mean` of `rows` (voxel, column) without each voxel itself."""
        own_weight = np.prod([kernel.max() for kernel in self.kernels(sigma)])
        left_out = np.float32(own_weight - 1e-4)  # a lone voxel stands for itself
        others = self.blur(rows, sigma)
        others -= left_out * rows
        others /= self.coverage(sigma) - left_out
        return others

    def coverage(self, sigma: float) -> np.ndarray:
        """(voxel, 1): the share of a `blur` that falls within the mask."""
        return self.blur(np.ones((np.count_nonzero(self.mask), 1), np.float32), sigma)
