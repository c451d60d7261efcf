"""The voxels that hold signal."""

import numpy as np
from scipy import ndimage

from cestkit.data.casorati import some_rows
from cestkit.data.errors import CestError
from cestkit.data.series import OffsetImages, ZSpectra
from cestkit.segmentation.dim_parts import dim_parts

_DIMMEST = 0.15  # of the object's bright level
_SPECK_VOXELS = 5
_TOUCHING_SHARE = 0.1  # of a region: an outline around a tube takes in a little of the bath
_DARKEST_PERCENT = 10
_CLEAR_SIGMAS = 6
_MOST_CHANGE_OF_NOISE = 0.75
"""How much of the object's change with the offset the background may share, through ghosts."""
_FEWEST_OFFSETS_FOR_JUMPS, _MOST_JUMP, _HIGHEST_Z = 8, 0.4, 1.5
"""A spectrum's median second difference stays below that share of its median, and the median below that Z."""
_FEWEST_LINES = 8
_MOST_SHARE = 0.3
"""Of a line's mean. A higher floor is tissue that reaches beyond the image."""
_LEAST_CORRELATION = 0.7
"""Between the lines' means and their floors. A bath that fills the image is as bright beside a tube as elsewhere."""
_CLEAR_FACTOR = 2


def bright_image(scan: OffsetImages) -> np.ndarray:
    """(x, y, z): the mean of the frames that saturation leaves bright. It has far less noise than M0 alone."""
    valid = scan.usable()
    levels = abs(some_rows(scan.data, valid, 5000)).mean(0)
    weights = (levels >= np.median(levels)).astype(np.float32)
    with np.errstate(all="ignore"):
        return np.where(valid, np.array([abs(plane) @ weights for plane in scan.data]) / weights.sum(), 0)


def foreground(scan: OffsetImages) -> np.ndarray:
    """A boolean (x, y, z) mask of the object, without its background and without specks.

    Parameters
    ----------
    scan : raw signal, which is judged by its brightness, or Z-spectra, which are judged by their smoothness.

    Examples
    --------
    >>> whole_head = ck.foreground(scan)
    """
    return object_in(scan, bright_image(scan))


def object_in(scan: OffsetImages, image: np.ndarray, rois: np.ndarray | None = None) -> np.ndarray:
    """The `foreground` of a scan whose `bright_image` is at hand, with those of the labeled `rois` that it missed."""
    if isinstance(scan, ZSpectra):
        mask = with_signal = _like_spectra(scan)
    else:
        mask, with_signal = _above_background(scan, image)
        mask = mask & ~smear_in(mask, image)
    labels = ndimage.label(mask, np.ones((3, 3, 3)))[0]
    sizes = np.bincount(labels.ravel())
    if len(sizes) == 1:
        raise CestError("No object stands out from the background: give `mask`.")
    mask = mask & (sizes >= min(_SPECK_VOXELS, sizes[1:].max()))[labels]
    if rois is not None:
        mask |= _missed_regions(rois * with_signal, mask)
    return np.asarray(mask)


def _missed_regions(labels: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """The voxels of the regions that lie outside the mask, and at most touch it.

    A region that only overhangs the mask is left as it is, since a larger mask would change every map.
    """
    found = np.unique(labels[labels > 0])
    return np.isin(labels, found[ndimage.mean(mask, labels, found) <= _TOUCHING_SHARE])


def _above_background(scan: OffsetImages, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The object, and all voxels that are clear of the noise, ghosts included."""
    values = image[image > 0]
    split = _otsu(np.minimum(values, np.percentile(values, 99.5)))
    dark, bright = (image > 0) & (image < split), image >= split
    threshold = _DIMMEST * np.percentile(image[bright], 90)
    if not (dark.any() and _is_noise(scan.data, dark, bright)):
        mask = image > threshold
        floor = _floor_beside_dim_tissue(scan, image, bright)
        return mask | dim_parts(scan, image, mask, floor), mask | (image > 2 * floor)
    floor = np.median(image[dark])
    sigma = floor - np.percentile(image[dark], 16)  # from the lower side, which ghosts do not widen
    clear = floor + _CLEAR_SIGMAS * sigma
    mask = image > max(threshold, min(split, clear))
    if split < clear:  # the object is barely above the noise, which punches holes in it
        mask |= (ndimage.uniform_filter(mask.astype(np.float32), (3, 3, 1)) > 0.5) & (image > floor)
    return mask | dim_parts(scan, image, mask, float(floor)), mask | (image > clear)


def _floor_beside_dim_tissue(scan: OffsetImages, image: np.ndarray, bright: np.ndarray) -> float:
    """The level of the very darkest voxels if they are noise, and otherwise zero."""
    darkest = (image > 0) & (image <= np.percentile(image[image > 0], _DARKEST_PERCENT))
    if _is_noise(scan.data, darkest, bright):
        return float(np.median(image[darkest]))
    return 0.0


def _otsu(values: np.ndarray) -> float:
    """The threshold that best separates two classes."""
    counts, edges = np.histogram(values.astype(float), 128)
    from_mean = edges[:-1] - np.average(edges[:-1], weights=counts)
    below, moment = np.cumsum(counts)[:-1], np.cumsum(counts * from_mean)[:-1]
    separation = moment**2 / np.maximum(below * (len(values) - below), 1)
    return float(min(edges[1 + separation.argmax()], values.max()))


def _is_noise(images: np.ndarray, dark: np.ndarray, bright: np.ndarray) -> bool:
    """Dim tissue changes with the offset, as bright tissue does. Background does not."""
    spectra = [np.median(abs(some_rows(images, part, 5000)), 0) for part in (dark, bright)]
    dim, lit = (spectrum / (spectrum.mean() or 1) - 1 for spectrum in spectra)
    return bool(np.linalg.norm(dim) <= _MOST_CHANGE_OF_NOISE * np.linalg.norm(lit))


def _like_spectra(z: ZSpectra) -> np.ndarray:
    """Z has no brightness to go by. Its background is zero, or the ratio of two noises, which jumps about."""
    valid = z.usable()
    spectra = z.data[valid][:, np.argsort(z.offsets_ppm)]
    if spectra.shape[1] < _FEWEST_OFFSETS_FOR_JUMPS:
        return valid
    jumps = np.median(abs(np.diff(spectra, 2, axis=1)), axis=1) / np.maximum(np.median(abs(spectra), axis=1), 1e-6)
    plausible = np.zeros(z.grid, bool)
    plausible[valid] = (jumps < _MOST_JUMP) & (np.median(spectra, axis=1) < _HIGHEST_Z)
    return plausible


def smear_in(mask: np.ndarray, image: np.ndarray) -> np.ndarray:
    """(x, y, z): the voxels of the `mask` that are only smear, from the image's border up to the object.

    Parameters
    ----------
    image : (x, y, z) the scan's `bright_image`.
    """
    smear = np.zeros_like(mask)
    for axis in (0, 1):
        lines, in_mask = np.moveaxis(image, axis, 0), np.moveaxis(mask, axis, 0)
        crossing = in_mask.any(0)
        if not (in_mask[0] | in_mask[-1]).any() or crossing.sum() < _FEWEST_LINES:
            continue
        means = lines.mean(0)
        own_means, floors = means[crossing], lines.min(0)[crossing]
        share = np.median(floors / own_means)
        if share > _MOST_SHARE or not np.ptp(floors) * np.ptp(own_means) > 0:
            continue
        if np.corrcoef(own_means, floors)[0, 1] >= _LEAST_CORRELATION:
            is_faint = lines < _CLEAR_FACTOR * share * means
            from_ends = np.logical_and.accumulate(is_faint) | np.logical_and.accumulate(is_faint[::-1])[::-1]
            smear |= np.moveaxis(from_ends & in_mask, 0, axis)
    return smear
