"""The viewer's data sets: a level, or the run as a whole, with its maps, parameters and curves."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np

from cestkit.data.chart import Chart
from cestkit.data.curves import Curve, SampledCurve
from cestkit.data.maps import Map
from cestkit.data.profile import Profile
from cestkit.data.quantities import B0, TISSUE
from cestkit.data.series import ZSpectra
from cestkit.fitting.voxels import FAILED, UNSETTLED, bound_flag
from cestkit.pipeline.level import Level
from cestkit.pipeline.outcome import Outcome
from cestkit.pipeline.results import Results
from cestkit.planning.choice import LEAST_SPECIFICITY
from cestkit.plot.spectra import runs_leftward, shown_range
from cestkit.plot.style import color_limits, curve_colors
from cestkit.report.data_sets import DataSet, data_sets, field_maps, title_of
from cestkit.report.formula import formula_of
from cestkit.report.packing import Block, Errors, Flags, Rows, Values

Place = tuple[int, int]
"""Where the page finds a map: the index of a block, and a column in it."""


@dataclass(frozen=True)
class Detail:
    """How finely the page holds the data.

    Attributes
    ----------
    z_step, noise_share : as in `Rows`.
    levels : as in `Values`.
    digits, parameter_digits : the significant digits of the errors of maps and of parameters; 0 leaves them out.
    profiles : whether it has the analyses' profiles.
    undenoised : what the view without denoising has besides spectra and maps with their errors: "all",
        "fits" without their parameters' errors, or nothing more than those "maps".
    """

    z_step: float
    noise_share: float
    levels: int
    digits: int = 2
    parameter_digits: int = 2
    profiles: bool = True
    undenoised: Literal["all", "fits", "maps"] = "all"


@dataclass
class Store:
    """Collects the page's blocks. `sample` are some voxels to choose their steps by.

    Attributes
    ----------
    essential : the indices of the blocks that each slice keeps, even if the page must be thinned.
    undenoised : those of the view without denoising.
    """

    sample: np.ndarray
    detail: Detail
    blocks: list[Block] = field(default_factory=list)
    essential: set[int] = field(default_factory=set)
    undenoised: set[int] = field(default_factory=set)

    def add(self, block: Block) -> int:
        self.blocks.append(block)
        return len(self.blocks) - 1

    def rows(self, values: np.ndarray, scale: float = 1.0) -> int:
        """A block of (x, y, z, point) values, whose size is `scale` times that of Z."""
        return self.add(Rows(values, self.sample, scale * self.detail.z_step, self.detail.noise_share))

    def values(self, maps: Sequence[np.ndarray]) -> list[Place]:
        return self._places(Values(maps, self.sample, self.detail.levels), len(maps))

    def errors(self, maps: Sequence[np.ndarray], digits: int) -> list[Place]:
        return self._places(Errors(maps, digits), len(maps))

    def flags(self, status: np.ndarray, bits: Sequence[int]) -> list[Place]:
        return self._places(Flags(status, bits), len(bits))

    def _places(self, block: Block, columns: int) -> list[Place]:
        if not columns:
            return []
        index = self.add(block)
        return [(index, column) for column in range(columns)]


def content_of(store: Store, results: Results, undenoised: Results | None, its_sample: np.ndarray) -> dict[str, Any]:
    """The fields and every data set, whose blocks go into `store`. `its_sample` is on the grid of `undenoised`."""
    fields = field_maps(results)
    if results.tissue is not None:
        fields.append(Map(TISSUE, results.tissue))
    common = _map_entries(store, fields, "Fields")
    plain = {one.name: one for one in data_sets(undenoised)} if undenoised else {}
    sets = []
    for one in data_sets(results):
        entry: dict[str, Any] = {"name": one.name, "label": one.label, "spectra": None, "own": []}
        if one.level is not None:
            entry["spectra"] = _spectra(store, one.level)
            if one.level.measured.b0_ppm is not None:
                entry["own"] = _map_entries(store, [Map(B0, one.level.measured.b0_ppm)], "Fields")
        entry["results"] = _found(store, one, "all")
        first_undenoised = len(store.blocks)
        entry["undenoised"] = _found(replace(store, sample=its_sample), plain.get(one.name), store.detail.undenoised)
        store.undenoised.update(range(first_undenoised, len(store.blocks)))
        sets.append(entry)
    return {"common": common, "sets": sets, "denoised": undenoised is not None}


def _found(store: Store, data_set: DataSet | None, extent: str) -> dict[str, Any]:
    """`extent` is as `Detail.undenoised`."""
    if data_set is None:
        return {"maps": [], "analyses": []}
    digits = store.detail.parameter_digits if extent == "all" else 0
    maps = _map_entries(store, data_set.maps, "Contrasts")
    outcomes = () if extent == "maps" else data_set.outcomes
    return {"maps": maps, "analyses": [_analysis_entry(store, outcome, digits, maps) for outcome in outcomes]}


def _spectra(store: Store, level: Level) -> dict[str, Any]:
    return {
        "offsets": level.z.offsets_ppm.tolist(),
        "measuredOffsets": level.measured.offsets_ppm.tolist(),
        "range": shown_range(level.z),
        "name": "denoised" if level.measured.denoised else "measured",  # as by a reconstruction, before the run
        "measured": store.rows(level.measured.data),
        "final": store.rows(level.z.data),
        "earlier": None if level.before is None else _earlier(store, level.before),
    }


def _earlier(store: Store, before: ZSpectra) -> dict[str, Any]:
    """The scan from before an injection, with its own B0."""
    return {
        "name": "denoised" if before.denoised else "measured",
        "measuredOffsets": before.offsets_ppm.tolist(),
        "measured": store.rows(before.data),
        "b0": None if before.b0_ppm is None else store.values([before.b0_ppm])[0],
    }


def look_of(one: Map, sample: np.ndarray) -> dict[str, Any]:
    """How the page names and colors a map."""
    quantity = one.quantity
    limits = color_limits(Map(quantity, one.values.take(sample)))
    look = {"unit": quantity.unit, "colors": quantity.colors, "limits": limits, "wholeNumbers": quantity.whole_numbers}
    return {"name": one.name, "label": one.label} | look


def _map_entries(store: Store, maps: Iterable[Map], group: str) -> list[dict[str, Any]]:
    """Maps in the order in which users look for them."""
    ordered = sorted(maps, key=lambda one: one.order)
    entries = _entries(store, ordered, group, store.detail.digits)
    store.essential |= {entry["values"][0] for entry in entries}
    for one, entry in zip(ordered, entries, strict=True):
        if one.specificity and one.specificity.value < LEAST_SPECIFICITY:
            entry["caution"] = f"specificity {one.specificity}"
    return entries


def _entries(store: Store, maps: Sequence[Map], group: str, error_digits: int) -> list[dict[str, Any]]:
    entries = [
        look_of(one, store.sample) | {"group": group, "values": place}
        for one, place in zip(maps, store.values([one.values for one in maps]), strict=True)
    ]
    errors = {index: one.error for index, one in enumerate(maps) if one.error is not None and error_digits}
    for index, place in zip(errors, store.errors(list(errors.values()), error_digits), strict=True):
        limits = color_limits(Map(maps[index].quantity.of_error, errors[index].take(store.sample)))
        entries[index] |= {"error": place, "errorLimits": limits}
    return entries


def _analysis_entry(store: Store, outcome: Outcome, error_digits: int, maps: list[dict[str, Any]]) -> dict[str, Any]:
    """What an analysis has besides its maps: parameters, the state of its fit, curves, charts and profiles.

    Each of the entries of `maps` that rests on one of its amplitudes learns where that is on a bound.
    """
    findings, title = outcome.findings, title_of(outcome)
    parameters = _entries(store, findings.parameters, title, error_digits)
    places = {id(one.values): entry["values"] for one, entry in zip(findings.parameters, parameters, strict=True)}
    status = _status(store, outcome, parameters)
    bounds = {entry["name"]: entry.get("bound") for entry in parameters}
    amplitudes = {one.name: f"{one.pool}_amplitude" for one in outcome.maps if one.on_bound is not None}
    for entry in maps:
        if entry["name"] in amplitudes:
            entry["bound"] = bounds.get(amplitudes[entry["name"]])
    for one, entry in zip(findings.parameters, parameters, strict=True):
        entry["name"] = outcome.column(entry["name"])
        if one.pool in outcome.unmapped_pools:
            entry["caution"] = "pool not mapped"
    if outcome.residual is not None:
        parameters += _entries(store, [outcome.residual], title, 0)
    return {
        "name": outcome.analysis.name,
        "title": title,
        "maps": [one.name for one in findings.maps],
        "parameters": parameters,
        "status": status,
        "curves": _curves(store, outcome, places),
        "charts": [_chart(store, chart) for chart in findings.charts],
        "profiles": [_profile(store, one) for one in findings.profiles if store.detail.profiles],
    }


def _status(store: Store, outcome: Outcome, parameters: list[dict[str, Any]]) -> dict[str, Place] | None:
    """Where the fit failed or did not settle. Each of `parameters` that was fitted learns where it is on a bound."""
    fit = outcome.findings.fit
    if fit is None:
        return None
    fitted = [entry for entry in parameters if entry["name"] in fit.names]
    on_bounds = [bound_flag(fit.names.index(entry["name"])) for entry in fitted]
    failed_at, unsettled_at, *bounds = store.flags(fit.status, [FAILED, UNSETTLED, *on_bounds])
    for entry, place in zip(fitted, bounds, strict=True):
        entry["bound"] = place
    return {"failed": failed_at, "unsettled": unsettled_at}


def _curves(store: Store, outcome: Outcome, places: Mapping[int, Place]) -> list[dict[str, Any]]:
    """`places` are those of the arrays that the page has already, by their `id`."""
    curves = outcome.findings.curves
    needed = [values for curve in curves if isinstance(curve, Curve) for values in curve.parameters.values()]
    lacking = {id(values): values for values in needed if id(values) not in places}
    places = {**places, **dict(zip(lacking, store.values(list(lacking.values())), strict=True))}
    entries = []
    for curve, color in zip(curves, curve_colors(curve.pool for curve in curves), strict=True):
        entry: dict[str, Any] = {"label": curve.label, "color": color, "pool": curve.pool}
        entry["unmapped"] = curve.pool in outcome.unmapped_pools
        if isinstance(curve, SampledCurve):
            entry |= {"offsets": curve.offsets_ppm.tolist(), "rows": store.rows(curve.values)}
        else:
            entry["formula"] = formula_of(curve, {name: places[id(maps)] for name, maps in curve.parameters.items()})
        entries.append(entry)
    return entries


def _chart(store: Store, chart: Chart) -> dict[str, Any]:
    scale = _size_of(chart.measured, store.sample)
    return {
        "xLabel": chart.x_label,
        "yLabel": chart.y_label,
        "x": chart.x.tolist(),
        "lines": [[label, np.asarray(points).tolist()] for label, points in chart.lines.items()],
        "falling": chart.falling,
        "measured": store.rows(chart.measured, scale),
        "fitted": store.rows(chart.fitted, scale),
    }


def _profile(store: Store, profile: Profile) -> dict[str, Any]:
    return {
        "label": profile.label,
        "xLabel": profile.axis.label,
        "yLabel": f"{profile.label} ({profile.unit})",
        "x": profile.axis.values.tolist(),
        "falling": runs_leftward(profile),
        "rows": store.rows(profile.values, _size_of(profile.values, store.sample)),
    }


def _size_of(values: np.ndarray, sample: np.ndarray) -> float:
    """How large the large ones among (x, y, z, point) values are, as 1 is for Z."""
    sizes = abs(values[np.unravel_index(sample, values.shape[:3])])
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    return float(np.percentile(sizes, 95)) if sizes.size else 1.0
