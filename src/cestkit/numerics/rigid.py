"""Rigid transforms as 4 x 4 matrices."""

import numpy as np


def rigid_matrices(shifts: np.ndarray, turns: np.ndarray, center: np.ndarray) -> np.ndarray:
    """(n, 4, 4): turn about `center` by rotation vectors (n, 3) in radians, then shift by (n, 3)."""
    angle = np.linalg.norm(turns, axis=1)[:, None, None]
    cross = np.cross(np.eye(3), turns[:, None])
    rotation = np.eye(3) + np.sinc(angle / np.pi) * cross + np.sinc(angle / (2 * np.pi)) ** 2 / 2 * cross @ cross
    matrices = np.tile(np.eye(4), (len(shifts), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = rotation, center - rotation @ center + shifts
    return matrices


def moved_points(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (point, 3) under one matrix or each of a stack."""
    return points @ matrices[..., :3, :3].swapaxes(-1, -2) + matrices[..., None, :3, 3]


def rotation_vectors(matrices: np.ndarray) -> np.ndarray:
    """The inverse of `rigid_matrices` for turns under 90 degrees."""
    sines = (matrices[:, [2, 0, 1], [1, 2, 0]] - matrices[:, [1, 2, 0], [2, 0, 1]]) / 2
    return sines / np.sinc(np.arcsin(np.minimum(np.linalg.norm(sines, axis=1, keepdims=True), 1)) / np.pi)
