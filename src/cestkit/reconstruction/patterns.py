"""What a sampling pattern holds and lacks."""

from itertools import product

import numpy as np
from scipy.sparse.csgraph import connected_components

from cestkit.data.errors import CestError

FEWEST_SHARED = 4  # central lines
_LEAST_COVERAGE = 0.6  # of the central quarter of the lines, for one coil
_FEWEST_FOR_A_LATTICE = 6  # lines; fewer can be evenly spaced by chance


def central_block(lines: np.ndarray, most: int | None = None) -> tuple[slice, slice]:
    """The box around the center in which `lines` (ky, kz) is all True, up to `most` lines a side. It may be empty."""
    start = [length // 2 for length in lines.shape]
    if not lines[*start]:
        return slice(0, 0), slice(0, 0)
    stop = [index + 1 for index in start]
    has_grown = True
    while has_grown:  # each side in turn moves out by a line, and back if the box then fails
        has_grown = False
        for axis, (side, step) in product((0, 1), ((start, -1), (stop, 1))):
            side[axis] += step
            fits = start[axis] >= 0 and stop[axis] <= lines.shape[axis] and stop[axis] - start[axis] <= (most or np.inf)
            if fits and lines[start[0] : stop[0], start[1] : stop[1]].all():
                has_grown = True
            else:
                side[axis] -= step
    return slice(start[0], stop[0]), slice(start[1], stop[1])


def spans(block: tuple[slice, slice], shape: tuple[int, ...], least: int) -> bool:
    """Whether `block` has `least` lines along both axes of `shape`, or half of them along a short one."""
    return all(
        side.stop - side.start >= min(least, (length + 1) // 2) for side, length in zip(block, shape, strict=False)
    )


def shared_center(sampled: np.ndarray) -> np.ndarray:
    """`sampled` (ky, kz, frame) within the central block that all frames have. All False if that shows no image."""
    block, shared = central_block(np.all(sampled, -1)), np.zeros_like(sampled)
    shared[block] = spans(block, sampled.shape, FEWEST_SHARED)
    return shared


def mirrored(acquired: np.ndarray) -> np.ndarray:
    """A pattern reflected through the center of k-space. The highest frequency of an even axis is its own mirror."""
    return np.roll(np.flip(acquired), [1 - length % 2 for length in acquired.shape], range(acquired.ndim))


def varies_by_frame(sampled: np.ndarray) -> bool:
    """Whether the frames of `sampled` (ky, kz, frame) have different lines."""
    return bool((sampled != sampled[..., :1]).any())


def is_complete(sampled: np.ndarray, readout: np.ndarray) -> bool:
    """Whether the Fourier transform alone gives proper images: nothing is missing but an even rim of k-space."""
    if varies_by_frame(sampled) or any(partial_fourier_axes(sampled, readout)):
        return False
    lines = sampled[..., 0]
    runs = (np.diff(lines, axis=axis, prepend=False, append=False).sum(axis).max() // 2 for axis in (0, 1))
    return max(runs) == 1


def by_axis(sampled: np.ndarray, readout: np.ndarray) -> list[np.ndarray]:
    """For kx, ky and kz: the steps that any frame has."""
    return [readout, np.any(sampled, (1, 2)), np.any(sampled, (0, 2))]


def partial_fourier_axes(sampled: np.ndarray, readout: np.ndarray) -> list[bool]:
    """For kx, ky and kz: whether one end was left out, in all frames, clearly more than the other."""
    found = []
    for acquired in by_axis(sampled, readout):
        indices = np.flatnonzero(acquired)
        imbalance = abs(indices[0] - (len(acquired) - 1 - indices[-1]))
        found.append(bool(imbalance > max(1, len(acquired) / 12)))
    return found


def folding(sampled: np.ndarray) -> int:
    """How many times a regular pattern that is the same in all frames folds the image; 1 for any other pattern."""
    outer = np.any(sampled, -1)
    outer[central_block(outer)] = False
    steps = np.argwhere(outer)
    if len(steps) < _FEWEST_FOR_A_LATTICE:
        return 1
    steps -= steps[0]
    # The lines lie on a lattice, whose cell is the greatest common divisor of the areas that they span.
    cell = np.gcd.reduce([np.gcd.reduce(steps[:, 0] * z - steps[:, 1] * y) for y, z in steps])
    return max(int(cell or np.gcd.reduce(steps.ravel())), 1)


def tied_frames(sampled: np.ndarray) -> list[np.ndarray]:
    """The frames, in groups such that no line belongs to two groups. Only interleaved patterns have several."""
    lines = sampled.reshape(-1, sampled.shape[2]).astype(np.float32)
    count, labels = connected_components(lines.T @ lines > 0, directed=False)
    return [np.flatnonzero(labels == label) for label in range(count)]


def check_unfoldable(sampled: np.ndarray, coils: int) -> None:
    """Refuse a pattern that leaves the images folded. Lines that no frame has can come only from the coils."""
    if (times := folding(sampled)) > coils:
        raise CestError(
            f"All frames skip the same lines, as in parallel imaging, which folds the images {times} times: "
            f"only the default method unfolds that, and only with {times} coils or more."
        )
    if (groups := len(tied_frames(sampled))) > coils:
        raise CestError(
            f"The frames fall into {groups} groups that share no line, so nothing ties them together: "
            f"only the default method unfolds that, and only with {groups} coils or more."
        )
    middle = tuple(slice(n // 2 - n // 8, n // 2 + n // 8 + 1) for n in sampled.shape[:2])
    coverage = sampled[middle].any(-1).mean()
    if coils == 1 and coverage < _LEAST_COVERAGE:
        raise CestError(
            f"No frame has {1 - coverage:.0%} of the central lines, as in parallel imaging: "
            "only the default method makes up for them, and only with several coils."
        )
