"""The default denoiser, as a sequence of stages on the Casorati matrix."""

from dataclasses import replace

import numpy as np

from cestkit.data.errors import UnsupportedError
from cestkit.data.progress import Progress, portion
from cestkit.denoising.estimate import Estimate
from cestkit.denoising.groups import shrink_in_groups
from cestkit.denoising.noise import frame_noise, voxel_noise
from cestkit.denoising.patches import wiener_in_patches
from cestkit.denoising.region import Region
from cestkit.denoising.rescue import rescue_blobs
from cestkit.denoising.subspace import find_subspace
from cestkit.numerics.lowrank import second_moments
from cestkit.numerics.rician import remove_rician_bias

FEWEST_FRAMES, FEWEST_VOXELS = 12, 200
_PATCH_SHARE = 1 / 3


def grouped(
    rows: np.ndarray, region: Region, order: np.ndarray, progress: Progress, noise_blur: float = 3.0
) -> Estimate:
    """Denoise real rows (voxel, frame). `order` sorts the frames by series and offset."""
    twin = _first_twin(rows)
    distinct = np.flatnonzero(twin == np.arange(len(twin)))
    if len(distinct) < FEWEST_FRAMES or len(rows) < max(FEWEST_VOXELS, 2 * len(distinct)):
        raise UnsupportedError(
            f"{len(distinct)} distinct frames of {len(rows)} voxels are too few to tell noise from signal: "
            f"it takes {FEWEST_FRAMES} frames and {max(FEWEST_VOXELS, 2 * len(distinct))} voxels."
        )
    if len(distinct) == len(twin):
        return _stages(rows, region, order, progress, noise_blur)
    # Constant and duplicated frames have no noise of their own, and would mislead its estimate.
    found = _stages(rows[:, distinct], region, np.argsort(np.argsort(order)[distinct]), progress, noise_blur)
    source = np.searchsorted(distinct, twin)
    return replace(found, rows=np.where(twin < 0, rows, found.rows[:, source]), frame_noise=found.frame_noise[source])


def _first_twin(rows: np.ndarray) -> np.ndarray:
    """For each frame, the first frame that equals it, or -1 if it is constant."""
    covariance = second_moments(rows, rows[0])
    variance = np.diag(covariance)
    twins = variance + variance[:, None] - 2 * covariance <= 1e-12 * variance
    return np.where(variance > 0, twins.argmax(0), -1)


def _stages(rows: np.ndarray, region: Region, order: np.ndarray, progress: Progress, noise_blur: float) -> Estimate:
    by_frame = frame_noise(rows / voxel_noise(rows, region, noise_blur)[:, None])
    white = rows / by_frame
    by_voxel = voxel_noise(white, region, noise_blur)
    white /= by_voxel[:, None]
    progress(0.1)

    subspace = find_subspace(white, region)
    scores = white @ subspace.signal
    clean, spared = shrink_in_groups(scores, white @ subspace.noise, region, portion(progress, 0.2, 0.7))
    clean += np.float32(_PATCH_SHARE) * (wiener_in_patches(scores, clean, region) - clean)
    progress(0.8)

    residual = white - clean @ subspace.signal.T
    # Outliers are spared only now: done sooner, it would hide from the rescue a lesion that it brings back whole.
    rescued = rescue_blobs(residual, region, subspace.signal, order)
    residual -= spared * (1 - rescued)[:, None] * np.float32(1 - _PATCH_SHARE) @ subspace.signal.T
    white -= residual
    white *= by_voxel[:, None]
    white *= by_frame
    progress(1)
    return Estimate(white, subspace.signal.shape[1], subspace.eigenvalues, by_voxel, by_frame)


def grouped_magnitude(rows: np.ndarray, region: Region, order: np.ndarray, progress: Progress) -> Estimate:
    """Raw signal. Unless clearly negative values show that it is no magnitude, the Rician bias is removed."""
    found = grouped(rows, region, order, progress)
    if np.mean(rows.min(1) < -found.voxel_noise) > 0.002:
        return found
    # Magnitudes vary less in the water dip, so only a large departure is a frame's own noise level.
    gains = np.where(abs(np.log(found.frame_noise)) > 0.5, found.frame_noise, np.float32(1))
    found.rows[:] /= gains
    levels = remove_rician_bias(found.rows, found.voxel_noise)
    found.rows[:] *= gains
    return replace(found, voxel_noise=levels)


def grouped_complex(rows: np.ndarray, region: Region, order: np.ndarray, progress: Progress) -> Estimate:
    """Complex signal. With each voxel's phase taken out, real and imaginary parts are frames like any other."""
    leading = np.linalg.eigh(second_moments(rows))[1][:, -1].astype(rows.dtype)
    phase = np.exp(1j * np.angle(rows @ leading))[:, None] * np.exp(-1j * np.angle(leading))
    level = rows * phase.conj()
    found = grouped(np.hstack([level.real, level.imag]), region, np.r_[order, order + len(order)], progress)
    real, imaginary = np.hsplit(found.rows, 2)
    return replace(found, rows=(real + 1j * imaginary) * phase, frame_noise=found.frame_noise[: len(order)])


def grouped_normalized(rows: np.ndarray, region: Region, order: np.ndarray, progress: Progress) -> Estimate:
    """Z-spectra. The noise of M0 scales a whole spectrum, and would be kept as signal.

    (1, Z) is the raw signal up to a factor. Scaled to unit length, it has the noise of M0 in the first frame again.
    """
    length = np.sqrt(1 + np.einsum("ij,ij->i", rows, rows))[:, None]
    unit = np.hstack([1 / length, rows / length])
    # Z's noise follows 1 / M0, which changes faster than a coil's noise does.
    found = grouped(unit, region, np.r_[0, order + 1], progress, noise_blur=1.0)
    m0 = np.maximum(found.rows[:, :1], 0.5 / length)
    return Estimate(
        found.rows[:, 1:] / m0, found.rank, found.eigenvalues, found.voxel_noise / m0[:, 0], found.frame_noise[1:]
    )
