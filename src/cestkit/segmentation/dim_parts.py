"""Parts of the object that are far dimmer than the rest: a tube with a short T2, or tissue far from the coil.

Noise, ghosts and the blur around bright parts are as dim, and each is ruled out by a test of its own.
"""

import numpy as np
from scipy import ndimage

from cestkit.data.series import OffsetImages

_OVER_FLOOR = 3
_LEAST_SHARE = 0.01
"""Of the bright level. It matters only where the background has been cleaned of its noise."""
_LEAST_SNR = 10
"""Of a voxel's own frames. The ghosts of motion and flow come and go, and so stay below it."""
_PLATEAU, _RIM = 0.6, 0.3
"""Of the brightest voxel nearby."""
_NEARBY = (5, 5, 3)
_THICK = np.ones((3, 3, 1), bool)
_BRIGHTEST_GHOST, _GHOST_OVERLAP = 0.08, 0.8
_GHOST_VARIATION = 10
"""How much stronger a ghost may be in one place than it typically is."""
_EDGE_FACTOR = 2
_LEAST_JOINED, _MOST_OPEN = 0.15, 0.05
"""Of a part's outline."""
_BORDER_SHARE = 0.04  # of the image's width: scanners blank or fade the outermost lines
_FEWEST_FRAMES = 5


def dim_parts(scan: OffsetImages, image: np.ndarray, bright: np.ndarray, floor: float) -> np.ndarray:
    """(x, y, z): the voxels outside the `bright` mask that belong to the object.

    Parameters
    ----------
    image : (x, y, z) the scan's `bright_image`.
    floor : its level where there is only noise.
    """
    level = float(np.percentile(image[bright], 90))
    lit = ~bright & (image > max(_OVER_FLOOR * floor, _LEAST_SHARE * level))
    nearby = ndimage.maximum_filter(image, _NEARBY)
    plateaus = ndimage.binary_opening(lit & (image > _PLATEAU * nearby), _THICK)
    if not plateaus.any() or len(scan.offsets_ppm) < _FEWEST_FRAMES:
        return np.zeros_like(bright)
    plateaus[plateaus] = image[plateaus] > _LEAST_SNR * _wavering(scan, plateaus)
    labels, count = ndimage.label(ndimage.binary_opening(plateaus, _THICK))

    is_ghost = _are_copies(image - floor, bright, labels, count) | ~_are_bounded(image, bright, labels, count)
    has_background = floor > 0 or np.percentile(image, 10) < 2 * _LEAST_SHARE * level
    if has_background:  # motion smears the object along the phase axis, out to the edge of the image
        for axis in (0, 1):
            lines = int(np.ceil(_BORDER_SHARE * image.shape[axis]))
            is_ghost[labels.take(range(-lines, lines), axis)] = True
    parts = (labels > 0) & ~is_ghost[labels]
    return np.asarray(ndimage.binary_dilation(parts, _THICK, 2, mask=lit & (image > _RIM * nearby)))


def _wavering(scan: OffsetImages, voxels: np.ndarray) -> np.ndarray:
    """(voxel,) the noise of each, from the bends of its spectrum, most of which are too sharp to be signal."""
    spectra = abs(scan.data[voxels][:, scan.frame_table.spectral_order()])
    return np.asarray(np.median(abs(np.diff(spectra, 2)), 1) / (0.6745 * np.sqrt(6)))


def _are_bounded(image: np.ndarray, bright: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """For each label from 0: whether it carries the bright part on without a step, or has an edge all around.

    A smear does neither: it fades out.
    """
    every = np.arange(count + 1)
    within = [ndimage.grey_dilation(labels, (width, width, 1)) for width in (3, 5, 7)]
    beside, around = np.where(labels == 0, within[0], 0), np.where(within[1] == 0, within[2], 0)
    own_level = ndimage.grey_dilation(np.where(labels > 0, image, 0), (7, 7, 1))
    is_alike = (image > own_level / _EDGE_FACTOR) & (image < own_level * _EDGE_FACTOR)

    def share(voxels: np.ndarray, rings: np.ndarray) -> np.ndarray:
        return np.asarray(
            ndimage.sum_labels(voxels, rings, every) / np.bincount(rings.ravel(), None, count + 1).clip(1)
        )

    return (share(bright, beside) > _LEAST_JOINED) | (share(is_alike, around) < _MOST_OPEN)


def _are_copies(signal: np.ndarray, bright: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """For each label from 0: whether it is the faint copy that EPI or parallel imaging leaves half an image away.

    A tube may lie there by chance. Then the rest of the object has no such copy.
    """
    is_copy, every = np.zeros(count + 1, bool), np.arange(count + 1)
    for axis in (0, 1):
        half = bright.shape[axis] // 2
        reached = np.roll(bright, half, axis) & ~bright
        shares = np.divide(signal, np.roll(signal, half, axis), out=np.zeros(signal.shape), where=reached)
        elsewhere = shares[reached & ~ndimage.binary_dilation(labels > 0, _THICK, 2)]
        most = _BRIGHTEST_GHOST
        if len(elsewhere) > reached.sum() / 4:
            most = min(most, _GHOST_VARIATION * np.median(elsewhere))
        overlaps, mean_shares = (ndimage.mean(values, labels, every) for values in (reached, shares))
        is_copy |= (overlaps > _GHOST_OVERLAP) & (mean_shares < most)
    return is_copy
