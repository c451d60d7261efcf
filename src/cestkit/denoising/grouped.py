"""The default denoiser: its stages, and how magnitudes, complex signal and Z-spectra enter them."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from cestkit.data.errors import UnsupportedError
from cestkit.data.progress import Progress, portion
from cestkit.data.series import OffsetImages, ZSpectra
from cestkit.denoising.axis import FrameAxis
from cestkit.denoising.components import find_components
from cestkit.denoising.estimate import Estimate
from cestkit.denoising.groups import filter_in_groups
from cestkit.denoising.noise import artifact_factor, frame_noise, share_of_artifacts, voxel_noise
from cestkit.denoising.outliers import find_outliers, line_shapes, restore_outliers
from cestkit.denoising.region import Region
from cestkit.denoising.regional_means import restore_overall_mean, restore_regional_means
from cestkit.denoising.settings import GROUPED
from cestkit.denoising.shapes import line_filter, smooth_sweeps
from cestkit.numerics.lowrank import second_moments
from cestkit.numerics.parallel import meanwhile
from cestkit.numerics.rician import remove_rician_bias

_FEWEST_FRAMES, FEWEST_VOXELS = 12, 200


def grouped(rows: np.ndarray, region: Region, scans: Sequence[OffsetImages], progress: Progress) -> Estimate:
    """Denoise `rows` (voxel, frame), which are the joined frames of `scans`. They may be overwritten."""
    if isinstance(scans[0], ZSpectra):
        return _normalized(rows, region, FrameAxis.of(scans, leading_m0=True), progress)
    if np.iscomplexobj(rows):
        return _complex(rows, region, FrameAxis.of(scans), progress)
    return _magnitude(rows, region, FrameAxis.of(scans), progress)


def _magnitude(rows: np.ndarray, region: Region, axis: FrameAxis, progress: Progress) -> Estimate:
    """Raw signal. Unless clearly negative values show that it is no magnitude, the Rician bias is removed."""
    darkest = rows.min(1)
    found = _real(rows, region, axis, progress)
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
    found = _real(np.hstack([level.real, level.imag]), region, axis.followed_by(axis), progress)
    real, imaginary = np.hsplit(found.rows, 2)
    return replace(found.at_frames(np.arange(rows.shape[1])), rows=(real + 1j * imaginary) * phase)


def _normalized(rows: np.ndarray, region: Region, axis: FrameAxis, progress: Progress) -> Estimate:
    """Z-spectra. The noise of M0 scales a whole spectrum, and would be kept as signal.

    (1, Z) is the raw signal up to a factor. Scaled to unit length, it has the noise of M0 in the first frame again.
    """
    length = np.sqrt(1 + np.einsum("ij,ij->i", rows, rows))[:, None]
    unit = np.hstack([1 / length, rows / length])
    # Z's noise follows 1 / M0, which changes faster than a coil's noise does.
    found = _real(unit, region, axis, progress, noise_blur=1.0)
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


def _real(
    rows: np.ndarray,
    region: Region,
    axis: FrameAxis,
    progress: Progress,
    noise_blur: float = GROUPED.thermal_noise_voxels,
) -> Estimate:
    """Denoise real rows (voxel, frame), which it overwrites."""
    first = _first_equal(rows)
    distinct = np.flatnonzero(first == np.arange(len(first)))
    if len(distinct) < _FEWEST_FRAMES or len(rows) < max(FEWEST_VOXELS, 2 * len(distinct)):
        raise UnsupportedError(
            f"{len(distinct)} distinct frames of {len(rows)} voxels are too few to tell noise from signal: "
            f"denoising needs {_FEWEST_FRAMES} frames and {max(FEWEST_VOXELS, 2 * len(distinct))} voxels."
        )
    if len(distinct) == len(first):
        return _stages(rows, region, axis, progress, noise_blur)
    # Constant and duplicated frames have no noise of their own, and would mislead its estimate.
    found = _stages(rows[:, distinct], region, axis.only(distinct), progress, noise_blur)
    source = np.searchsorted(distinct, first)
    return replace(found.at_frames(source), rows=np.where(first < 0, rows, found.rows[:, source]))


def _first_equal(rows: np.ndarray) -> np.ndarray:
    """For each frame, the first frame that equals it, or -1 if it is constant."""
    covariance = second_moments(rows, rows[0])
    variance = np.diag(covariance)
    are_equal = variance + variance[:, None] - 2 * covariance <= 1e-12 * variance
    return np.where(variance > 0, are_equal.argmax(0), -1)


def _stages(white: np.ndarray, region: Region, axis: FrameAxis, progress: Progress, noise_blur: float) -> Estimate:
    # 1. Scale the noise to 1, artifacts included.
    by_frame = frame_noise(white / voxel_noise(white, region, noise_blur)[:, None], axis.series)
    white /= by_frame
    thermal = voxel_noise(white, region, noise_blur)
    white /= thermal[:, None]
    brightness = white.mean(0, float) * by_frame
    axis = replace(axis, sweeps=smooth_sweeps(axis.sweeps, brightness))
    by_artifacts = artifact_factor(white, region, axis.sweeps, by_frame)
    white /= by_artifacts[:, None]
    by_voxel = thermal * by_artifacts
    progress(0.1)

    # 2. Find the spectral components, and smooth them along the offsets.
    artifact_share = share_of_artifacts(by_artifacts)
    components = find_components(white, region, axis, brightness, by_frame, artifact_share)
    progress(0.2)

    # 3. Filter their maps in groups of like voxels, while the outlier regions are sought.
    scores, noise, lines = white @ components.signal, white @ components.noise, line_shapes(axis.order)
    with meanwhile(lambda: find_outliers(white, region, components.signal, lines)) as outliers:
        scores, passed = filter_in_groups(scores, noise, region, portion(progress, 0.2, 0.8))
        clean = scores @ components.spectra

        # 4. Give outlier regions back their lines.
        restore_outliers(white, clean, outliers(), region, lines)

    # 5. Give all larger regions back their means.
    tissue_lines = line_filter(axis)
    given_back = restore_regional_means(white, clean, region, line_filter=tissue_lines)
    restore_overall_mean(white, clean, by_voxel * region.is_wanted)
    progress(1)

    clean *= by_voxel[:, None]
    clean *= by_frame
    # A Wiener filter's error, lost signal included, has the covariance of the noise times the filter's gain.
    leftover = GROUPED.filter_error_factor * components.spectra.T @ passed @ components.spectra + given_back
    leftover += GROUPED.lost_detail * tissue_lines
    leftover += (1 + GROUPED.hidden_artifacts * artifact_share) * components.uncertainty
    found = Estimate(clean, len(passed), components.eigenvalues, by_voxel, by_frame, leftover, by_artifacts)
    return replace(found, is_smoothed=bool(axis.sweeps))
