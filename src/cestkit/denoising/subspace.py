"""The spectral components that hold signal anywhere in the image."""

from dataclasses import dataclass

import numpy as np

from cestkit.denoising.axis import FrameAxis
from cestkit.denoising.noise import frame_variances
from cestkit.denoising.rank import informative
from cestkit.denoising.region import Region
from cestkit.denoising.smoothing import smoothed
from cestkit.numerics.lowrank import descending_eigh, noise_edge, orthonormal_span, second_moments

_BLUR_VOXELS = 0.7
"""A slight blur reveals weak components whose maps are smooth."""
_SPARE_COMPONENTS = 5
"""A lesion's own component may lie just under the noise edge. Keeping it costs little, as later stages shrink it."""
_LEAST_SMOOTH_SHARE = 0.1
_MOST_NOISE_COMPONENTS, _NOISE_SAMPLES = 12, 200_000
"""So many values show well enough how the noise is correlated in space."""


@dataclass(frozen=True, eq=False)
class Subspace:
    """Rows become scores by `signal`, and scores become spectra without artifacts by `spectra`.

    Attributes
    ----------
    signal : (frame, rank), orthonormal.
    spectra : (rank, frame).
    noise : (frame, a few), orthonormal and free of signal: they show how the noise is correlated in space.
    uncertainty : (frame, frame), the covariance of the error that the spectra's own noise gives a typical row.
    eigenvalues : of the rows, descending.
    """

    signal: np.ndarray
    spectra: np.ndarray
    noise: np.ndarray
    uncertainty: np.ndarray
    eigenvalues: np.ndarray


def find_subspace(
    white: np.ndarray, region: Region, axis: FrameAxis, brightness: np.ndarray, frame_noise: np.ndarray
) -> Subspace:
    """The components of `white` (voxel, frame) that rise above its noise of 1, each without its rough part.

    `brightness` and `frame_noise` are as in `smoothed`.
    """
    sharp, blurred = second_moments(white), second_moments(region.blur(white, _BLUR_VOXELS))
    eigenvalues, directions = descending_eigh(sharp)
    directions = directions[:, : len(informative(eigenvalues))]
    independent = len(white) / region.voxels_in_blur(_BLUR_VOXELS)
    components, count = _above_noise(blurred, directions, independent)
    count = max(count, _above_noise(sharp, directions, len(white))[1]) + _SPARE_COMPONENTS
    components = components[:, : min(count, len(components.T) - 2)]

    power = ((sharp @ components) * components).sum(0)
    smooth = smoothed(components.T, power, axis.sweeps, brightness, frame_noise)
    smooth_share = np.square(smooth.spectra).sum(1)
    real = (smooth_share > _LEAST_SMOOTH_SHARE) | (smooth_share * power > 1)
    components, spectra = components[:, real], smooth.spectra[real]

    # A narrow line may vary from voxel to voxel in ways that are too weak for a component of its own.
    lines = orthonormal_span(smooth.lines)
    keeps = components @ spectra
    keeps += (np.eye(len(keeps)) - keeps) @ lines @ lines.T
    rank = min(len(spectra) + lines.shape[1], len(directions.T) - 2)
    complete = np.linalg.svd(np.vstack([spectra, lines.T]))[2].T
    signal, rest = complete[:, :rank], complete[:, rank:]
    signal = signal @ descending_eigh(signal.T @ blurred @ signal)[1]
    noise_count = min(1 + _NOISE_SAMPLES // len(white), _MOST_NOISE_COMPONENTS)
    return Subspace(
        signal=signal.astype(np.float32),
        spectra=(signal.T @ keeps).astype(np.float32),
        noise=_roughest(rest, axis.order)[:, :noise_count].astype(np.float32),
        uncertainty=smooth.uncertainty,
        eigenvalues=eigenvalues,
    )


def _above_noise(moments: np.ndarray, directions: np.ndarray, samples: float) -> tuple[np.ndarray, int]:
    """The principal components among `directions`, and how many of them exceed the noise edge."""
    # Resampling leaves frames with unequal noise, more so once blurred, which must not pass for signal.
    root = np.linalg.cholesky((directions.T * frame_variances(moments, samples)) @ directions)
    whiten = np.linalg.solve(root, directions.T)
    values, vectors = descending_eigh(whiten @ moments @ whiten.T)
    count = int((values > np.median(values) * noise_edge(len(values), samples)).sum())
    return directions @ np.linalg.qr(root @ vectors)[0], count


def _roughest(directions: np.ndarray, order: np.ndarray) -> np.ndarray:
    curvature = np.diff(directions[order], 2, axis=0)
    return directions @ descending_eigh(curvature.T @ curvature)[1]
