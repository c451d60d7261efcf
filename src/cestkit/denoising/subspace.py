"""The spectral components that hold signal anywhere in the image."""

from dataclasses import dataclass

import numpy as np

from cestkit.denoising.noise import frame_variances
from cestkit.denoising.rank import informative
from cestkit.denoising.region import Region
from cestkit.numerics.lowrank import noise_edge, second_moments

_BLUR = 0.8
_NOISE_COMPONENTS = 8


@dataclass(frozen=True, eq=False)
class Subspace:
    """Orthonormal columns: `signal`, and a few of pure `noise` that show how noise is correlated in space."""

    signal: np.ndarray
    noise: np.ndarray
    eigenvalues: np.ndarray


def find_subspace(rows: np.ndarray, region: Region) -> Subspace:
    """Components above the noise edge once blurred, which reveals weak smooth ones; then any more without blur."""
    sharp = second_moments(rows)
    eigenvalues, rest = _descending(sharp)
    rest = rest[:, : len(informative(eigenvalues))]
    signal = rest[:, :0]
    blur_voxels = np.prod(np.maximum(1, np.sqrt(2 * np.pi) * _BLUR * region.steps))
    for moments, samples in ((second_moments(region.blur(rows, _BLUR)), len(rows) / blur_voxels), (sharp, len(rows))):
        # Resampling leaves frames with unequal noise, more so once blurred, which must not pass for signal.
        root = np.linalg.cholesky((rest.T * frame_variances(moments, samples)) @ rest)
        white = np.linalg.solve(root, rest.T)
        values, vectors = _descending(white @ moments @ white.T)
        count = max(int((values > np.median(values) * noise_edge(len(values), samples)).sum()), 1 - signal.shape[1])
        vectors = np.linalg.qr(root @ vectors)[0]
        signal, rest = np.hstack([signal, rest @ vectors[:, :count]]), rest @ vectors[:, count:]
    first = max((rest.shape[1] - _NOISE_COMPONENTS) // 2, 0)
    return Subspace(
        signal.astype(np.float32), rest[:, first : first + _NOISE_COMPONENTS].astype(np.float32), eigenvalues
    )


def _descending(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(matrix)
    return values[::-1], vectors[:, ::-1]
