"""What an array of receive coils measures of a series of images."""

import numpy as np

from cestkit.data.kspace import KSpace
from cestkit.data.series import Series
from cestkit.numerics.fourier import to_kspace

_RING_RADIUS = 1.25  # in half fields of view
_LOOP_RADIUS = 0.55


def ring_sensitivities(shape: tuple[int, ...], coils: int) -> np.ndarray:
    """(x, y, z, coil) complex64, of unit norm over the coils: loops on a ring, in turn above and below its plane."""
    x, y, z = (((np.indices(shape)[axis] - shape[axis] // 2) * 2 / shape[axis])[..., None] for axis in range(3))
    angle = 2 * np.pi * (np.arange(coils) + 0.3) / coils
    across = x + 1j * y - _RING_RADIUS * np.exp(1j * angle)
    along = z - 0.5 * (-1) ** np.arange(coils)
    field = np.exp(1j * np.angle(across)) / (_LOOP_RADIUS**2 + abs(across) ** 2 + along**2) ** 1.5
    return (field / np.linalg.norm(field, axis=-1, keepdims=True)).astype(np.complex64)


def acquire(series: Series, sampled: np.ndarray, *, coils: int, noise: float, seed: int = 0) -> KSpace:
    """The k-space of a series, as a ring of coils sees it.

    Parameters
    ----------
    series : noise-free images, real or complex.
    sampled : (ky, kz, frame), True for the lines to acquire.
    coils : their number. The root sum of squares of their images is the magnitude of `series`.
    noise : the standard deviation of a sample's real or imaginary part, in the units of `series`.
    seed : chooses the noise.
    """
    kspace = to_kspace(series.data[..., None] * ring_sensitivities(series.grid, coils)[:, :, :, None])
    parts = np.random.default_rng([seed, 4]).standard_normal((*kspace.shape, 2), np.float32)
    kspace += noise * parts.view(np.complex64)[..., 0]
    return KSpace(kspace, sampled, series.offsets_ppm, series.affine, m0_frames=series.m0_frames, **series.acquisition)
