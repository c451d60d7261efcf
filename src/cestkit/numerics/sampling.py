"""Random Cartesian sub-sampling with a fixed center."""

import numpy as np

from cestkit.data.errors import CestError


def sampling_pattern(
    size: int | tuple[int, int], frames: int, lines: int, center_lines: int, *, seed: int = 0
) -> np.ndarray:
    """(ky, kz, frame), True where a line is acquired: the central lines in all frames, the others drawn anew for each.

    Parameters
    ----------
    size : the number of phase-encoding steps, or (ky, kz) for a 3-D scan.
    frames : the number of offsets.
    lines : the lines of each frame.
    center_lines : how many of them are the central ones.
    seed : chooses the others.

    Examples
    --------
    >>> ck.sampling_pattern(64, frames=30, lines=16, center_lines=4).shape
    (64, 1, 30)
    """
    shape = (size, 1) if isinstance(size, int) else size
    if not (0 <= center_lines <= lines <= shape[0] * shape[1] and min(lines, frames, *shape) > 0 and seed >= 0):
        raise CestError(
            f"A pattern needs 0 ≤ central lines ({center_lines}) ≤ lines ({lines}) ≤ steps ({shape[0] * shape[1]}), "
            "at least one line and one frame, and a seed that is not negative."
        )
    ky, kz = np.meshgrid(*((np.arange(n) - n // 2) / n for n in shape), indexing="ij")
    inside_out = np.argsort(np.hypot(ky, kz).ravel(), kind="stable")
    sampled, rng = np.zeros((len(inside_out), frames), bool), np.random.default_rng(seed)
    sampled[inside_out[:center_lines]] = True
    for frame in sampled.T:
        frame[rng.choice(inside_out[center_lines:], lines - center_lines, replace=False)] = True
    return sampled.reshape(*shape, frames)
