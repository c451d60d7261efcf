"""The voxels that are denoised, and their neighborhoods."""

import math
from dataclasses import dataclass

import numpy as np

from cestkit.data.casorati import bounding_box, from_casorati, to_casorati
from cestkit.data.geometry import voxel_size
from cestkit.numerics.filters import along_axis, blur, gaussian_matrix
from cestkit.numerics.parallel import chunks, parallel_map

_KERNEL_LENGTH = 41


@dataclass(frozen=True, eq=False)
class Region:
    """A mask cropped to its box. Lengths are in mean voxels, which span `steps` voxels along each axis.

    A flat axis has a step of 0.
    """

    mask: np.ndarray
    steps: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray, affine: np.ndarray | None) -> "Region":
        cropped = np.ascontiguousarray(mask[bounding_box(mask)])
        size, wide = voxel_size(affine), np.array(cropped.shape) > 1
        # Two to four slices are nearly a plane, so their spacing does not set the unit.
        deep = np.array(cropped.shape) >= min(5, max(cropped.shape))
        return cls(cropped, np.where(wide, np.exp(np.log(size[deep]).mean()) / size, 0))

    def blur(self, rows: np.ndarray, sigma: float) -> np.ndarray:
        """A Gaussian filter of each column as an image that is zero outside the mask."""
        out = np.empty_like(rows)

        def task(columns: slice) -> None:
            images = blur(from_casorati(rows[:, columns], self.mask, 0), sigma * self.steps)
            out[:, columns] = to_casorati(images, self.mask)

        parallel_map(task, chunks(rows.shape[1], 16))
        return out

    def coarse_blur(self, rows: np.ndarray, sigma: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """`blur` on a coarser grid, whose points are about `sigma` apart.

        Returns that grid's mask, the place (point, 3) of each of its points in this one, and their rows.
        """
        strides = np.clip(np.round(1.3 * sigma * self.steps), 1, self.mask.shape).astype(int)
        points = tuple(slice(stride // 2, None, stride) for stride in strides)
        lattice = self.mask[points]
        out = np.empty((np.count_nonzero(lattice), rows.shape[1]), rows.dtype)

        def task(columns: slice) -> None:
            images = from_casorati(rows[:, columns], self.mask, 0)
            for axis in np.flatnonzero(self.steps).tolist():
                matrix = gaussian_matrix(images.shape[axis], sigma * self.steps[axis])
                images = along_axis(matrix[points[axis]], images, axis)
            out[:, columns] = to_casorati(images, lattice)

        parallel_map(task, chunks(rows.shape[1], 16))
        return lattice, np.argwhere(lattice) * strides + strides // 2, out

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
        return to_casorati(blur(self.mask.astype(np.float32), sigma * self.steps), self.mask)[:, None]
