"""Lines of a hyperpolarized nucleus. Its signal never recovers, so Z = exp(-Σ Lorentzians), and agents multiply."""

import numpy as np

from cestkit.fitting.lines import lorentzians
from cestkit.numerics.jit import kernel
from cestkit.numerics.levenberg import MODEL


@kernel(MODEL)
def depolarization(
    parameters: np.ndarray, x: np.ndarray, flats: np.ndarray, known: np.ndarray, out: np.ndarray
) -> None:
    """exp(`lorentzians`), with the same parameters: the baseline is the log of Z far from all lines."""
    lorentzians(parameters, x, flats, known, out)
    value = len(parameters)
    for i in range(len(x)):
        out[value, i] = np.exp(out[value, i])
        for a in range(value):
            out[a, i] *= out[value, i]
