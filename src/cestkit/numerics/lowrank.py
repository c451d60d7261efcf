"""Eigen-analysis of tall matrices, and what pure noise does to it."""

import numpy as np

from cestkit.numerics.parallel import chunks, parallel_map


def second_moments(rows: np.ndarray, center: np.ndarray | float = 0.0) -> np.ndarray:
    """The mean of conj(r - center)ᵀ (r - center) over the rows r, summed in double precision."""
    double = np.result_type(rows.dtype, np.float64)

    def partial(part: slice) -> np.ndarray:
        block = rows[part].astype(double) - center
        return block.conj().T @ block

    return np.sum(parallel_map(partial, chunks(len(rows), 8192)), axis=0) / len(rows)


def principal_axes(rows: np.ndarray, center: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues (descending, never negative) and eigenvectors (columns) of `second_moments`."""
    values, vectors = np.linalg.eigh(second_moments(rows, center))
    return np.maximum(values[::-1], 0), np.ascontiguousarray(vectors[:, ::-1])


def noise_edge(dimensions: float, samples: float) -> float:
    """The largest eigenvalue that white noise of unit variance gives (Marchenko-Pastur)."""
    return float((1 + np.sqrt(dimensions / samples)) ** 2)
