"""The default denoiser for each kind of data: magnitudes, complex signal and Z-spectra."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cestkit.data.progress import Progress
from cestkit.data.series import OffsetImages, ZSpectra
from cestkit.denoising.axis import FrameAxis
from cestkit.denoising.estimate import Estimate
from cestkit.denoising.grouped import grouped
from cestkit.denoising.region import Region
from cestkit.numerics.lowrank import second_moments
from cestkit.numerics.rician import remove_rician_bias


def grouped_by_kind(rows: np.ndarray, region: Region, scans: Sequence[OffsetImages], progress: Progress) -> Estimate:
    """Denoise `rows` (voxel, frame), which are the joined frames of `scans`. They may be overwritten."""
    if isinstance(scans[0], ZSpectra):
        return _normalized(rows, region, FrameAxis.of(scans, leading_m0=True), progress)
    if np.iscomplexobj(rows):
        return _complex(rows, region, FrameAxis.of(scans), progress)
    return _magnitude(rows, region, FrameAxis.of(scans), progress)


def _magnitude(rows: np.ndarray, region: Region, axis: FrameAxis, progress: Progress) -> Estimate:
    """Raw signal. Unless clearly negative values show that it is no magnitude, the Rician bias is removed."""
    darkest = rows.min(1)
    found = grouped(rows, region, axis, progress)
    if np.mean(darkest < -found.voxel_noise) > 0.002:
        return found
    # Magnitudes vary less in the water dip, so only a large departure is a frame's own noise level.
    gains = np.where(abs(np.log(found.frame_noise)) > 0.5, found.frame_noise, np.float32(1))
    found.rows[:] /= gains
    thermal = found.voxel_noise / found.artifact_factor
    levels = remove_rician_bias(found.rows, thermal)
    found.rows[:] *= gains
    return replace(found, voxel_noise=found.voxel_noise * np.maximum(levels / thermal, 1), is_rician_corrected=True)


def _complex(rows: np.ndarray, region: Region, axis: FrameAxis, progress: Progress) -> Estimate:
    """Complex signal. With each voxel's phase taken out, real and imaginary parts are frames like any other."""
    leading = np.linalg.eigh(second_moments(rows))[1][:, -1].astype(rows.dtype)
    phase = np.exp(1j * np.angle(rows @ leading))[:, None] * np.exp(-1j * np.angle(leading))
    level = rows * phase.conj()
    found = grouped(np.hstack([level.real, level.imag]), region, axis.followed_by(axis), progress)
    real, imaginary = np.hsplit(found.rows, 2)
    return replace(found.at_frames(np.arange(rows.shape[1])), rows=(real + 1j * imaginary) * phase)


def _normalized(rows: np.ndarray, region: Region, axis: FrameAxis, progress: Progress) -> Estimate:
    """Z-spectra. The noise of M0 scales a whole spectrum, and would be kept as signal.

    (1, Z) is the raw signal up to a factor. Scaled to unit length, it has the noise of M0 in the first frame again.
    """
    length = np.sqrt(1 + np.einsum("ij,ij->i", rows, rows))[:, None]
    unit = np.hstack([1 / length, rows / length])
    # Z's noise follows 1 / M0, which changes faster than a coil's noise does.
    found = grouped(unit, region, axis, progress, noise_blur=1.0)
    m0 = np.maximum(found.rows[:, :1], 0.5 / length)
    z = found.rows[:, 1:] / m0
    to_z = np.vstack([-np.median(z[:: 1 + len(z) // 1000], 0), np.eye(z.shape[1])])  # M0's error scales the spectrum
    return replace(
        found,
        rows=z,
        voxel_noise=found.voxel_noise / m0[:, 0],
        frame_noise=found.frame_noise[1:],
        leftover=to_z.T @ found.leftover @ to_z,
    )
