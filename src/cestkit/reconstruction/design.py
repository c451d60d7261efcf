"""The design of a sub-sampled hyperpolarized scan (Döpfert et al. 2014, section 5.2)."""

import numpy as np

from cestkit.data.errors import CestError


def flip_angles_deg(lines: int) -> np.ndarray:
    """Equation 6, α_i = arctan(1 / √(n - i)): every line gets the same share of a magnetization that never recovers.

    Parameters
    ----------
    lines : the excitations of one frame.

    Returns
    -------
    (lines,) flip angles in degrees, in the order in which they are played.

    Examples
    --------
    >>> ck.flip_angles_deg(2).round().tolist()
    [45.0, 90.0]
    """
    if lines < 1:
        raise CestError(f"There must be at least one line, not {lines}.")
    return np.degrees(np.arctan2(1, np.sqrt(np.arange(lines - 1, -1, -1))))


def signal_per_line(lines: int) -> float:
    """Equation 7: the transverse magnetization of each line, over the initial magnetization.

    Parameters
    ----------
    lines : the excitations of one frame.

    Examples
    --------
    >>> round(ck.signal_per_line(4), 2)
    0.5
    """
    return float(np.sin(np.radians(flip_angles_deg(lines)[0])))


def acquisition_table(sampled: np.ndarray) -> list[dict[str, float]]:
    """One row for each excitation: frame, shot, ky and kz counted from the center, and the flip angle in degrees.

    Parameters
    ----------
    sampled : (ky, kz, frame), True where a line is acquired.

    Examples
    --------
    >>> rows = ck.acquisition_table(ck.sampling_pattern(64, frames=30, lines=16, center_lines=4))
    """
    rows = []
    for frame in range(sampled.shape[2]):
        steps = np.argwhere(sampled[..., frame]) - np.array(sampled.shape[:2]) // 2
        for shot, ((ky, kz), angle) in enumerate(zip(steps.tolist(), flip_angles_deg(len(steps)), strict=True)):
            rows.append({"frame": frame, "shot": shot, "ky": ky, "kz": kz, "flip_angle_deg": float(angle)})
    return rows
