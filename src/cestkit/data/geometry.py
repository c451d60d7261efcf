"""Voxel grids. An affine maps voxel indices to RAS+ millimeters; `None` means the geometry is unknown."""

from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.brief import Brief
from cestkit.data.errors import CestError
from cestkit.data.identity import Identity


class Gridded(Protocol):
    """Anything whose first three axes are space."""

    @property
    def data(self) -> np.ndarray: ...

    @property
    def affine(self) -> np.ndarray | None: ...


@dataclass(frozen=True, eq=False, repr=False)
class Volume(Brief):
    """One value a voxel: a map, mask or label image with its geometry. NumPy takes it as its `data`.

    Attributes
    ----------
    data : (x, y, z). A 2-D array is taken as one slice.
    affine : (4, 4) from voxel indices to RAS+ mm, or None if unknown.
    notes : how the file was understood, as sentences for the user.
    identity : whose map it is, as far as its file tells.

    Examples
    --------
    >>> volume = ck.Volume(head.b1_rel, scan.affine)
    """

    data: np.ndarray
    affine: np.ndarray | None = None
    notes: tuple[str, ...] = ()
    identity: Identity = field(default=Identity(), repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "data", as_map(self.data))
        object.__setattr__(self, "affine", checked_affine(self.affine))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.data, dtype, copy=copy)


def as_map(values: ArrayLike) -> np.ndarray:
    """An (x, y), (x, y, z) or (x, y, z, 1) array as (x, y, z)."""
    array = np.asarray(values)
    if array.ndim < 2 or any(n != 1 for n in array.shape[3:]):
        raise CestError(f"A map or mask must have the shape (x, y) or (x, y, z), not {array.shape}.")
    return array.reshape((*array.shape, 1)[:3])


def map_on(grid: tuple[int, ...], values: ArrayLike, what: str) -> np.ndarray:
    """A caller's map as (x, y, z), which must be on this grid. The message calls it `what`."""
    on_grid = as_map(values)
    if on_grid.shape != grid:
        raise CestError(f"The {what} has the shape {on_grid.shape}, but the images have {grid}.")
    return on_grid


def checked_affine(affine: ArrayLike | None) -> np.ndarray | None:
    if affine is None:
        return None
    matrix = np.asarray(affine, float)
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all() or np.linalg.matrix_rank(matrix) < 4:
        raise CestError("The affine must be a finite, invertible 4 x 4 matrix.")
    return matrix


def voxel_size(affine: np.ndarray | None) -> np.ndarray:
    """Edge lengths in millimeters; ones where the geometry is unknown."""
    return np.ones(3) if affine is None else np.linalg.norm(affine[:3, :3], axis=0)


def disc_radius(mask: np.ndarray, size: np.ndarray) -> float:
    """That of a disc as large as the (x, y, z) mask's largest slice, in the unit of the voxel's `size`."""
    return float(np.sqrt(mask.sum((0, 1)).max() * size[0] * size[1] / np.pi))


def radius_mm(mask: np.ndarray, affine: np.ndarray | None) -> float | None:
    """The `disc_radius` of a mask, or None if the size of a voxel is unknown."""
    size = voxel_size(affine)
    if np.allclose(size, 1):  # files without a geometry say 1 mm
        return None
    return disc_radius(mask, size)


def same_grid(a: Gridded, b: Gridded) -> bool:
    """Whether the voxels of two images coincide. An unknown geometry matches any of the same shape."""
    if a.data.shape[:3] != b.data.shape[:3]:
        return False
    return a.affine is None or b.affine is None or np.allclose(a.affine, b.affine, atol=1e-3)
