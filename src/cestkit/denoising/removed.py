"""What denoising removed should be noise. Here it is searched for regional contrast and for anatomy.

Contrast is smooth along the offsets. Noise and artifacts are as strong in the curvature of a spectrum as in any line,
so the curvature measures them, however they are correlated in space.
"""

from dataclasses import dataclass

import numpy as np

from cestkit.data.casorati import some_rows
from cestkit.data.coverage import DIP_PPM
from cestkit.denoising.denoise import Denoised
from cestkit.denoising.region import Region
from cestkit.denoising.settings import GROUPED
from cestkit.numerics.filters import gaussian_matrix
from cestkit.numerics.slabs import map_rows

_FEWEST_FRAMES = 8
_LEAST_SNR = 3.0
"""In weaker magnitudes, the Rician floor that was removed is not known well enough."""


@dataclass(frozen=True)
class RemovedSignal:
    """The signal in what was removed, at the worst place and offset.

    Attributes
    ----------
    contrast_errors : the strongest line in a region's mean, in standard errors. Chance reaches about 5.
    offset_ppm : where that line lies.
    anatomy : the RMS of the strongest line over all regions, over that of noise.
    """

    contrast_errors: float
    offset_ppm: float
    anatomy: float


def removed_signal(found: Denoised) -> RemovedSignal | None:
    """None if too few frames lie outside the water dip, whose shape changes too fast to be judged."""
    scan = found.original
    frames = scan.frame_table.spectral_order()
    frames = frames[scan.saturated[frames] & ((scan.nucleus != "1H") | (abs(scan.offsets_ppm[frames]) >= DIP_PPM))]
    if len(frames) < _FEWEST_FRAMES:
        return None
    lines = gaussian_matrix(len(frames), max(GROUPED.outlier_line_frames), "reflect")
    # The noise of M0 scales a whole spectrum, and is smooth too.
    spectrum = abs(some_rows(found.series.data, found.mask, 1000)[:, frames]).mean(0)
    lines = lines - np.outer(spectrum, spectrum @ lines) / (spectrum @ spectrum)
    lines /= np.linalg.norm(lines, axis=0)
    removed, region = _removed(found, frames), Region.of(found.mask, scan.affine)
    errors, anatomy = np.zeros(len(frames)), 0.0
    for size in GROUPED.outlier_voxels[1:]:
        means = region.coarse_blur(removed, size)[2]
        if not len(means):
            continue
        power, curvature = np.square(means @ lines), np.square(np.diff(means, 2)) / 6
        thermal = region.noise_in_blur(size) ** 2
        errors = np.maximum(errors, np.sqrt(power / np.maximum(curvature.mean(1), thermal)[:, None]).max(0))
        anatomy = max(anatomy, np.sqrt(power.mean(0).max() / max(curvature.mean(), thermal)))
    return RemovedSignal(float(errors.max()), float(scan.offsets_ppm[frames[errors.argmax()]]), float(anatomy))


def _removed(found: Denoised, frames: np.ndarray) -> np.ndarray:
    """(voxel, frame), in units of the noise, and without the Rician floor."""

    def of_rows(measured: np.ndarray, clean: np.ndarray, noise: np.ndarray) -> np.ndarray:
        measured, clean = measured.take(frames, 1), clean.take(frames, 1)
        noise = np.maximum(noise, np.finfo(np.float32).tiny)[:, None]
        if np.iscomplexobj(measured):
            return ((measured - clean) * np.exp(-1j * np.angle(clean))).real / noise
        if found.is_rician_corrected:
            return (measured - np.hypot(clean, noise)) / noise * (clean > _LEAST_SNR * noise)
        return (measured - clean) / noise

    return map_rows(of_rows, found.mask, found.original.data, found.series.data, found.noise)
