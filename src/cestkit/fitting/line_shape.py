"""The Lorentzian line, for the fits' kernels, NumPy arrays and the viewer's formulas alike. It needs no Numba.

A line has an `amplitude`, and its `width` at half height and its `center` are in the unit of `x`, which is ppm. It may
have a flat top that reaches `flat` to each side, as the water line has under short pulses (Deshmane et al.,
doi 10.1002/mrm.27569).
"""

from typing import Any

import numpy as np


def unit_line(x: Any, width: Any, center: Any, flat: Any) -> tuple[Any, Any]:
    """A line of amplitude 1, and the distance of x from its top in half-widths."""
    distance = np.subtract(x, center)
    scaled = (distance - np.minimum(np.maximum(distance, -flat), flat)) * (2 / width)
    return 1 / (1 + scaled * scaled), scaled


def line(x: Any, amplitude: Any, width: Any, center: Any, flat: float = 0.0) -> Any:
    """amplitude / (1 + 4 d² / width²), where d is the distance of x from the top."""
    return amplitude * unit_line(x, width, center, flat)[0]


def line_derivatives(x: Any, amplitude: Any, width: Any, center: Any, flat: Any) -> tuple[Any, Any, Any]:
    """Those of `line` by its amplitude, its width and its center."""
    shape, scaled = unit_line(x, width, center, flat)
    flank = amplitude * shape * shape * scaled * (2 / width)
    return shape, flank * scaled, 2 * flank


def line_slopes(parameters: np.ndarray, offsets_ppm: np.ndarray, flats: np.ndarray) -> np.ndarray:
    """(row, parameter, point): the derivatives of a level minus some lines.

    Parameters
    ----------
    parameters : (row, parameter) the level, then each line's amplitude, width and center.
    offsets_ppm : (row or 1, point).
    flats : (line,) half the width of each line's flat top.
    """
    amplitude, width, center = (parameters[:, first::3, None] for first in (1, 2, 3))
    slopes = np.ones((*parameters.shape, offsets_ppm.shape[1]), np.float32)
    derivatives = line_derivatives(offsets_ppm[:, None], amplitude, width, center, flats[:, None])
    for first, derivative in enumerate(derivatives, 1):
        np.negative(derivative, out=slopes[:, first::3])
    return slopes
