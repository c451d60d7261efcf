"""The smear that a long echo train leaves along the phase axis. It adds a share of each line's mean to all of it."""

import numpy as np

_FEWEST_LINES = 8
_MOST_SHARE = 0.3
"""Of a line's mean. A higher floor is tissue that reaches beyond the image."""
_LEAST_CORRELATION = 0.7
"""Between the lines' means and their floors. A bath that fills the image is as bright beside a tube as elsewhere."""
_CLEAR_FACTOR = 2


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
