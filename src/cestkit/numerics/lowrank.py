"""Eigen-analysis of tall matrices, and what pure noise does to it."""

from typing import TypeVar

import numpy as np

from cestkit.numerics.parallel import chunks, parallel_map

Count = TypeVar("Count", float, np.ndarray)


def second_moments(rows: np.ndarray, center: np.ndarray | float = 0.0) -> np.ndarray:
    """The mean of conj(r - center)ᵀ (r - center) over the rows r, summed in double precision."""
    double = np.result_type(rows.dtype, np.float64)

    def partial(part: slice) -> np.ndarray:
        block = rows[part].astype(double) - center
        return block.conj().T @ block

    return np.sum(parallel_map(partial, chunks(len(rows), 8192)), axis=0) / len(rows)


def principal_axes(rows: np.ndarray, center: np.ndarray | float = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues (descending, never negative) and eigenvectors (columns) of `second_moments`."""
    values, vectors = descending_eigh(second_moments(rows, center))
    return np.maximum(values, 0), vectors


def descending_eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues and eigenvectors (columns) of a Hermitian matrix, the largest first."""
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1], np.ascontiguousarray(vectors[:, ::-1])


def orthonormal_span(columns: np.ndarray, least: float = 0.2) -> np.ndarray:
    """Orthonormal columns that span `columns`, without the directions in which those are weaker than `least`."""
    values, vectors = descending_eigh(columns.T @ columns)
    strong = values > least**2
    return columns @ (vectors[:, strong] / np.sqrt(values[strong]))


def noise_edge(dimensions: float, samples: Count) -> Count:
    """The largest eigenvalue that white noise of unit variance gives (Marchenko-Pastur)."""
    return (1 + (dimensions / samples) ** 0.5) ** 2
