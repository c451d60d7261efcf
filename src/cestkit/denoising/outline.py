"""From a place that stands out to the region around it."""

from dataclasses import dataclass

import numpy as np

from cestkit.denoising.box import Box
from cestkit.denoising.region import Region
from cestkit.numerics.lowrank import noise_edge, orthonormal_span, principal_axes

_OUTLINE_BLURS, _OUTLINE_ERRORS = (0.0, 0.4, 0.55, 0.75, 1.0, 1.4, 2.0), 5.0
"""An outline is drawn with the least blur at which the region stands this many errors high. With less, it
would pick the voxels whose noise looks like the region."""
_LEAST_HEIGHT, _LEAST_ERRORS, _EDGE_HEIGHT = 0.35, 1.6, 0.25
"""A voxel begins to belong to a region at this part of its height, but not within so many errors of zero, where the
outline would spread through the noise. It belongs fully at a further part of that height."""
_FEWEST_FOR_CONTRAST = 10
"""The mean of fewer voxels is too noisy to say how they differ from their surroundings."""
_SURROUNDINGS, _LEAST_NEARNESS = 0.6, 0.02
"""Those reach as far as a blur of the rough outline, by this part of the region's size, keeps this value."""
_CLEAR_CONTRAST, _CLEARER = 2.0, 1.25
"""That contrast must be so many times the surroundings' spread, and so many times the response of the peak's filter."""
_STILL_UNUSUAL = 0.8
"""It may be that of the tissue on which a faint region happens to lie. So the new outline must also keep this share of
the errors by which the rough one stands out."""
_LEAST_NEW_PART = 0.05
"""The peak's filter adds a direction to the components if about this much of it lies outside them."""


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


def outline(white: np.ndarray, numbers: np.ndarray, region: Region, peak: Peak, signal: np.ndarray) -> Standout:
    """The region around a peak. `numbers` (x, y, z) are the rows of `white`, and `signal` (frame, rank) its components.

    The peak's filter is blind to all that varies anywhere in the scan. So its outline is rough, and follows the noise
    of the very contrast that is to be given back. Many regions differ far more from their own surroundings.
    """
    box = Box.around(peak.place, 2.5 * peak.size + 1, numbers, region.steps)
    share = _rough_share(white[box.rows] @ peak.unusual, box, region, peak)
    if share.sum() >= _FEWEST_FOR_CONTRAST:
        is_near = np.maximum(share, box.local_mean(share, max(_SURROUNDINGS * peak.size, 1))) > _LEAST_NEARNESS
        box = box.only(is_near)
        share = _redrawn(share[is_near], white[box.rows], box, region, peak, signal)
    rows, share = box.rows[share > 0], share[share > 0]
    return Standout(rows, share, share @ white[rows] / share.sum(), peak.unusual, peak.size)


def _rough_share(response: np.ndarray, box: Box, region: Region, peak: Peak) -> np.ndarray:
    """`_share` by the `response` (voxel,) of the peak's own filter."""
    height = max(box.local_mean(response, peak.size / 2)[box.center_index], peak.height)
    sigma = _outline_blur(height, peak.size, region)
    smooth = box.local_mean(response, sigma)
    upper_half = np.append(smooth[smooth > height / 2], height)
    height = (height + min(upper_half.mean(), height)) / 2  # the peak is the highest point partly by its noise
    return _share(smooth, height, region.noise_in_blur(sigma), box)


def _redrawn(
    share: np.ndarray, spectra: np.ndarray, box: Box, region: Region, peak: Peak, signal: np.ndarray
) -> np.ndarray:
    """`_share` by the contrast between the rough region and its surroundings, if that is clear."""
    contrast = _contrast(spectra @ orthonormal_span(np.c_[signal, peak.unusual], _LEAST_NEW_PART), share)
    response = spectra @ peak.unusual
    height, rough_height = np.average([contrast, response], 1, share)
    if height < max(_CLEAR_CONTRAST, _CLEARER * rough_height):
        return share
    sigma = _outline_blur(height, peak.size, region)
    smooth = box.local_mean(contrast, sigma)
    inner_height = np.average(smooth, weights=np.square(share))
    redrawn = _share(smooth, inner_height, region.noise_in_blur(sigma), box)
    new_errors, rough_errors = (one @ response / np.linalg.norm(one) for one in (redrawn, share))
    return redrawn if new_errors > _STILL_UNUSUAL * rough_errors else share


def _contrast(scores: np.ndarray, share: np.ndarray) -> np.ndarray:
    """(voxel,): Fisher's discriminant of a region against the voxels without a `share`, in units of their spread."""
    surroundings = scores[share == 0]
    if not len(surroundings):
        return np.zeros(len(scores))
    usual = surroundings.mean(0)
    values, vectors = principal_axes(surroundings, usual)
    variances = np.where(values > noise_edge(len(values), len(surroundings)), values, 1)
    difference = (share @ scores / share.sum() - usual) @ vectors
    weights = difference / variances
    return (scores - usual) @ (vectors @ weights) / np.sqrt(difference @ weights + 1e-20)


def _share(smooth: np.ndarray, height: float, noise: float, box: Box) -> np.ndarray:
    """(voxel,): how fully each belongs to the region, whose voxels have about half its height or more."""
    least = max(_LEAST_HEIGHT * height, _LEAST_ERRORS * noise)
    share = np.clip((smooth - least) / max(_EDGE_HEIGHT * height, 1e-9), 0, 1).astype(np.float32)
    share[box.center_index] = 1
    return share * box.connected_with_center(share > 0)


def _outline_blur(height: float, size: float, region: Region) -> float:
    """The least blur that lifts a region of this height clear of the noise, or else about half its size."""
    for sigma in _OUTLINE_BLURS:
        if height >= _OUTLINE_ERRORS * region.noise_in_blur(sigma) or sigma > size / 2:
            break
    return sigma
