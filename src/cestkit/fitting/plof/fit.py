"""Polynomial and Lorentzian line-shape fitting, PLOF (Chen et al., doi 10.1002/nbm.4168)."""

from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from cestkit.data.acquisition import PROTON_MHZ_PER_T
from cestkit.data.casorati import from_casorati
from cestkit.data.coverage import water_dip_problem
from cestkit.data.errors import UnsupportedError
from cestkit.data.geometry import map_on, voxel_size
from cestkit.data.progress import Progress, silent
from cestkit.data.series import ZSpectra, require_spectra
from cestkit.fitting.lorentzian.kernel import line_derivatives  # as it is shared with kernels there
from cestkit.fitting.plof.model import SHIFT, PlofModel, load_plof_model
from cestkit.fitting.plof.result import LEAST_RATE, PlofFit, background_rate
from cestkit.fitting.voxels import Solved, Voxels, placed_indices, shifts_of
from cestkit.numerics.interpolate import sample_rows
from cestkit.numerics.jit import kernel, shared_with_kernels
from cestkit.numerics.least_squares import Problem, Solution
from cestkit.numerics.levenberg import MODEL
from cestkit.numerics.regrid import takes_volumes
from cestkit.physics.r1rho import alignment, saturated_z

_LEAST_B1_PPM = 1e-3
"""Stands for an unknown B1. Away from water, the background then takes up the tilt."""
_MOST_SHIFT_PPM, _SHIFT_STARTS_PPM = 0.6, (-0.3, 0.0, 0.3)
_POOLED_VOXELS, _SMOOTH_VOXELS = 1.5, 2.5
"""The Gaussians over which spectra are pooled to find B0 from the peaks, and over which that B0 is then smoothed."""
_ROWS_FOR_MEAN = 5000
_WORST_RESIDUAL = 0.1
_MOST_OVER_TYPICAL, _HARMLESS_RESIDUAL = 5, 0.006
"""A voxel with so many times the typical residual holds a vessel or fat, unless that residual is harmless in Z."""
shared_with_kernels(background_rate, alignment, saturated_z)


@takes_volumes
def fit_plof(
    z: ZSpectra,
    *,
    model: str | Path | PlofModel = "brain",
    t1_s: ArrayLike | None = None,
    b1_rel: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    separate: bool = False,
    progress: Progress = silent,
) -> PlofFit:
    """Fit Z = Zss + (1 - Zss) exp(-R t) with Zss = cos²θ R1 / R, where R is a smooth background plus Lorentzians.

    The spectra need to cover only the model's window, on one side of water. Where t and T1 are unknown, the model's
    stand in. B1 and T1 decide the rates, but hardly a pool's effect on Z; t changes that of pools near water.

    Parameters
    ----------
    z : the spectra. If they have neither a pending B0 shift nor the water dip, B0 is found from the peaks.
    model : "brain", "muscle", a TOML file or a model.
    t1_s, b1_rel : (x, y, z) T1 in seconds, and B1 over its nominal value.
    mask : (x, y, z); by default every voxel.
    separate : whether the spectra are no image, so that they share neither line shapes nor a smooth B0.
    progress : called with the share that is done.

    Returns
    -------
    `effect(pool)` and `effect_error(pool)` (x, y, z) as fractions of M0; `maps` and `errors` by parameter.

    Examples
    --------
    >>> amide = ck.fit_plof(z, t1_s=ck.load_t1_map("t1.nii"), mask=mask).effect("amide")
    """
    require_spectra(z, "PLOF")
    model = load_plof_model(model).for_offsets(z.offsets_ppm)
    rows = PlofRows.of(z, model, t1_s, b1_rel, mask, separate)
    if model.shared_shapes and not separate:
        model = rows.shaped(model)
    problem = rows.problem(model)
    data = rows.data[:, rows.used(model)]
    solution = reduce(Solution.or_better, (problem.solve(data, start, progress) for start in _starts(model)))
    # The residual of a fit counts every point, but only those in the window were fitted.
    in_window = np.maximum(np.mean(np.asarray(problem.weights), 1), 1e-6)
    solution = replace(solution, cost=solution.cost / in_window)
    residual = np.sqrt(solution.cost / data.shape[1])
    rejected = ~np.isfinite(rows.shifts)
    if not separate:
        rejected |= residual > max(_MOST_OVER_TYPICAL * np.median(np.nan_to_num(residual)), _HARMLESS_RESIDUAL)
    return PlofFit(
        rows.voxels,
        [Solved(list(model.parameters), problem, solution)],
        noise=z.noise,
        rejected=rejected,
        worst_residual=_WORST_RESIDUAL,
        model=model,
        saturation_s=rows.saturation_s,
        known={name: rows.voxels.image(column) for name, column in zip(("r1", "b1_ppm"), rows.known.T, strict=True)},
        b0_ppm=rows.voxels.image(rows.shifts) if rows.b0_from_peaks else None,
    )


@dataclass(frozen=True, eq=False, repr=False)
class PlofRows:
    """Spectra (row, point) with their B0 `shifts` (row,), and their R1 and B1 in ppm as `known` (row, 2)."""

    voxels: Voxels
    offsets_ppm: np.ndarray
    data: np.ndarray
    shifts: np.ndarray
    known: np.ndarray
    saturation_s: float
    b0_from_peaks: bool = False

    @classmethod
    def of(
        cls,
        z: ZSpectra,
        model: PlofModel,
        t1_s: ArrayLike | None,
        b1_rel: ArrayLike | None,
        mask: ArrayLike | None,
        separate: bool,
    ) -> Self:
        """The parameters are those of `fit_plof`."""
        if problem := model.problem_with(z.offsets_ppm):
            raise UnsupportedError(problem)
        voxels = Voxels.of(z, mask)
        b1_ppm = PROTON_MHZ_PER_T * np.mean(z.b1_ut or 0) / (z.larmor_mhz or np.inf) * _filled(b1_rel, 1, voxels)
        known = np.column_stack([1 / _filled(t1_s, model.t1_s, voxels), np.maximum(b1_ppm, _LEAST_B1_PPM)])
        shifts = shifts_of(z, voxels.usable)
        duration = float(np.mean(z.saturation_s or model.saturation_s))
        rows = cls(voxels, z.true_offsets_ppm, voxels.rows(z.data), shifts, known.astype(np.float32), duration)
        if z.b0_ppm is None and water_dip_problem(z.offsets_ppm):
            shifts = rows._shifts_of_peaks(model, None if separate else voxel_size(z.affine))
            return replace(rows, shifts=shifts, b0_from_peaks=True)
        return rows

    def used(self, model: PlofModel) -> np.ndarray:
        """(point,): those that lie in the window for some row."""
        return np.logical_or.reduce(self._in_window(model))

    def problem(self, model: PlofModel, most_shift_ppm: float = 0.0) -> Problem:
        """For the `used` points."""
        _, lower, upper = np.array(list(model.parameters.values())).T
        shift = list(model.parameters).index(SHIFT)
        lower[shift], upper[shift] = -most_shift_ppm, most_shift_ppm
        used, shifts = self.used(model), np.nan_to_num(self.shifts)
        weights = self._in_window(model)[:, used]
        return Problem(plof, self.offsets_ppm[used], lower, upper, [self.saturation_s], shifts, weights, self.known)

    def shaped(self, model: PlofModel) -> PlofModel:
        """The model with the widths and centers that fit the typical spectrum, whose other values become the starts.

        In one voxel, a line's width trades against its neighbors' heights, which makes the maps patchy.
        """
        some = self._some(_ROWS_FOR_MEAN)
        offsets, shifts = np.unique(self.offsets_ppm), self.shifts[some]
        low, high = np.percentile(shifts, [5, 95])
        offsets = offsets[(offsets + low >= offsets[0]) & (offsets + high <= offsets[-1])]
        aligned = sample_rows(self.offsets_ppm, self.data[some], offsets, shifts)
        distance = abs(aligned - np.median(aligned, 0)).mean(1)
        typical = aligned[distance <= np.quantile(distance, 0.8)].mean(0, keepdims=True)  # without fluid and fat
        known = np.median(self.known[some], 0, keepdims=True)
        mean = replace(self, offsets_ppm=offsets, data=typical, shifts=np.zeros(1), known=known)
        problem, data = mean.problem(model), typical[:, mean.used(model)]
        best = reduce(Solution.or_better, (problem.solve(data, start) for start in _starts(model)))
        found = dict(zip(model.parameters, best.parameters[0].astype(float).round(4).tolist(), strict=True))
        return model.starting_at(found).with_fixed_shapes()

    def _some(self, most: int) -> np.ndarray:
        """The indices of some rows that have a B0."""
        placed = placed_indices(np.isfinite(self.shifts))
        return placed[:: 1 + len(placed) // most]

    def _in_window(self, model: PlofModel) -> np.ndarray:
        return model.covers(self.offsets_ppm.astype(np.float32) - np.nan_to_num(self.shifts)[:, None])

    def _shifts_of_peaks(self, model: PlofModel, voxel_mm: np.ndarray | None) -> np.ndarray:
        """(row,) the shift that puts the peaks where the model starts them. With `voxel_mm`, it is smooth in space."""
        rigid = model.with_fixed_shapes()
        problem, data = self.problem(rigid, _MOST_SHIFT_PPM), self.data[:, self.used(rigid)]
        if voxel_mm is not None:  # vessels pulse, and must not outweigh their neighbors
            calm = _inverse_square(np.sqrt(np.square(np.diff(data, 2)).mean(1)))
            data = self._smoothed(data, calm, _POOLED_VOXELS * voxel_mm[0] / voxel_mm)
        (start,) = _starts(rigid)
        best = reduce(Solution.or_better, (problem.solve(data, np.r_[shift, start[1:]]) for shift in _SHIFT_STARTS_PPM))
        shifts = best.parameters[:, :1]
        if voxel_mm is not None:
            trust = _inverse_square(best.cost)
            shifts = self._smoothed(shifts, trust, _SMOOTH_VOXELS * voxel_mm[0] / voxel_mm)
        return shifts[:, 0]

    def _smoothed(self, rows: np.ndarray, weights: np.ndarray, sigma: np.ndarray) -> np.ndarray:
        """The weighted local mean of `rows` (row, n), for a Gaussian with this `sigma` (3,) in voxels."""
        stacked = np.column_stack([rows * weights[:, None], weights]).astype(np.float32)
        sums = self.voxels.rows(ndimage.gaussian_filter(from_casorati(stacked, self.voxels.usable, 0), (*sigma, 0)))
        return sums[:, :-1] / sums[:, -1:]


def _inverse_square(badness: np.ndarray) -> np.ndarray:
    """Weights that are 1 up to the median of `badness`, and fall from there."""
    typical = max(float(np.nanmedian(badness)), 1e-12)
    return np.fmax(np.square(typical / np.maximum(badness, typical)), 1e-6)


def _starts(model: PlofModel) -> np.ndarray:
    """(start, parameter): the model's own, and each free width in turn at either bound, against local minima."""
    ranges = model.parameters
    own = np.array([start for start, _, _ in ranges.values()])
    starts = [own]
    for pool in model.pools:
        _, lower, upper = ranges[f"{pool}_width"]
        if lower < upper:
            starts += [np.where(np.array(list(ranges)) == f"{pool}_width", bound, own) for bound in (lower, upper)]
    return np.array(starts)


def _filled(field_map: ArrayLike | None, default: float, voxels: Voxels) -> np.ndarray:
    """(row,) of a map of T1 or B1, with its median where it has no positive value."""
    if field_map is None:
        return np.full(np.count_nonzero(voxels.usable), default)
    rows = voxels.rows(map_on(voxels.usable.shape, field_map, "T1 or B1 map"))
    is_known = np.isfinite(rows) & (rows > 0)
    return np.where(is_known, rows, np.median(rows[is_known]) if is_known.any() else default)


@kernel(MODEL)
def plof(parameters: np.ndarray, x: np.ndarray, constants: np.ndarray, known: np.ndarray, out: np.ndarray) -> None:
    """Z = Zss + (1 - Zss) exp(-R t) with Zss = cos²θ R1 / R, where R is a background plus a Lorentzian for each pool.

    The parameters are a shift of all offsets; the background's level, slope, water term and water width; and the
    amplitude, width and center of each pool. The constant is t. Known are R1, and B1 in ppm.
    """
    value, pools, duration = len(parameters), (len(parameters) - 5) // 3, constants[0]
    shift, level, slope, water, water_width = parameters[0], parameters[1], parameters[2], parameters[3], parameters[4]
    r1, b1 = known[0], known[1]
    for i in range(len(x)):
        offset = x[i] - shift
        rate, wing = background_rate(offset, level, slope, water, water_width)
        rate_by_offset = slope - 2 * water * wing * wing * offset
        for pool in range(pools):
            amplitude, width, center = 3 * pool + 5, 3 * pool + 6, 3 * pool + 7
            peak = parameters[amplitude]
            shape, by_width, by_center = line_derivatives(offset, peak, parameters[width], parameters[center], 0.0)
            out[amplitude, i], out[width, i], out[center, i] = shape, by_width, by_center
            rate += peak * shape
            rate_by_offset -= by_center
        rate, along = np.maximum(rate, LEAST_RATE), alignment(offset, b1)
        out[value, i], steady, left = saturated_z(along, r1, rate, duration, 1)
        by_rate = -(1 - left) * steady / rate - (1 - steady) * left * duration
        by_tilt = (1 - left) * r1 / rate * 2 * offset * (1 - along) / (offset * offset + b1 * b1)
        out[0, i] = -by_rate * rate_by_offset - by_tilt
        out[1, i], out[2, i], out[3, i] = by_rate, by_rate * offset, by_rate * wing
        out[4, i] = -by_rate * water * wing * wing * water_width * 0.5
        for index in range(5, value):
            out[index, i] = out[index, i] * by_rate
