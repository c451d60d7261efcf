"""Rigid transforms as 4 x 4 matrices."""

import numpy as np


def rigid_matrices(shifts: np.ndarray, turns: np.ndarray, center: np.ndarray) -> np.ndarray:
    """(n, 4, 4): turn about `center` by rotation vectors (n, 3) in radians, then shift by (n, 3)."""
    angles = np.linalg.norm(turns, axis=1)[:, None, None]
    cross = np.cross(np.eye(3), turns[:, None])  # times a vector, this is the cross product of the turn with it
    rotation = np.eye(3) + _sinc(angles) * cross + _sinc(angles / 2) ** 2 / 2 * cross @ cross  # Rodrigues' formula
    matrices = np.tile(np.eye(4), (len(shifts), 1, 1))
    matrices[:, :3, :3], matrices[:, :3, 3] = rotation, center - rotation @ center + shifts
    return matrices


def moved_points(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Points (point, 3) under one matrix or each of a stack."""
    return points @ matrices[..., :3, :3].swapaxes(-1, -2) + matrices[..., None, :3, 3]


def rotation_vectors(matrices: np.ndarray) -> np.ndarray:
    """(n, 3): the `turns` of `rigid_matrices`, which must be less than half a circle."""
    rotation = matrices[:, :3, :3]
    axis_times_sine = (rotation - rotation.mT)[:, [2, 0, 1], [1, 2, 0]] / 2
    angles = np.arctan2(np.linalg.norm(axis_times_sine, axis=1), (np.linalg.trace(rotation) - 1) / 2)
    return np.asarray(axis_times_sine / _sinc(angles)[:, None])


def _sinc(angles: np.ndarray) -> np.ndarray:
    return np.sinc(angles / np.pi)
