"""Finds the regions, of any size, whose mean spectrum stands out from the rest of the scan."""

import numpy as np
from scipy import ndimage

from cestkit.data.casorati import from_casorati
from cestkit.denoising.outline import Peak, Standout, outline
from cestkit.denoising.region import Region
from cestkit.denoising.surprise import SurpriseTests

_SIZES = (0.6, 1.2, 2.4, 4.8)
"""The regions that are searched, as Gaussians' sigmas in voxels. Anything larger has a component of its own."""
_LEAST_SURPRISE, _CLEAR_NOISE, _CLEAR_ERRORS = 0.6, 0.15, 10.0
"""A mean with this little noise, and this far above it, is real, lesion or not. It costs little to give back, so it
need not exceed all of the scan's usual variety."""
_KEPT_ENOUGH, _CLEAR_IN_A_VOXEL = 0.9, 4.0
"""The mean of the smallest regions is too noisy to be worth having back, if this share of their contrast was kept.
One voxel shows that only where the contrast is so many times its noise."""


def find_peaks(white: np.ndarray, region: Region, signal: np.ndarray, lines: np.ndarray) -> list[Peak]:
    """The places of `white` (voxel, frame) that neither noise nor the scan's usual variety explains, clearest first.

    `signal` (frame, rank) holds the spectral components, and `lines` (frame, line) the lines to look for.
    """
    peaks = [peak for size in _SIZES for peak in _peaks(white, region, size, signal, lines)]
    return sorted(peaks, key=lambda peak: -peak.surprise)


def find_standouts(
    peaks: list[Peak], white: np.ndarray, clean: np.ndarray, region: Region, signal: np.ndarray
) -> list[Standout]:
    """The regions around the `peaks`, each once, of which `clean` (voxel, frame) may have lost something."""
    numbers = from_casorati(np.arange(len(white), dtype=np.int32), region.mask, -1)
    standouts: list[Standout] = []
    owner = np.full(len(white), -1)
    for peak in peaks:
        row = numbers[tuple(peak.place)]
        if _is_kept_enough(peak, white[row], clean[row]):
            continue
        around = owner[row]
        if around >= 0 and peak.is_part_of(standouts[around]):
            continue
        found = outline(white, numbers, region, peak, signal)
        is_nested = around >= 0 and standouts[around].size >= peak.size
        is_new = found.share @ (owner[found.rows] < 0) > found.share.sum() / 2
        if is_nested or is_new:
            owner[found.rows] = len(standouts)
            standouts.append(found)
    return standouts


def _is_kept_enough(peak: Peak, measured: np.ndarray, denoised: np.ndarray) -> bool:
    """Judged by the spectra (frame,) of its own voxel."""
    enough = max(_KEPT_ENOUGH * (measured @ peak.unusual), _CLEAR_IN_A_VOXEL)
    return peak.size == _SIZES[0] and denoised @ peak.unusual > enough


def _peaks(white: np.ndarray, region: Region, size: float, signal: np.ndarray, lines: np.ndarray) -> list[Peak]:
    """The local maxima of surprise that are no noise."""
    lattice, places, means = region.coarse_blur(white, size)
    if not len(means):
        return []
    tests = SurpriseTests.fitted(means, signal, lines, len(white) / region.voxels_in_blur(size / 2))
    surprise = tests.surprise(means)
    highest_nearby = ndimage.maximum_filter(from_casorati(surprise, lattice, 0), 3)[lattice]
    noise = region.noise_in_blur(size)
    peaks = []
    for index in np.flatnonzero((surprise > _LEAST_SURPRISE) & (surprise >= highest_nearby)):
        unusual = tests.filter_for(means[index])
        height = means[index] @ unusual
        if surprise[index] > 1 or (noise < _CLEAR_NOISE and height > _CLEAR_ERRORS * noise):
            peaks.append(Peak(places[index], size, surprise[index], unusual, height))
    return peaks
