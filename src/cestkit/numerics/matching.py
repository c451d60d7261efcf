"""Grid search by correlation, to start fits that have many local minima."""

import numpy as np

from cestkit.numerics.parallel import chunks, parallel_map


def best_match(rows: np.ndarray, dictionary: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the index of the dictionary row that fits it best once scaled, and that scale."""
    norms = np.maximum(np.linalg.norm(dictionary, axis=1), 1e-12)
    units = np.ascontiguousarray((dictionary / norms[:, None]).T, np.float32)
    index = np.concatenate(parallel_map(lambda part: (rows[part] @ units).argmax(1), chunks(len(rows), 256)))
    return index, np.einsum("ij,ij->i", rows, units.T[index]) / norms[index]
