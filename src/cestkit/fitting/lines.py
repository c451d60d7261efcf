"""A sum of Lorentzian lines, as a model for the engine."""

import numpy as np

from cestkit.numerics.jit import kernel
from cestkit.numerics.levenberg import MODEL
from cestkit.numerics.simd import every


@kernel(MODEL)
def lorentzians(parameters: np.ndarray, x: np.ndarray, flats: np.ndarray, known: np.ndarray, out: np.ndarray) -> None:
    """baseline - Σ `line_shape.line`. Parameters are the baseline, then amplitude, width and center of each pool."""
    value = len(parameters)
    for i in range(len(x)):
        out[0, i], out[value, i] = every(1), parameters[0]
    for pool, flat in enumerate(flats):
        amplitude, width, center = 3 * pool + 1, 3 * pool + 2, 3 * pool + 3
        peak, sharpness, middle = parameters[amplitude], 2 / parameters[width], parameters[center]
        for i in range(len(x)):
            distance = x[i] - middle
            u = (distance - np.minimum(np.maximum(distance, -flat), flat)) * sharpness
            shape = 1 / (1 + u * u)
            slope = -peak * shape * shape * u * sharpness
            out[amplitude, i], out[width, i], out[center, i] = -shape, slope * u, 2 * slope
            out[value, i] -= peak * shape
