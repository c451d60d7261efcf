"""The design of a sub-sampled hyperpolarized scan (Döpfert et al. 2014, section 5.2)."""

import numpy as np

from cestkit.data.errors import CestError


def flip_angles_deg(lines: int) -> np.ndarray:
    """Equation 6, α_i = arctan(1 / √(n - i)): every line gets the same share of a magnetization that never recovers."""
    if lines < 1:
        raise CestError(f"There must be at least one line, not {lines}.")
    return np.degrees(np.arctan2(1, np.sqrt(np.arange(lines - 1, -1, -1))))


def signal_per_line(lines: int) -> float:
    """Equation 7: the transverse magnetization of each line, over the initial magnetization."""
    return float(np.sin(np.radians(flip_angles_deg(lines)[0])))


def sampling_pattern(
    size: int | tuple[int, int], frames: int, lines: int, center_lines: int, *, seed: int = 0
) -> np.ndarray:
    """(ky, kz, frame), True where a line is acquired: the central lines in all frames, the others drawn anew for each.

    `size` is the number of phase-encoding steps, or (ky, kz) for a 3-D scan.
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


def acquisition_table(sampled: np.ndarray) -> list[dict[str, float]]:
    """One row for each excitation: frame, shot, ky and kz counted from the center, and the flip angle."""
    rows = []
    for frame in range(sampled.shape[2]):
        steps = np.argwhere(sampled[..., frame]) - np.array(sampled.shape[:2]) // 2
        for shot, ((ky, kz), angle) in enumerate(zip(steps.tolist(), flip_angles_deg(len(steps)), strict=True)):
            rows.append({"frame": frame, "shot": shot, "ky": ky, "kz": kz, "flip_angle_deg": float(angle)})
    return rows
