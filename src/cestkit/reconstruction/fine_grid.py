"""A finer grid within the slice, on which the ringing of a sharp edge is not mistaken for variation."""

from dataclasses import dataclass

import numpy as np

from cestkit.numerics.filters import along_axis
from cestkit.numerics.fourier import interpolation_matrix

_FINER = 1.5
_FINER_UP_TO = 500_000  # voxels times components squared, which is the size of the prior


@dataclass(frozen=True, eq=False)
class FineGrid:
    """`matrices` interpolate along each axis, and give `density` voxels for each of the scan's."""

    matrices: dict[int, np.ndarray]
    density: float

    @classmethod
    def for_components(cls, components: np.ndarray) -> "FineGrid":
        """Large scans keep their own grid: the gain is smallest where components are many."""
        if components.size * components.shape[2] > _FINER_UP_TO:
            return OWN_GRID
        lengths = {axis: components.shape[axis] for axis in (0, 3)}
        matrices = {axis: interpolation_matrix(length, round(_FINER * length)) for axis, length in lengths.items()}
        return cls(matrices, float(np.prod([len(matrix) / matrix.shape[1] for matrix in matrices.values()])))

    def refined(self, images: np.ndarray) -> np.ndarray:
        for axis, matrix in self.matrices.items():
            images = along_axis(matrix, images, axis)
        return np.ascontiguousarray(images)

    def coarsened(self, images: np.ndarray) -> np.ndarray:
        """The adjoint of `refined`, over `density`."""
        for axis, matrix in self.matrices.items():
            images = along_axis(matrix.T, images, axis)
        return images / self.density


OWN_GRID = FineGrid({}, 1.0)
