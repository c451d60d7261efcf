"""Parts of the object that are far dimmer than the rest: a tube with a short T2, or tissue far from the coil.

Noise, ghosts and the blur around bright parts are as dim, and each is ruled out by a test of its own.
"""

import numpy as np
from scipy import ndimage

from cestkit.data.series import OffsetImages
from cestkit.numerics.robust import noise_in_bends
from cestkit.segmentation.morphology import filled, opened

_SURELY_BRIGHT = 0.2  # of the bright level
_OVER_FLOOR = 3
_LEAST_SHARE = 0.01
"""Of the bright level. It matters only where the background has been cleaned of its noise."""
_LEAST_SNR = 10
"""Of a voxel's own frames. The ghosts of motion and flow come and go, and so stay below it."""
_PLATEAU, _RIM = 0.6, 0.3
"""Of the brightest voxel nearby, and of the plateau that a rim belongs to."""
_NEARBY = (5, 5, 3)
_THICK, _WIDE = 3, 5  # voxels
_BESIDE = np.ones((3, 3, 1), bool)
_NOTABLE_SHARE = 0.03  # of the bright level
_BRIGHTEST_GHOST, _GHOST_OVERLAP = 0.08, 0.8
_GHOST_VARIATION = 10
"""How much stronger a ghost may be in one place than it typically is."""
_EDGE_FACTOR = 2
_LEAST_JOINED, _MOST_OPEN = 0.15, 0.05
"""Of a part's outline."""
_BORDER_SHARE = 0.04  # of the image's width: scanners blank or fade the outermost lines
_MOST_AT_BORDER = 0.25  # of a tube that just touches it
_FEWEST_FRAMES = 5


def dim_parts(scan: OffsetImages, image: np.ndarray, bright: np.ndarray, floor: float) -> np.ndarray:
    """(x, y, z): the voxels that belong to the object besides the `bright` mask.

    Parameters
    ----------
    image : (x, y, z) the scan's `bright_image`.
    floor : its level where there is only noise.
    """
    level = float(np.percentile(image[bright], 90))
    bright = bright & (image > _SURELY_BRIGHT * level)  # a part at the threshold is judged whole, not in specks
    lit = ~bright & (image > max(_OVER_FLOOR * floor, _LEAST_SHARE * level))
    nearby = ndimage.maximum_filter(image, _NEARBY)
    plateaus = _steady(scan, image, opened(lit & (image > _PLATEAU * nearby), _THICK))
    if plateaus.any():
        has_background = floor > 0 or np.percentile(image, 10) < 2 * _LEAST_SHARE * level
        plateaus = _without_ghosts(plateaus, image - floor, bright, has_background=bool(has_background))
    # A tube in a bright bath has no plateau, for the bath's ringing. A skull is not as wide.
    in_holes = lit & filled(bright | plateaus)
    enclosed = _steady(scan, image, opened(in_holes, _WIDE))
    if not (plateaus | enclosed).any():
        return plateaus
    own_level = ndimage.maximum_filter(np.where(plateaus, image, 0), (7, 7, 1))
    with_rims = in_holes | (lit & (own_level > 0) & (image > _RIM * own_level))
    return np.asarray(ndimage.binary_dilation(plateaus | enclosed, _BESIDE, 3, mask=with_rims))


def faint_outside(image: np.ndarray, mask: np.ndarray) -> int:
    """How many voxels of the (x, y, z) `bright_image` lie in wide patches of signal outside the `mask`."""
    least = max(_OVER_FLOOR * np.percentile(image, 10), _NOTABLE_SHARE * np.percentile(image[mask], 90))
    return int(opened(~mask & (image > least), _WIDE).sum())


def _steady(scan: OffsetImages, image: np.ndarray, voxels: np.ndarray) -> np.ndarray:
    """Those of the voxels that stand well above their own noise, in patches."""
    if not voxels.any() or len(scan.offsets_ppm) < _FEWEST_FRAMES:
        return np.zeros_like(voxels)
    steady = voxels.copy()
    spectra = abs(scan.data[voxels][:, scan.frame_table.spectral_order()])
    noise = noise_in_bends(spectra)
    steady[voxels] = image[voxels] > _LEAST_SNR * noise
    return opened(steady, _THICK)


def _without_ghosts(parts: np.ndarray, signal: np.ndarray, bright: np.ndarray, *, has_background: bool) -> np.ndarray:
    """A part of the object carries the bright part on without a step, or has an edge all around. A smear fades out."""
    labels, count = ndimage.label(parts)

    def share(voxels: np.ndarray, rings: np.ndarray) -> np.ndarray:
        sizes, hits = (np.bincount(rings[where], minlength=count + 1) for where in (rings > 0, voxels))
        return np.asarray(hits / sizes.clip(1))

    within = [ndimage.grey_dilation(labels, (width, width, 1)) for width in (3, 5, 7)]
    is_joined = share(bright, np.where(parts, 0, within[0])) > _LEAST_JOINED
    own_level = ndimage.grey_dilation(np.where(parts, signal, 0), (7, 7, 1))
    is_alike = (signal > own_level / _EDGE_FACTOR) & (signal < own_level * _EDGE_FACTOR)
    in_blur = ndimage.maximum_filter(bright, (7, 7, 1))
    has_edge = share(is_alike & ~in_blur, np.where(within[1] == 0, within[2], 0)) < _MOST_OPEN
    has_edge &= share(in_blur, labels) < 0.5

    is_object = is_joined | has_edge
    if has_background:  # motion smears the object along the phase axis, out to the border of the image
        inner = np.zeros_like(parts)
        x, y = np.ceil(_BORDER_SHARE * np.array(parts.shape[:2])).astype(int)
        inner[x:-x, y:-y] = True
        at_border = share(~inner, labels)
        is_object &= (at_border == 0) | (has_edge & (at_border < _MOST_AT_BORDER))
    return np.asarray(parts & (is_object & ~_are_copies(signal, bright, labels, count))[labels])


def _are_copies(signal: np.ndarray, bright: np.ndarray, labels: np.ndarray, count: int) -> np.ndarray:
    """For each label from 0: whether it is the faint copy that EPI or parallel imaging leaves half an image away.

    A tube may lie there by chance. Then the rest of the object has no such copy.
    """
    is_copy, every = np.zeros(count + 1, bool), np.arange(count + 1)
    for axis in (0, 1):
        half = bright.shape[axis] // 2
        reached = np.roll(bright, half, axis) & ~bright
        shares = np.divide(signal, np.roll(signal, half, axis), out=np.zeros(signal.shape), where=reached)
        elsewhere = shares[reached & ~ndimage.binary_dilation(labels > 0, _BESIDE, 2)]
        most = _BRIGHTEST_GHOST
        if len(elsewhere) > reached.sum() / 4:
            most = min(most, _GHOST_VARIATION * np.median(elsewhere))
        overlaps, mean_shares = (ndimage.mean(values, labels, every) for values in (reached, shares))
        is_copy |= (overlaps > _GHOST_OVERLAP) & (mean_shares < most)
    return is_copy
