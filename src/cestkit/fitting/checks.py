"""The refusals that fits and contrasts share."""

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.geometry import as_map
from cestkit.data.series import ZSpectra, require_spectra


def require_normalized(z: object, step: str) -> None:
    """`require_spectra` for a step that takes any number of levels."""
    if not isinstance(z, ZSpectra):
        require_spectra(z, step)


def map_on(grid: tuple[int, ...], values: ArrayLike, what: str) -> np.ndarray:
    """A caller's map as (x, y, z), which must be on this grid. The message calls it `what`."""
    on_grid = as_map(values)
    if on_grid.shape != grid:
        raise CestError(f"The {what} has the shape {on_grid.shape}, but the images have {grid}.")
    return on_grid


def placed_indices(has_b0: np.ndarray) -> np.ndarray:
    """The flat indices of the spectra that have a B0, of which there must be some."""
    if not has_b0.any():
        raise UnsupportedError("No voxel has a spectrum that could be corrected for B0.")
    return np.flatnonzero(has_b0)
