"""Small lesions: regions with a line that the rest of the scan lacks get back what they lost of it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.special import chdtri

from cestkit.data.casorati import from_casorati
from cestkit.denoising.region import Region
from cestkit.denoising.settings import GROUPED
from cestkit.numerics.filters import blur, gaussian_matrix
from cestkit.numerics.lowrank import principal_axes
from cestkit.numerics.parallel import chunks, parallel_map

_SAMPLE = 5000
_EDGE_HEIGHTS = (0.3, 0.6)
"""A voxel begins to belong to a region at the first share of the region's height, and belongs fully at the second."""
_MOST_LINES = 3


@dataclass(frozen=True, eq=False)
class Outlier:
    """A `place` whose mean, in a blur of this `size`, gives the unit filter `detector` (frame,) this `height`.

    `significance` is the square of that height over the square of what chance reaches in the scan.
    """

    place: np.ndarray
    size: float
    detector: np.ndarray
    height: float
    significance: float


def line_shapes(order: np.ndarray) -> np.ndarray:
    """(frame, line), of unit length: lines of each width at each frame. `order` sorts the frames by offset."""
    widths = GROUPED.outlier_line_frames
    lines = np.hstack([gaussian_matrix(len(order), width, "reflect")[np.argsort(order)] for width in widths])
    return lines / np.linalg.norm(lines, axis=0)


def find_outliers(white: np.ndarray, region: Region, signal: np.ndarray, lines: np.ndarray) -> list[Outlier]:
    """The places of `white` (voxel, frame) that neither noise nor the scan's usual variety explains, clearest first.

    `signal` (frame, rank) holds the spectral components, and `lines` (frame, line) the lines to look for.
    """
    outliers = [one for size in GROUPED.outlier_voxels for one in _outliers_of_size(white, region, size, signal, lines)]
    return sorted(outliers, key=lambda one: -one.significance)


def restore_outliers(
    white: np.ndarray, clean: np.ndarray, outliers: list[Outlier], region: Region, lines: np.ndarray
) -> None:
    """Give the region around each outlier the `lines` that its mean has in `white` and lacks in `clean`, in place."""
    numbers = from_casorati(np.arange(len(white), dtype=np.int32), region.mask, -1)
    is_restored = np.zeros(len(white), bool)
    for outlier in outliers:
        if not is_restored[numbers[tuple(outlier.place)]]:
            rows, share = _outline(white, numbers, region, outlier)
            lost = share @ (white[rows] - clean[rows]) / (share @ share)
            clean[rows] += np.outer(share, _clear_lines(lost, lines))
            is_restored[rows] = True


def _outliers_of_size(
    white: np.ndarray, region: Region, size: float, signal: np.ndarray, lines: np.ndarray
) -> list[Outlier]:
    lattice, places, means = region.coarse_blur(white, size)
    if not len(means):
        return []
    tests = len(white) / region.voxels_in_blur(size / 2) * len(lines)
    detectors = _detectors(means, signal, lines) / np.float32(np.sqrt(chdtri(1, GROUPED.false_outliers / tests)))
    parts = parallel_map(lambda part: abs(means[part] @ detectors).max(1), chunks(len(means), 4096))
    significance = np.square(np.concatenate(parts))
    highest_nearby = ndimage.maximum_filter(from_casorati(significance, lattice, 0), 3)[lattice]
    outliers = []
    for index in np.flatnonzero((significance > 1) & (significance >= highest_nearby)):
        responses = means[index] @ detectors
        best = abs(responses).argmax()
        detector = np.sign(responses[best]) * detectors[:, best] / np.linalg.norm(detectors[:, best])
        outliers.append(Outlier(places[index], size, detector, means[index] @ detector, significance[index]))
    return outliers


def _detectors(means: np.ndarray, signal: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """(frame, line): the matched filter of each line, to which the usual `means` (place, frame) respond with 1."""
    frames, rank = signal.shape
    sample = means[:: 1 + len(means) // _SAMPLE]
    brightness = abs(sample @ signal[:, 0])
    sample = sample[brightness >= np.percentile(brightness, 95) / 3]  # the background is not what is usual
    scores = sample @ signal
    noise = np.median(np.square(sample - scores @ signal.T).sum(1)) / (frames - rank) + 1e-12
    values, vectors = principal_axes(scores)
    variety = signal @ vectors
    matched = lines / noise - variety * (1 / noise - 1 / np.maximum(values, noise)) @ (variety.T @ lines)
    # A frame's artifact is all over the image, and a lesion is not.
    seen = np.median(np.square(sample @ matched), 0) / chdtri(1, 0.5)
    return (matched / np.sqrt(np.maximum(seen, noise * np.square(matched).sum(0)))).astype(np.float32)


def _outline(white: np.ndarray, numbers: np.ndarray, region: Region, outlier: Outlier) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the region at about half the outlier's height, and how fully each belongs to it.

    `numbers` (x, y, z) is each voxel's row, or -1. The response is blurred, or the outline would follow the noise.
    """
    reach = np.ceil((2.5 * outlier.size + 1) * region.steps).astype(int) + 1
    box = numbers[tuple(slice(max(at - far, 0), at + far + 1) for at, far in zip(outlier.place, reach, strict=True))]
    center, inside = tuple(np.minimum(outlier.place, reach)), box >= 0
    response = blur(np.where(inside, white[box] @ outlier.detector, 0), outlier.size / 2 * region.steps)
    share = np.interp(response / max(response[center], outlier.height), _EDGE_HEIGHTS, (0, 1)) * inside
    share[center] = 1
    parts, _ = ndimage.label(share)
    connected = parts == parts[center]
    return box[connected], share[connected]


def _clear_lines(lost: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """The part of `lost` (frame,) that a few `lines` make up. The many spikes of a pulsing vessel hide each other."""
    rest, found = lost, lines[:, :0]
    for count in range(1, _MOST_LINES + 1):
        power = np.square(rest @ lines) / np.maximum(1 - np.square(found.T @ lines).sum(0), 0.05)
        if power.max() <= GROUPED.lost_line_errors**2 * (rest @ rest - power.max()) / (len(lost) - count):
            break
        found = np.linalg.qr(np.c_[found, lines[:, power.argmax()]])[0]
        rest = lost - found @ (lost @ found)
    return lost - rest
