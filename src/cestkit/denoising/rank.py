"""The published rules for the number of principal components to keep."""

import numpy as np

from cestkit.denoising.options import RankRule


def informative(eigenvalues: np.ndarray) -> np.ndarray:
    """Descending eigenvalues without the null ones that centering and constant, duplicated or interpolated frames
    leave. The rules take the smallest eigenvalues for the noise, so one null would make them keep everything."""
    above = eigenvalues[eigenvalues > max(1e-3 * np.median(eigenvalues), 1e-15 * eigenvalues[0])]
    # Where most are null, the data is free of noise, and those nulls are its noise level.
    return above if len(above) >= len(eigenvalues) / 2 else np.maximum(eigenvalues, 1e-15 * eigenvalues[0] + 1e-300)


def choose_rank(eigenvalues: np.ndarray, rule: RankRule) -> int:
    values = informative(eigenvalues)
    return max({"malinowski": _malinowski, "median": _median, "nelson": _nelson}[rule](values), 1)


def _malinowski(values: np.ndarray) -> int:
    """The i that minimizes (λ[i+1] + ... + λ[n]) / (n - i)^5, as printed by Breitling et al."""
    tails = np.cumsum(values[::-1])[-2::-1]
    return int(np.argmin(tails / np.arange(len(tails), 0, -1.0) ** 5)) + 1


def _median(values: np.ndarray) -> int:
    roots = np.sqrt(values)
    sigma = np.sqrt(np.median(values[roots < 2 * np.median(roots)]))
    return int((roots >= 1.29 * sigma).sum())


def _nelson(values: np.ndarray) -> int:
    """The first i from which the eigenvalues lie on a straight line, with R² > 0.8."""
    for first in range(len(values) - 2):
        tail = values[first:]
        if np.ptp(tail) == 0 or np.corrcoef(np.arange(len(tail)), tail)[0, 1] ** 2 > 0.8:
            return first + 1
    return len(values) - 1
