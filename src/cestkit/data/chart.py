"""Measured points and their fit against any quantity, for what is no curve over one spectrum."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from cestkit.data.brief import Brief


@dataclass(frozen=True, eq=False, repr=False)
class Chart(Brief):
    """A plot for each voxel, such as spectra at several powers, or an omega plot.

    Attributes
    ----------
    x : (point,).
    measured, fitted : (x, y, z, point).
    lines : the indices of the points that each line joins, in order, by its label.
    falling : whether x falls from left to right, as offsets do.
    """

    x_label: str
    y_label: str
    x: np.ndarray
    measured: np.ndarray
    fitted: np.ndarray
    lines: Mapping[str, np.ndarray]
    falling: bool = False
