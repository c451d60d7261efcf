"""The guarantee against bias: what a filter removed is given back at the scales of a region of interest.

The step is linear, so it holds however faint a contrast is, and whatever filter came before.
"""

import numpy as np
from scipy import fft

from cestkit.data.casorati import from_casorati, to_casorati
from cestkit.denoising.region import Region
from cestkit.denoising.settings import GROUPED
from cestkit.numerics.filters import along_axis
from cestkit.numerics.lowrank import second_moments
from cestkit.numerics.parallel import chunks, parallel_map

_PATTERNS_PER_REGION = 2.7
"""The main lobe of a disc's or a ball's Fourier transform spans so many cosine patterns for each region that fits
into the image. It holds over 0.8 of the contrast; the rest is the sharpness of the edge."""
_STEEPNESS, _END_OF_SLOPE = 8, 1.3
"""The gain is 2^-(k / cutoff)^8, which is 0.003 at 1.3 times the cutoff."""
_FRAMES_AT_ONCE = 16


def restore_regional_means(
    measured: np.ndarray,
    clean: np.ndarray,
    region: Region,
    *,
    voxels: float = GROUPED.region_voxels,
    line_filter: np.ndarray | None = None,
) -> np.ndarray:
    """Move `clean` in place, so that the mean of any compact region of so many `voxels` is close to the measured one.

    Returns the second moments (frame, frame) of what a typical voxel got back.

    Parameters
    ----------
    measured, clean : (voxel, frame), real or complex, in single precision. The noise should be about even.
    line_filter : (frame, frame), passes the spectra that tissue can have. A region in a volume is narrower than one
        of as many voxels in a slice, and the detail between the two widths then comes back only through this filter.
        A frame that it stops altogether does not come back at any width.
    """
    frequency = _frequencies(region)
    depth = min(*region.mask.shape, np.sqrt(voxels))
    cutoff, wide_cutoff = (_cutoff(frequency, size) for size in (voxels, voxels * depth))
    passed = np.nonzero(frequency <= _END_OF_SLOPE * cutoff)
    cosines = [_cosines(length)[: index.max() + 1] for length, index in zip(region.mask.shape, passed, strict=True)]
    frequency = frequency[tuple(slice(len(one)) for one in cosines)][..., None]
    blocks = chunks(measured.shape[1], _FRAMES_AT_ONCE)

    def removed_patterns(frames: slice) -> np.ndarray:
        return _transformed(from_casorati(measured[:, frames] - clean[:, frames], region.mask, 0), cosines)

    patterns = np.concatenate(parallel_map(removed_patterns, blocks), -1)
    gain = _gain(frequency, cutoff)
    if line_filter is None:
        patterns *= gain
    else:
        wide = _gain(frequency, wide_cutoff)
        patterns = wide * line_filter.any(0) * patterns + (gain - wide) * (patterns @ line_filter.astype(np.float32))

    def give_back(frames: slice) -> None:
        clean[:, frames] += to_casorati(_transformed(patterns[..., frames], [one.T for one in cosines]), region.mask)

    parallel_map(give_back, blocks)
    return second_moments(patterns.reshape(-1, clean.shape[1])) * (frequency.size / len(clean))


def restore_overall_mean(measured: np.ndarray, clean: np.ndarray, weights: np.ndarray) -> None:
    """Give `clean` (voxel, frame) exactly the measured mean spectrum, in place. `weights` (voxel,) define the mean.

    Each voxel gets its part by its brightness, as a change in Z would have it.
    """
    brightness = abs(clean.mean(1))
    lost = sum(weights[part] @ (measured[part] - clean[part]) for part in chunks(len(clean), 8192))
    lost /= max(weights @ brightness, np.finfo(np.float32).tiny)
    for part in chunks(len(clean), 8192):
        clean[part] += np.outer(brightness[part], lost)


def _frequencies(region: Region) -> np.ndarray:
    """(x, y, z): the spatial frequency of each cosine pattern."""
    shape = region.mask.shape
    along = [np.pi * np.arange(length) / length * step for length, step in zip(shape, region.steps, strict=True)]
    return np.sqrt(sum(np.square(one) for one in np.ix_(*along))).astype(np.float32)


def _cutoff(frequency: np.ndarray, voxels: float) -> float:
    return max(float(np.quantile(frequency, min(_PATTERNS_PER_REGION / voxels, 1))), float(np.finfo(np.float32).eps))


def _gain(frequency: np.ndarray, cutoff: float) -> np.ndarray:
    return np.exp2(-(np.minimum(frequency / np.float32(cutoff), 2) ** _STEEPNESS))


def _cosines(length: int) -> np.ndarray:
    """(pattern, voxel), orthonormal. They mirror the image at its ends, so a thin slab loses nothing there."""
    return fft.dct(np.eye(length, dtype=np.float32), axis=0, norm="ortho")


def _transformed(images: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    for axis, matrix in enumerate(matrices):
        images = along_axis(matrix, images, axis)
    return images
