"""Spectra and their fits, with positive offsets on the left."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from cestkit.data.curves import Curve, SampledCurve, Voxel
from cestkit.data.profile import Profile
from cestkit.data.series import OffsetImages, ZSpectra, as_real
from cestkit.plot.lines import Line, Plot, Stroke, draw
from cestkit.plot.style import CURVE_COLOR, curve_colors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_PPM = 10.5
_CURVE_POINTS = 400


class HasCurves(Protocol):
    """A fit, or the findings of an analysis."""

    @property
    def curves(self) -> Sequence[Curve | SampledCurve]: ...


def shown_range(scan: OffsetImages) -> tuple[float, float]:
    """Left and right end of the offset axis. Far proton offsets would squeeze the peaks, and are left off."""
    offsets = scan.offsets_ppm[scan.saturated]
    near = offsets[abs(offsets) <= _SHOWN_PPM]
    if scan.nucleus == "1H" and len(near) > len(offsets) / 2:
        offsets = near
    margin = 0.03 * float(np.ptp(offsets)) + 0.01
    return float(offsets.max()) + margin, float(offsets.min()) - margin


def runs_leftward(profile: Profile) -> bool:
    """Whether its axis is one of offsets."""
    return profile.axis.name == "offset_ppm"


def spectrum(scan: OffsetImages, where: Voxel | np.ndarray, *, ax: Axes | None = None, **line: Any) -> Axes:
    """Draw the spectrum of one voxel, with any pending B0 shift applied, or the mean of a mask's voxels.

    Parameters
    ----------
    scan : raw signal or Z-spectra. Several levels of saturation give a line each.
    where : a voxel's indices (x, y, z), or an (x, y, z) mask.
    ax : by default pyplot's current axes.
    line : keywords for `Axes.plot`.
    """
    return draw(spectrum_plot(scan, where), ax, **line)


def spectrum_plot(scan: OffsetImages, where: Voxel | np.ndarray, label: str = "", **look: Any) -> Plot:
    """`look` has fields of each level's `Line`, and one `label` stands for them all."""
    offsets = scan.offsets_ppm
    if isinstance(where, np.ndarray) and where.ndim > 1:
        rows = scan.data[where.reshape(scan.grid) > 0]
        values = rows[np.isfinite(rows).all(1)].mean(0)
    else:
        values = scan.data[tuple(where)]
        if isinstance(scan, ZSpectra) and scan.b0_ppm is not None:
            offsets = scan.true_offsets_ppm - np.nan_to_num(scan.b0_ppm[tuple(where)])
    lines, look = [], {"dots": True} | look
    for frames in scan.frame_table.levels().values():
        ascending = frames[np.argsort(offsets[frames], kind="stable")]
        lines.append(Line(offsets[ascending], as_real(values)[ascending], label=label, **look))
        label = ""
    return over_offsets(scan, lines)


def over_offsets(scan: OffsetImages, lines: Sequence[Line]) -> Plot:
    """These lines, on the axes that suit the scan's spectra."""
    label = "Z (fraction of M0)" if isinstance(scan, ZSpectra) else "Signal (a.u.)"
    return Plot("Offset (ppm)", label, lines, x_limits=shown_range(scan))


def fit(
    result: HasCurves,
    z: ZSpectra,
    voxel: Voxel,
    *,
    ax: Axes | None = None,
    legend: bool = True,
    withheld: Collection[str] = (),
) -> Axes:
    """Draw one voxel's data, fitted curve, and single pools rising from 0.

    Parameters
    ----------
    result : from `fit_lorentzian` or `analyze_agents`, or the findings of any analysis with curves.
    z : the spectra that were fitted.
    voxel : its indices (x, y, z).
    ax : by default pyplot's current axes.
    legend : whether to name the curves.
    withheld : the pools that have no map, whose curves are dotted.
    """
    return draw(replace(fit_plot(result, z, voxel, withheld), legend=legend), ax)


def fit_plot(result: HasCurves, z: ZSpectra, voxel: Voxel, withheld: Collection[str] = ()) -> Plot:
    lines = list(spectrum_plot(z, voxel, "data", color=CURVE_COLOR, stroke="none").lines)
    offsets, curves = np.linspace(*shown_range(z), _CURVE_POINTS), result.curves
    for curve, color in zip(curves, curve_colors(curve.pool for curve in curves), strict=True):
        label = curve.label
        stroke: Stroke = "solid"
        if not curve.pool and curve is not next(one for one in curves if not one.pool):
            stroke = "dashed"  # such as a background, which has the color of the fit
        if curve.pool in withheld:
            label, stroke = f"{curve.label} (not mapped)", "dotted"
        lines.append(Line(*curve.at(tuple(voxel), offsets), color, label, stroke=stroke))
    return over_offsets(z, lines)
