"""A sum of Lorentzian lines, as a model for the engine."""

import numpy as np

from cestkit.fitting.line_shape import line_derivatives, unit_line
from cestkit.numerics.jit import kernel, shared_with_kernels
from cestkit.numerics.levenberg import MODEL
from cestkit.numerics.simd import every

shared_with_kernels(unit_line, line_derivatives)


@kernel(MODEL)
def lorentzians(parameters: np.ndarray, x: np.ndarray, flats: np.ndarray, known: np.ndarray, out: np.ndarray) -> None:
    """baseline - Σ `line_shape.line`. Parameters are the baseline, then amplitude, width and center of each pool."""
    value = len(parameters)
    for i in range(len(x)):
        out[0, i], out[value, i] = every(1), parameters[0]
    for pool, flat in enumerate(flats):
        amplitude, width, center = 3 * pool + 1, 3 * pool + 2, 3 * pool + 3
        peak, breadth, middle = parameters[amplitude], parameters[width], parameters[center]
        for i in range(len(x)):
            shape, by_width, by_center = line_derivatives(x[i], peak, breadth, middle, flat)
            out[amplitude, i], out[width, i], out[center, i] = -shape, -by_width, -by_center
            out[value, i] -= peak * shape
