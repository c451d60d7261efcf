"""A small matrix in each voxel, as (y, z, n, n, x)."""

import numpy as np

from cestkit.numerics.jit import kernel
from cestkit.numerics.parallel import parallel_map
from cestkit.numerics.slabs import slabs


def inverted(matrices: np.ndarray) -> np.ndarray:
    """Positive definite (y, z, n, n, x) float32, inverted in place if contiguous."""
    matrices = np.ascontiguousarray(matrices)
    parallel_map(lambda slab: _invert(matrices[slab].reshape(-1, *matrices.shape[2:])), slabs(matrices))
    return matrices


def weighted(matrices: np.ndarray, images: np.ndarray) -> np.ndarray:
    """Each voxel of `images` (y, z, n, x), times its matrix in (y, z, n, n, x)."""
    out = np.empty(images.shape, np.result_type(matrices, images))

    def multiply(slab: slice) -> None:
        np.einsum("yzabx,yzbx->yzax", matrices[slab], images[slab], out=out[slab])

    parallel_map(multiply, slabs(matrices))
    return out


@kernel(fastmath=True)
def _invert(matrices: np.ndarray) -> None:
    """Gauss-Jordan on a whole readout at once. A call of LAPACK for each voxel costs many times the work."""
    _, size, _, nx = matrices.shape
    factor = np.empty(nx, np.float32)
    for line in range(len(matrices)):
        matrix = matrices[line]
        for a in range(size):
            for x in range(nx):
                factor[x] = 1 / matrix[a, a, x]
                matrix[a, a, x] = 1
            for b in range(size):
                for x in range(nx):
                    matrix[a, b, x] *= factor[x]
            for other in range(size):
                if other != a:
                    for x in range(nx):
                        factor[x] = matrix[other, a, x]
                        matrix[other, a, x] = 0
                    for b in range(size):
                        for x in range(nx):
                            matrix[other, b, x] -= factor[x] * matrix[a, b, x]
