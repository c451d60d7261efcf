"""Spectra kept as a vector or a matrix in a MATLAB or NumPy file."""

import numpy as np

from cestkit.data.errors import CestError
from cestkit.io.stored import Stored
from cestkit.io.tables import StoredTable, counted


def array_as_table(stored: Stored, offset_count: int, layout: str | None) -> StoredTable:
    """The offsets run along the axis that is as long as their list. `layout` settles a square matrix."""
    if stored.data.ndim > 2:
        raise CestError(f"It holds images of the shape {stored.data.shape}, and no table: read it with load.")
    matrix = np.atleast_2d(stored.data)
    candidates = {"rows": matrix, "columns": matrix.T}
    fitting = [name for name, spectra in candidates.items() if spectra.shape[1] == offset_count]
    if layout:
        fitting = [name for name in fitting if name == layout]
    if not fitting:
        axes = f"its {layout}" if layout else "its rows or its columns"
        raise CestError(f"There are {offset_count} offsets, which do not fit {axes}: the array is {matrix.shape}.")
    if len(fitting) > 1:
        raise CestError("The spectra may be its rows or its columns: give `table_layout` rows or columns.")
    spectra = candidates[fitting[0]]
    labels = {fitting[0].removesuffix("s"): counted(len(spectra))}
    return StoredTable(Stored(spectra[:, None, None], protocol=stored.protocol), labels)
