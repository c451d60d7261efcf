"""From a place that stands out to the region around it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from cestkit.data.casorati import from_casorati
from cestkit.denoising.region import Region
from cestkit.numerics.filters import blur

_OUTLINE_BLURS, _OUTLINE_ERRORS = (0.0, 0.4, 0.55, 0.75, 1.0, 1.4, 2.0), 5.0
"""An outline is drawn with the least blur at which the region stands this many errors high. With less, it
would pick the voxels whose noise looks like the region."""
_LEAST_HEIGHT, _LEAST_ERRORS, _EDGE_HEIGHT = 0.35, 1.6, 0.25
"""A voxel begins to belong to a region at this part of its height, but not within so many errors of zero, where the
outline would spread through the noise. It belongs fully at a further part of that height."""


@dataclass(frozen=True, eq=False)
class Standout:
    """A region that stands out.

    Attributes
    ----------
    rows, share : the rows of its voxels, and how fully each belongs to it, up to 1.
    mean : (frame,), its mean spectrum.
    unusual : (frame,) of unit length, a filter that responds to that mean and hardly to usual spectra.
    size : the sigma at which it was found.
    """

    rows: np.ndarray
    share: np.ndarray
    mean: np.ndarray
    unusual: np.ndarray
    size: float


@dataclass(frozen=True, eq=False)
class Peak:
    """A place whose neighborhood gives the filter `unusual` a `height` of √`surprise` times what chance reaches."""

    place: np.ndarray
    size: float
    surprise: float
    unusual: np.ndarray
    height: float

    def is_part_of(self, standout: Standout) -> bool:
        """Whether nothing significant is left of it once that region's mean is taken away."""
        left = 1 - standout.mean @ self.unusual / self.height
        return standout.size >= self.size and left * np.sqrt(self.surprise) < 1


def outline(white: np.ndarray, numbers: np.ndarray, region: Region, peak: Peak) -> Standout:
    """The voxels, connected with the peak, in which its filter gives about half its response there or more."""
    box, center = _box_around(peak, numbers, region)
    inside = box >= 0
    response = from_casorati(white[box[inside]] @ peak.unusual, inside, 0)

    def local_mean(sigma: float) -> np.ndarray:
        total, weight = np.moveaxis(blur(np.stack([response, inside], -1), sigma * region.steps), -1, 0)
        return total / np.maximum(weight, 1e-6) * inside

    height = max(local_mean(peak.size / 2)[center], peak.height, 1e-9)
    sigma = _outline_blur(height, peak.size, region)
    smooth = local_mean(sigma)
    upper_half = np.append(smooth[smooth > height / 2], height)
    height = (height + min(upper_half.mean(), height)) / 2  # the peak is the highest point partly by its noise

    least = max(_LEAST_HEIGHT * height, _LEAST_ERRORS * region.noise_in_blur(sigma))
    share = np.clip((smooth - least) / (_EDGE_HEIGHT * height), 0, 1)
    share[center] = 1
    parts, _ = ndimage.label(share)
    member = parts == parts[center]
    rows, share = box[member], share[member].astype(np.float32)
    return Standout(rows, share, share @ white[rows] / share.sum(), peak.unusual, peak.size)


def _box_around(peak: Peak, numbers: np.ndarray, region: Region) -> tuple[np.ndarray, tuple[int, ...]]:
    """The part of `numbers` that the peak's region may fill, and the peak's place in it."""
    reach = np.where(region.steps > 0, np.ceil((2.5 * peak.size + 1) * region.steps) + 1, 0).astype(int)
    box = tuple(slice(max(at - far, 0), at + far + 1) for at, far in zip(peak.place, reach, strict=True))
    return numbers[box], tuple(np.minimum(peak.place, reach))


def _outline_blur(height: float, size: float, region: Region) -> float:
    """The least blur that lifts a region of this height clear of the noise, or else about half its size."""
    for sigma in _OUTLINE_BLURS:
        if height >= _OUTLINE_ERRORS * region.noise_in_blur(sigma) or sigma > size / 2:
            break
    return sigma
