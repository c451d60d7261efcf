"""Spectra and their fits, with positive offsets on the left."""

from itertools import cycle
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from cestkit.data.series import OffsetImages, ZSpectra, as_real
from cestkit.fitting.result import LorentzianFit
from cestkit.plot.style import POOL_COLORS, axes, pool_label

Voxel = tuple[int, ...]
_SHOWN_PPM = 10.0


def shown_range(scan: OffsetImages) -> tuple[float, float]:
    """Left and right end of the offset axis. Far proton offsets would squeeze the peaks, and are left off."""
    offsets = scan.offsets_ppm[scan.saturated]
    near = offsets[abs(offsets) <= _SHOWN_PPM + 0.5]
    offsets = near if scan.nucleus == "1H" and len(near) > len(offsets) / 2 else offsets
    margin = 0.03 * float(np.ptp(offsets)) + 0.01
    return float(offsets.max()) + margin, float(offsets.min()) - margin


def spectrum(scan: OffsetImages, where: Voxel | np.ndarray, *, ax: Axes | None = None, **line: Any) -> Axes:
    """The spectrum of one voxel, with any pending B0 shift applied, or the mean of a mask's voxels.

    Other keywords go to `Axes.plot`.
    """
    ax, offsets = axes(ax), scan.offsets_ppm
    if isinstance(where, np.ndarray) and where.ndim > 1:
        rows = scan.data[where.reshape(scan.grid) > 0]
        values = rows[np.isfinite(rows).all(1)].mean(0)
    else:
        values, b0_ppm = scan.data[tuple(where)], getattr(scan, "b0_ppm", None)
        offsets = offsets - (0 if b0_ppm is None else np.nan_to_num(b0_ppm[tuple(where)]))
    frames = np.flatnonzero(scan.saturated)
    frames = frames[np.argsort(offsets[frames], kind="stable")]
    line.setdefault("marker", ".")
    ax.plot(offsets[frames], as_real(values)[frames], **line)
    ax.set(
        xlim=shown_range(scan),
        xlabel="Offset (ppm)",
        ylabel="Z (fraction of M0)" if isinstance(scan, ZSpectra) else "Signal (a.u.)",
    )
    return ax


def fit(result: LorentzianFit, z: ZSpectra, voxel: Voxel, *, ax: Axes | None = None, legend: bool = True) -> Axes:
    """One voxel's data, fitted curve, and single pools rising from 0."""
    ax = spectrum(z, voxel, ax=ax, linestyle="", color="#222222", markersize=4, label="data", zorder=3)
    curves, x = result.at(int(np.ravel_multi_index(voxel, z.grid))), np.linspace(*shown_range(z), 400)
    ax.plot(x, curves.curve(x), color="#222222", linewidth=1, label="fit")
    for name, color in zip(result.model.pools, cycle(POOL_COLORS)):
        ax.plot(x, curves.pool(name, x), color=color, linewidth=1, label=pool_label(name))
    if legend:
        ax.legend(fontsize="small", frameon=False, loc="center left", labelspacing=0.2)
    return ax
