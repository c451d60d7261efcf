"""A head drawn from formulas: folded cortex, white matter, deep nuclei, ventricles, skull and scalp."""

import numpy as np

CENTER_MM = np.array([0.0, 0.0, 8.0])
"""Between the ventricles. Grids are centered on it, and the head turns about it."""
_SEMI_AXES_MM = np.array([66.0, 82.0, 60.0])
_CORTEX_MM, _FOLD_MM = 3.2, 25.0


def smooth_field(mm: np.ndarray, wavelength_mm: float, rng: np.random.Generator, waves: int = 16) -> np.ndarray:
    """A random field of unit variance at positions (..., 3), as a sum of plane waves."""
    directions = rng.normal(size=(waves, 3))
    directions *= 2 * np.pi / wavelength_mm / np.linalg.norm(directions, axis=1, keepdims=True)
    field = np.zeros(mm.shape[:-1], np.float32)
    for direction, phase in zip(directions.astype(np.float32), rng.uniform(0, 2 * np.pi, waves).tolist(), strict=True):
        field += np.cos(mm @ direction + phase)
    return field * (2 / waves) ** 0.5


def draw_head(mm: np.ndarray, edge_mm: float, rng: np.random.Generator) -> np.ndarray:
    """The shares of CSF, gray matter, white matter, muscle and fat at positions (..., 3), blurred by `edge_mm`."""

    def beyond(distance: np.ndarray) -> np.ndarray:
        return np.clip(0.5 + distance / edge_mm, 0, 1)

    def inside_ellipsoid(points: np.ndarray, center: list[float], semi_axes: list[float]) -> np.ndarray:
        return (1 - np.linalg.norm((points - center) / semi_axes, axis=-1)) * min(semi_axes)

    radius = np.maximum(np.linalg.norm(mm / _SEMI_AXES_MM, axis=-1), 1e-3)
    depth = (1 - radius) * _SEMI_AXES_MM.mean()
    # Sulci follow the zero lines of a field that changes little with depth.
    folds = smooth_field((mm / radius[..., None] ** 0.7).astype(np.float32), _FOLD_MM, rng)
    reach = 17 + 4 * smooth_field(mm, 60, rng)
    to_sulcus = np.hypot(abs(folds) * _FOLD_MM / 4.5, np.maximum(depth - reach, 0))
    to_fissure = np.hypot(mm[..., 0], np.maximum(np.minimum(36 - abs(mm[..., 1]), 34 - mm[..., 2]), 0))
    to_surface = np.minimum(depth - 1.5, np.minimum(to_sulcus - 0.5, to_fissure - 1.0))

    mirrored = np.stack([abs(mm[..., 0]) - np.square(mm[..., 1]) / 110, mm[..., 1], mm[..., 2]], -1)
    ventricle = beyond(inside_ellipsoid(mirrored, [8, -2, 8], [6, 34, 12]))
    nuclei = beyond(inside_ellipsoid(mirrored, [23, 6, -2], [7, 15, 12]))
    tissue = beyond(to_surface) * (1 - ventricle)
    white = beyond(to_surface - _CORTEX_MM) * (1 - ventricle) * (1 - nuclei)
    muscle, fat = beyond(-depth - 5) - beyond(-depth - 7.5), beyond(-depth - 7.5) - beyond(-depth - 11)
    return np.stack([beyond(depth) - tissue, tissue - white, white, muscle, fat], -1).clip(0).astype(np.float32)
