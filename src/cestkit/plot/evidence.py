"""What the denoiser, the registration and the reconstruction found."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, NullLocator

from cestkit.corrections.motion import Motion
from cestkit.denoising.denoise import Denoised
from cestkit.denoising.rank import informative
from cestkit.plot.style import POOL_COLORS, axes
from cestkit.reconstruction.reconstruct import Reconstruction


def _logarithmic(ax: Axes) -> None:
    ax.set_yscale("log")
    ax.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:.3g}"))  # typesetting powers is slow
    ax.yaxis.set_minor_locator(NullLocator())


def eigenvalues(result: Denoised, *, ax: Axes | None = None) -> Axes:
    """Draw the eigenvalues over their median, with those that were kept marked.

    Parameters
    ----------
    result : from `denoise`.
    ax : by default pyplot's current axes.
    """
    ax, values = axes(ax), informative(result.eigenvalues)
    numbers, values = np.arange(1, len(values) + 1), values / np.median(values)
    ax.plot(
        numbers[: result.rank],
        values[: result.rank],
        "o",
        color=POOL_COLORS[1],
        markersize=4,
        label=f"{result.rank} kept",
    )
    ax.plot(numbers[result.rank :], values[result.rank :], ".", color=POOL_COLORS[3], label="dropped")
    _logarithmic(ax)
    ax.set(xlabel="Component (number)", ylabel="Eigenvalue (times the median)")
    ax.legend(frameon=False, loc="upper right")
    return ax


def motion(result: Motion | Sequence[Motion], *, turns: bool = False, ax: Axes | None = None) -> Axes:
    """Draw the motion of each frame.

    Parameters
    ----------
    result : from `correct_motion`, or several, which are drawn in a row.
    turns : whether to draw the turns in degrees, and not the shifts in mm.
    ax : by default pyplot's current axes.
    """
    ax, parts = axes(ax), [result] if isinstance(result, Motion) else result
    traces = np.concatenate([part.turns_deg if turns else part.shifts for part in parts])
    for name, trace, color in zip("xyz", traces.T, POOL_COLORS, strict=False):
        ax.plot(trace, color=color, label=f"about {name}" if turns else name)
    for end in np.cumsum([len(part.shifts) for part in parts])[:-1]:
        ax.axvline(end - 0.5, color="#999999", linewidth=0.8)
    for frame in np.flatnonzero(np.concatenate([part.corrupt for part in parts])):
        ax.axvspan(frame - 0.5, frame + 0.5, color="red", alpha=0.25, linewidth=0)
    reach = max(0.5, 1.4 * float(abs(traces).max()))
    ax.set(
        xlabel="Frame (number)", ylabel="Turn (degrees)" if turns else f"Shift ({parts[0].unit})", ylim=(-reach, reach)
    )
    ax.legend(frameon=False, ncols=3, loc="upper left", fontsize="small")
    return ax


def sampling(sampled: np.ndarray, *, ax: Axes | None = None) -> Axes:
    """Draw a sampling pattern, with sampled lines dark.

    Parameters
    ----------
    sampled : (ky, kz, frame). A 3-D pattern is shown as the share along kz.
    ax : by default pyplot's current axes.
    """
    ax, (steps, _, frames) = axes(ax), sampled.shape
    extent = (-0.5, frames - 0.5, -(steps // 2) - 0.5, steps - steps // 2 - 0.5)
    ax.imshow(
        sampled.mean(1), "gray_r", vmin=0, vmax=1, origin="lower", aspect="auto", interpolation="nearest", extent=extent
    )
    ax.set(xlabel="Frame (number)", ylabel="ky (steps from the center)")
    return ax


def convergence(result: Reconstruction, *, ax: Axes | None = None) -> Axes:
    """Draw the history of an iterative reconstruction.

    Parameters
    ----------
    result : from `reconstruct`.
    ax : by default pyplot's current axes.
    """
    ax = axes(ax)
    ax.plot(np.arange(1, len(result.history) + 1), result.history, color=POOL_COLORS[0])
    _logarithmic(ax)
    ax.set(xlabel="Iteration (number)", ylabel="Misfit (relative)" if result.method == "svt" else "Change (relative)")
    return ax
