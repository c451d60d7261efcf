"""Spectra and their fits, with positive offsets on the left."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from cestkit.corrections.b0 import correct_b0
from cestkit.data.casorati import checked_mask
from cestkit.data.curves import Curve, SampledCurve, Voxel
from cestkit.data.geometry import Volume
from cestkit.data.profile import Profile
from cestkit.data.series import OffsetImages, ZSpectra, as_real
from cestkit.numerics.parallel import chunks
from cestkit.numerics.regrid import regrid
from cestkit.plot.lines import Line, Plot, Stroke, draw
from cestkit.plot.style import CURVE_COLOR, curve_colors

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN_PPM = 10.5
_CURVE_POINTS, _VOXELS_AT_ONCE = 400, 2000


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


def spectrum(scan: OffsetImages, where: Voxel | ArrayLike, *, ax: Axes | None = None, **line: Any) -> Axes:
    """Draw the spectrum of one voxel, with any pending B0 shift applied, or the mean of a mask's voxels.

    Parameters
    ----------
    scan : raw signal or Z-spectra. Several levels of saturation give a line each.
    where : a voxel's indices (x, y, z), or an (x, y, z) mask.
    ax : by default pyplot's current axes.
    line : keywords for `Axes.plot`.

    Examples
    --------
    >>> ax = ck.plot.spectrum(z, (26, 32, 0))
    """
    return draw(spectrum_plot(scan, where), ax, **line)


def spectrum_plot(scan: OffsetImages, where: Any, label: str = "", **look: Any) -> Plot:
    """`look` has fields of each level's `Line`, and one `label` stands for them all."""
    offsets = scan.offsets_ppm
    if np.ndim(where) > 1:
        rows = scan.data[_region(where, scan)]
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


def _region(mask: Any, scan: OffsetImages) -> np.ndarray:
    return checked_mask(regrid(mask, scan, labels=True) if isinstance(mask, Volume) else mask, scan.grid)


def over_offsets(scan: OffsetImages, lines: Sequence[Line]) -> Plot:
    """These lines, on the axes that suit the scan's spectra."""
    label = "Z (fraction of M0)" if isinstance(scan, ZSpectra) else "Signal (a.u.)"
    return Plot("Offset (ppm)", label, lines, x_limits=shown_range(scan))


def fit(
    result: HasCurves,
    z: ZSpectra,
    voxel: Voxel | ArrayLike,
    *,
    ax: Axes | None = None,
    legend: bool = True,
    withheld: Collection[str] = (),
) -> Axes:
    """Draw the data, the fitted curve, and single pools rising from 0, of one voxel or as the means of a region.

    Parameters
    ----------
    result : from `fit_lorentzian` or `analyze_agents`, or the findings of any analysis with curves.
    z : the spectra that were fitted.
    voxel : its indices (x, y, z), or an (x, y, z) mask of the region.
    ax : by default pyplot's current axes.
    legend : whether to name the curves.
    withheld : the pools that have no map, whose curves are dotted.

    Examples
    --------
    >>> ax = ck.plot.fit(results.fits["lorentzian"], results.z, head.tissue == 2)
    """
    return draw(replace(fit_plot(result, z, voxel, withheld), legend=legend), ax)


def fit_plot(result: HasCurves, z: ZSpectra, voxel: Any, withheld: Collection[str] = ()) -> Plot:
    if is_region := np.ndim(voxel) > 1:
        voxel = _region(voxel, z)
        z = z if z.b0_ppm is None else correct_b0(z, mask=voxel)
    lines = list(spectrum_plot(z, voxel, "data", color=CURVE_COLOR, stroke="none").lines)
    offsets, curves = np.linspace(*shown_range(z), _CURVE_POINTS), result.curves
    for curve, color in zip(curves, curve_colors(curve.pool for curve in curves), strict=True):
        label = curve.label
        stroke: Stroke = "solid"
        if not curve.pool and curve is not next(one for one in curves if not one.pool):
            stroke = "dashed"  # such as a background, which has the color of the fit
        if curve.pool in withheld:
            label, stroke = f"{curve.label} (not mapped)", "dotted"
        points = _mean_curve(curve, voxel, offsets) if is_region else curve.at(tuple(voxel), offsets)
        lines.append(Line(*points, color, label, stroke=stroke))
    return over_offsets(z, lines)


def _mean_curve(curve: Curve | SampledCurve, region: np.ndarray, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Over the voxels that have a fit, a part of them at a time to save memory."""
    voxels, total, count = np.argwhere(region), 0, 0
    for part in chunks(len(voxels), _VOXELS_AT_ONCE):
        own_offsets, values = curve.at(tuple(voxels[part].T[..., None]), offsets)
        rows = values.reshape(-1, len(own_offsets))
        total, count = total + np.nansum(rows, axis=0), count + np.isfinite(rows).sum(0)
    return own_offsets, total / np.where(count, count, np.nan)
