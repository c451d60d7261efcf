"""What the denoiser, the registration and the reconstruction found."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from cestkit.corrections.motion import Motion
from cestkit.denoising.denoise import Denoised
from cestkit.denoising.rank import informative
from cestkit.plot.lines import Line, Plot, draw
from cestkit.plot.style import POOL_COLORS
from cestkit.reconstruction.result import Reconstruction

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def eigenvalues(result: Denoised, *, ax: Axes | None = None) -> Axes:
    """Draw the eigenvalues over their median, with those that were kept marked.

    Parameters
    ----------
    result : from `denoise`.
    ax : by default pyplot's current axes.

    Examples
    --------
    >>> ax = ck.plot.eigenvalues(ck.denoise(scan, method="pca", mask=mask))
    """
    return draw(eigenvalue_plot(result), ax)


def eigenvalue_plot(result: Denoised) -> Plot:
    values, rank = informative(result.eigenvalues), result.rank
    numbers, values = np.arange(1, len(values) + 1), values / np.median(values)
    kept = Line(numbers[:rank], values[:rank], POOL_COLORS[1], f"{rank} kept", stroke="none", dots=True)
    dropped = Line(numbers[rank:], values[rank:], POOL_COLORS[3], "dropped", stroke="none", dots=True)
    return Plot("Component (number)", "Eigenvalue (times the median)", [kept, dropped], logarithmic=True)


def motion(result: Motion | Sequence[Motion], *, turns: bool = False, ax: Axes | None = None) -> Axes:
    """Draw the motion of each frame.

    Parameters
    ----------
    result : from `correct_motion`, or several, which are drawn in a row.
    turns : whether to draw the turns in degrees, and not the shifts in mm.
    ax : by default pyplot's current axes.

    Examples
    --------
    >>> ax = ck.plot.motion(results.motion)
    """
    if isinstance(result, Motion):
        result = [result]
    return draw(motion_plot(result, turns=turns), ax)


def motion_plot(parts: Sequence[Motion], *, turns: bool) -> Plot:
    traces, label, names = np.concatenate([part.shifts for part in parts]), f"Shift ({parts[0].unit})", list("xyz")
    if turns:
        traces, label = np.concatenate([part.turns_deg for part in parts]), "Turn (degrees)"
        names = [f"about {name}" for name in names]
    frames, reach = np.arange(len(traces)), max(0.5, 1.4 * float(abs(traces).max()))
    return Plot(
        "Frame (number)",
        label,
        [Line(frames, trace, color, name) for name, trace, color in zip(names, traces.T, POOL_COLORS, strict=False)],
        y_limits=(-reach, reach),
        dividers=(np.cumsum([len(part.shifts) for part in parts])[:-1] - 0.5).tolist(),
        bands=np.flatnonzero(np.concatenate([part.corrupt for part in parts])).tolist(),
    )


def sampling(sampled: np.ndarray, *, ax: Axes | None = None) -> Axes:
    """Draw a sampling pattern, with sampled lines dark.

    Parameters
    ----------
    sampled : (ky, kz, frame). A 3-D pattern is shown as the share along kz.
    ax : by default pyplot's current axes.

    Examples
    --------
    >>> ax = ck.plot.sampling(ck.sampling_pattern(64, frames=30, lines=16, center_lines=4))
    """
    return draw(sampling_plot(sampled), ax)


def sampling_plot(sampled: np.ndarray) -> Plot:
    steps, _, frames = sampled.shape
    bottom = -(steps // 2) - 0.5
    return Plot(
        "Frame (number)",
        "ky (steps from the center)",
        x_limits=(-0.5, frames - 0.5),
        y_limits=(bottom, bottom + steps),
        shades=sampled.mean(1),
    )


def convergence(result: Reconstruction, *, ax: Axes | None = None) -> Axes:
    """Draw the history of an iterative reconstruction.

    Parameters
    ----------
    result : from `reconstruct`.
    ax : by default pyplot's current axes.

    Examples
    --------
    >>> ax = ck.plot.convergence(ck.reconstruct(ck.load_kspace("kspace.cfl"), method="svt"))
    """
    return draw(convergence_plot(result), ax)


def convergence_plot(result: Reconstruction) -> Plot:
    line = Line(np.arange(1, len(result.history) + 1), np.asarray(result.history), POOL_COLORS[0])
    label = "Misfit (relative)" if result.method == "svt" else "Change (relative)"
    return Plot("Iteration (number)", label, [line], logarithmic=True)
