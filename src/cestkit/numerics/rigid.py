"""Rigid transforms as 4 x 4 matrices."""

import numpy as np
from scipy.spatial.transform import Rotation


def rigid_matrices(shifts: np.ndarray, turns: np.ndarray, center: np.ndarray) -> np.ndarray:
    """(n, 4, 4): turn about `center` by rotation vectors (n, 3) in radians, then shift by (n, 3)."""
    rotation = Rotation.from_rotvec(turns).as_matrix()
    matrices = np.tile(np.eye(4), (len(shifts), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = rotation, center - rotation @ center + shifts
    return matrices


def moved_points(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (point, 3) under one matrix or each of a stack."""
    return points @ matrices[..., :3, :3].swapaxes(-1, -2) + matrices[..., None, :3, 3]


def rotation_vectors(matrices: np.ndarray) -> np.ndarray:
    """(n, 3): the `turns` of `rigid_matrices`."""
    return np.asarray(Rotation.from_matrix(matrices[:, :3, :3]).as_rotvec())
