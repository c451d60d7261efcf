"""The spectral components that hold signal anywhere in the image."""

from dataclasses import dataclass

import numpy as np

from cestkit.denoising.axis import FrameAxis
from cestkit.denoising.rank import informative
from cestkit.denoising.region import Region
from cestkit.denoising.settings import GROUPED
from cestkit.denoising.smoothing import smoothed
from cestkit.numerics.lowrank import descending_eigh, noise_edge, second_moments

_LEAST_SMOOTH_SHARE = 0.1
"""A component with less is an artifact, unless that little exceeds the noise."""
_MOST_NOISE_COMPONENTS, _NOISE_SAMPLES = 12, 200_000
"""So many values show well enough how the noise is correlated in space."""


@dataclass(frozen=True, eq=False)
class Components:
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


def find_components(
    white: np.ndarray,
    region: Region,
    axis: FrameAxis,
    brightness: np.ndarray,
    frame_noise: np.ndarray,
    artifact_share: float,
) -> Components:
    """The principal components of `white` (voxel, frame) that rise above its noise, each without its rough part.

    `artifact_share` of the noise's variance is due to artifacts. `brightness` and `frame_noise` are as in `smoothed`.
    """
    sharp, blurred = second_moments(white), second_moments(region.blur(white, GROUPED.component_voxels))
    eigenvalues, directions = descending_eigh(sharp)
    directions = directions[:, : len(informative(eigenvalues))]
    strong_count = np.clip(np.count_nonzero(eigenvalues > GROUPED.strong_component), 1, directions.shape[1] // 2)
    strong, weak = np.hsplit(directions, [strong_count])
    in_blurred, turn = descending_eigh(weak.T @ blurred @ weak)
    weak_count = max(
        _count_above_noise(eigenvalues[strong_count : directions.shape[1]], len(white)),
        _count_above_noise(in_blurred, len(white) / region.voxels_in_blur(GROUPED.component_voxels)),
    )
    components = np.c_[strong, weak @ turn[:, :weak_count]]
    power = np.maximum(((sharp @ components) * components).sum(0), 1)

    # Thermal noise averages out over a component's map. Artifacts need not, but they spread over several components.
    most_noise = 2 / len(white) + artifact_share / 2
    spectra, uncertainty = smoothed(components.T, power, most_noise, axis.sweeps, brightness, frame_noise)
    smooth_share = np.square(spectra).sum(1)
    real = (smooth_share > _LEAST_SMOOTH_SHARE) | (smooth_share * power > 1)
    real[0] = True
    components, spectra = components[:, real], spectra[real]

    signal, rest = np.hsplit(np.linalg.svd(spectra)[2].T, [len(spectra)])
    signal = signal @ descending_eigh(signal.T @ blurred @ signal)[1]
    noise_count = min(1 + _NOISE_SAMPLES // len(white), _MOST_NOISE_COMPONENTS)
    return Components(
        signal=signal.astype(np.float32),
        spectra=(signal.T @ components @ spectra).astype(np.float32),
        noise=_roughest(rest, axis.order)[:, :noise_count].astype(np.float32),
        uncertainty=uncertainty,
        eigenvalues=eigenvalues,
    )


def _count_above_noise(eigenvalues: np.ndarray, samples: float) -> int:
    return int(np.count_nonzero(eigenvalues > np.median(eigenvalues) * noise_edge(len(eigenvalues), samples)))


def _roughest(directions: np.ndarray, order: np.ndarray) -> np.ndarray:
    curvature = np.diff(directions[order], 2, axis=0)
    return directions @ descending_eigh(curvature.T @ curvature)[1]
