"""The default denoiser, as a sequence of stages on the Casorati matrix."""

from dataclasses import replace

import numpy as np

from cestkit.data.errors import UnsupportedError
from cestkit.data.progress import Progress, portion
from cestkit.denoising.artifacts import smooth_sweeps, whole_noise
from cestkit.denoising.axis import FrameAxis
from cestkit.denoising.estimate import Estimate
from cestkit.denoising.families import line_filter
from cestkit.denoising.groups import filter_in_groups
from cestkit.denoising.leftover import leftover_covariance
from cestkit.denoising.noise import frame_noise, voxel_noise
from cestkit.denoising.patches import blend_in_patches
from cestkit.denoising.region import Region
from cestkit.denoising.regional_means import restore_overall_mean, restore_regional_means
from cestkit.denoising.restore import restore_standout
from cestkit.denoising.standouts import find_peaks, find_standouts
from cestkit.denoising.subspace import find_subspace
from cestkit.denoising.surprise import line_shapes
from cestkit.numerics.lowrank import second_moments
from cestkit.numerics.parallel import meanwhile

FEWEST_FRAMES, FEWEST_VOXELS = 12, 200


def grouped(rows: np.ndarray, region: Region, axis: FrameAxis, progress: Progress, noise_blur: float = 3.0) -> Estimate:
    """Denoise real rows (voxel, frame), which it overwrites."""
    twin = _first_twin(rows)
    distinct = np.flatnonzero(twin == np.arange(len(twin)))
    if len(distinct) < FEWEST_FRAMES or len(rows) < max(FEWEST_VOXELS, 2 * len(distinct)):
        raise UnsupportedError(
            f"{len(distinct)} distinct frames of {len(rows)} voxels are too few to tell noise from signal: "
            f"it takes {FEWEST_FRAMES} frames and {max(FEWEST_VOXELS, 2 * len(distinct))} voxels."
        )
    if len(distinct) == len(twin):
        return _stages(rows, region, axis, progress, noise_blur)
    # Constant and duplicated frames have no noise of their own, and would mislead its estimate.
    found = _stages(rows[:, distinct], region, axis.only(distinct), progress, noise_blur)
    source = np.searchsorted(distinct, twin)
    return replace(found.at_frames(source), rows=np.where(twin < 0, rows, found.rows[:, source]))


def _first_twin(rows: np.ndarray) -> np.ndarray:
    """For each frame, the first frame that equals it, or -1 if it is constant."""
    covariance = second_moments(rows, rows[0])
    variance = np.diag(covariance)
    twins = variance + variance[:, None] - 2 * covariance <= 1e-12 * variance
    return np.where(variance > 0, twins.argmax(0), -1)


def _stages(white: np.ndarray, region: Region, axis: FrameAxis, progress: Progress, noise_blur: float) -> Estimate:
    # 1. Scale the noise to 1, artifacts included.
    first_guess = voxel_noise(white, region, noise_blur)
    white /= first_guess[:, None]
    by_frame = frame_noise(white, axis.order)
    white *= first_guess[:, None]
    white /= by_frame
    thermal = voxel_noise(white, region, noise_blur)
    white /= thermal[:, None]
    brightness = white.mean(0, float) * by_frame
    axis = replace(axis, sweeps=smooth_sweeps(axis.sweeps, brightness))
    artifact_factor = whole_noise(white, region, axis.sweeps, by_frame)
    white /= artifact_factor[:, None]
    progress(0.1)

    # 2. Find the spectral components, and take the artifacts out of them.
    subspace = find_subspace(white, region, axis, brightness, by_frame)
    progress(0.2)

    # 3. Denoise their maps, while the regions that stand out are sought.
    scores, noise, lines = white @ subspace.signal, white @ subspace.noise, line_shapes(axis.order)
    with meanwhile(lambda: find_peaks(white, region, subspace.signal, lines)) as peaks:
        clean, passed = filter_in_groups(scores, noise, region, portion(progress, 0.2, 0.8))
        blend_in_patches(scores, clean, region)
        progress(0.9)

        # 4. Give regions back their means.
        clean = clean @ subspace.spectra
        for standout in find_standouts(peaks(), white, clean, region, subspace.signal):
            restore_standout(white, clean, standout, subspace.signal, lines, artifact_factor)
    by_voxel = thermal * artifact_factor
    restore_regional_means(white, clean, region, line_filter=line_filter(axis))
    restore_overall_mean(white, clean, by_voxel)
    progress(1)

    clean *= by_voxel[:, None]
    clean *= by_frame
    leftover = leftover_covariance(subspace, passed, noise, region, artifact_factor)
    return Estimate(clean, len(passed), subspace.eigenvalues, by_voxel, by_frame, leftover, artifact_factor)
