"""A section of the page for each step, with a caption that says what to look for."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from cestkit import plot
from cestkit.data.casorati import bounding_box
from cestkit.denoising.denoise import Denoised
from cestkit.pipeline.regions import region_spectra
from cestkit.pipeline.results import Level, Results, Row
from cestkit.plot.images import fullest_slice
from cestkit.plot.spectra import Voxel, shown_range
from cestkit.plot.style import map_style
from cestkit.report.figures import Panel, embedded
from cestkit.report.viewer import leading_first

_MOST_MAPS, _MOST_REGIONS = 12, 12
_FIELDS = ("b0", "b1", "b1_extrapolation", "t1")


@dataclass(frozen=True)
class Section:
    title: str
    caption: str
    figures: list[str] = field(default_factory=list)
    table: list[Row] = field(default_factory=list)


def sections(results: Results, regions: list[Row]) -> list[Section]:
    steps = (_contrasts, _reconstruction, _motion, _mask, _denoising, _check, _fields, _fit, _agents)
    return [*(section for step in steps for section in step(results)), *_regions(results, regions)]


def _map(
    results: Results, values: np.ndarray, name: str, title: str = "", limits: tuple[float, float] | None = None
) -> Panel:
    def draw(ax: Axes) -> None:
        mask = np.asarray(results.mask)
        box = () if name == "anatomy" else bounding_box(mask, 3)[:2]
        plot.maps(values[box], name, slice_index=fullest_slice(mask), affine=results.affine, limits=limits, ax=ax)
        if title:
            ax.set_title(title.format(ax.get_title()), y=1.0)

    return draw


def _examples(results: Results) -> dict[str, Voxel]:
    """Three voxels of the shown slice: a typical one of each tissue class, or else of three brightnesses."""
    z = fullest_slice(np.asarray(results.mask))
    inside, brightness = np.asarray(results.mask)[:, :, z], np.asarray(results.reference)[:, :, z]

    def pick(voxels: np.ndarray, quantile: float) -> Voxel:
        return (*np.argwhere(voxels)[np.argsort(brightness[voxels])[int(quantile * (voxels.sum() - 1))]].tolist(), z)

    if results.tissue is not None:
        classes = {
            r.name: inside & (results.tissue[:, :, z] == r.label) for r in results.regions if r.source == "tissue"
        }
        if picks := {name: pick(voxels, 0.5) for name, voxels in classes.items() if voxels.any()}:
            return {f"{name} {voxel}": voxel for name, voxel in picks.items()}
    return {f"voxel {voxel}": voxel for voxel in (pick(inside, quantile) for quantile in (0.3, 0.6, 0.9))}


def _titled(title: str, panel: Panel) -> Panel:
    return lambda ax: (panel(ax=ax), ax.set_title(title, y=1.0))


def _contrasts(results: Results) -> Iterator[Section]:
    by_level = {
        level: {n: v for n, v in maps.items() if n.startswith(("mtr_ld", "mtr_asym", "arex", "cest_effect"))}
        for level, maps in results.maps_by_level().items()
    }
    panels = [
        _map(results, maps[name], name, "{}" + f", {level}" * bool(level))
        for level, maps in by_level.items()
        if not level or not by_level[""]
        for name in sorted(maps, key=leading_first)
    ]
    if panels:
        caption = (
            "Contrasts should follow the anatomy. A bright or dark rim points to motion, and a smooth pattern that "
            "resembles the B0 or B1 map to a field error. The viewer has every map and slice."
        )
        yield Section("Contrast maps", caption, [embedded(panels[:_MOST_MAPS], images=True)])


def _reconstruction(results: Results) -> Iterator[Section]:
    for found in results.reconstructions[:1]:
        series = found.series
        order = np.argsort(-series.data.mean((0, 1, 2)))
        limits = (0.0, float(np.percentile(series.data[..., order[0]], 99.5)))
        frames = dict.fromkeys(order[np.array([0, len(order) // 2, -2 % len(order), -1])].tolist())
        images = [
            _map(results, series.data[..., f], "anatomy", f"{series.offsets_ppm[f]:.4g} ppm", limits) for f in frames
        ]
        plots: list[Panel] = [_titled("Sampling pattern", partial(plot.sampling, found.sampled))]
        if found.history:
            plots.append(_titled("Convergence", partial(plot.convergence, found)))
        caption = (
            "The images should be free of ghosts along the phase-encoding axis, and the curve should fall; the default "
            "method restarts once, when it has found the edges. Spots of a few voxels lose part of their contrast."
        )
        yield Section("Reconstruction", caption, [embedded(plots), embedded(images, images=True)])


def _motion(results: Results) -> Iterator[Section]:
    if results.motion:
        panels = [partial(plot.motion, results.motion, turns=turns) for turns in (False, True)]
        caption = (
            "Real motion drifts or jumps, and stays. A bump that comes and goes with the water dip is contrast, not "
            "motion. Red bands are corrupt frames, and gray lines separate the series."
        )
        yield Section("Motion", caption, [embedded(panels)])


def _mask(results: Results) -> Iterator[Section]:
    reference = np.asarray(results.reference)
    limits = (0.0, float(np.percentile(reference[results.mask], 99)))
    panels = [
        _map(results, reference, "anatomy", limits=limits),
        _map(results, np.where(np.asarray(results.mask), reference, np.nan), "anatomy", "Inside the mask", limits),
    ]
    if results.tissue is not None:
        panels.append(_map(results, np.where(results.tissue, results.tissue, np.nan), "tissue"))
    if "left_slab" in results.maps:
        anywhere = np.broadcast_to(np.fmax.reduce(results.maps["left_slab"], 2, keepdims=True), reference.shape)
        panels.append(_map(results, anywhere, "left_slab", "{} in any slice"))
    caption = "The mask should hold the whole object and no background; if not, give --mask."
    if results.tissue is not None:
        caption += " The classes should follow the anatomy. A lesion takes the class that it resembles."
    yield Section(
        "Mask" if results.tissue is None else "Mask and tissue classes", caption, [embedded(panels, images=True)]
    )


def _denoising(results: Results) -> Iterator[Section]:
    for found in results.denoising[:1]:
        examples = list(_examples(results).items())[-2:]
        plots = [_titled(title, partial(_before_and_after, found, voxel)) for title, voxel in examples]
        offsets, frames = found.series.offsets_ppm, np.flatnonzero(found.series.saturated)
        aims = (3.5, -3.5, 0.6) if found.series.nucleus == "1H" else np.percentile(offsets[frames], [25, 50, 75])
        images = [_map(results, found.noise, "noise")]
        for frame in dict.fromkeys(int(frames[abs(offsets[frames] - aim).argmin()]) for aim in aims):
            with np.errstate(all="ignore"):
                removed = (abs(found.original.data[..., frame]) - abs(found.series.data[..., frame])) / found.noise
            images.append(_map(results, removed, "removed", f"Removed at {offsets[frame]:.3g} ppm", (-3, 3)))
        caption = (
            "The line should run through the points, and the eigenvalues should level off where the kept ones end. "
            "What was removed should look like even noise: anatomy or a spot there is signal that was lost. Near water "
            "it is a little positive, because the Rician floor is removed too."
        )
        eigenvalues = _titled("Eigenvalues", partial(plot.eigenvalues, found))
        yield Section("Denoising", caption, [embedded([*plots, eigenvalues]), embedded(images, images=True)])


def _before_and_after(found: Denoised, voxel: Voxel, ax: Axes) -> None:
    plot.spectrum(found.original, voxel, ax=ax, linestyle="", color="#777777", label="before")
    plot.spectrum(found.series, voxel, ax=ax, marker="", color="#D55E00", linewidth=1.2, label="after")
    ax.legend(frameon=False, loc="lower left")


def _check(results: Results) -> Iterator[Section]:
    if results.check:
        caption = (
            f"Peaks were planted at {results.settings.check_ppm:g} ppm, and the scan denoised with and without them. "
            "Find the row nearest to the lesion that you look for: the columns give the share of it that survives."
        )
        yield Section("Would I lose my lesion?", caption, table=[peak.row for peak in results.check])


def _fields(results: Results) -> Iterator[Section]:
    if panels := [_map(results, results.maps[name], name) for name in _FIELDS if name in results.maps]:
        caption = "B0 and B1 should be smooth. Speckles or steps mean that the fit failed there, as it does in fat."
        if "b1_extrapolation" in results.maps:
            caption += (
                " Where the extrapolation is not 0, the voxel never saw the target B1, and its contrasts are less sure."
            )
        yield Section("Field maps", caption, [embedded(panels, images=True)])


def _fit(results: Results) -> Iterator[Section]:
    for level in results.levels[:1]:
        if level.fit:
            panels = [
                _titled(title, partial(plot.fit, level.fit, level.z, voxel, legend=n == 0))
                for n, (title, voxel) in enumerate(_examples(results).items())
            ]
            caption = (
                "The curve should follow the points, and each pool should sit under its own dip. A parameter on a "
                "bound is common and no failure. The viewer's residual map shows where the model misses."
            )
            yield Section("Lorentzian fit" + f", {level.name}" * bool(level.name), caption, [embedded(panels)])


def _agents(results: Results) -> Iterator[Section]:
    for level in results.levels[:1]:
        if level.agents and level.agents.lines is not None:
            agents = level.agents.agents
            panels = [
                _map(results, values, f"{kind}_{a.name}") for a in agents for kind, values in list(a.maps.items())[1:]
            ]
            table: list[Row] = [
                {
                    "agent": a.name,
                    "center (ppm)": a.center_ppm,
                    "width (ppm)": a.width_ppm,
                    "band (ppm)": "{:.2f} to {:.2f}".format(*a.band_ppm or ()),
                }
                for a in agents
            ]
            caption = (
                "The plain CEST effect includes the tails of other agents; the separated effect does not, so it should "
                "be near 0 where an agent is absent. Position and width are shown only where an agent is present."
            )
            yield Section("Hyper-CEST agents", caption, [embedded(panels[:_MOST_MAPS], images=True)], table)


def _regions(results: Results, statistics: list[Row]) -> Iterator[Section]:
    if not results.levels:
        return
    regions = [region for region in results.regions if len(region.voxels)][:_MOST_REGIONS]
    main = [name for name in sorted(results.maps, key=leading_first) if not name.startswith("mtr_rex")][:4]
    table: dict[tuple[object, ...], Row] = {
        (r.source, r.label): {"region": r.name, "voxels": len(r.voxels)} for r in regions
    }
    for row in statistics:
        if row["map"] in main and not row["level"] and row["count"] and (row["source"], row["label"]) in table:
            table[row["source"], row["label"]][map_style(str(row["map"]), np.empty(0)).label] = (
                f"{row['mean']:.4f} ± {row['sd'] or 0:.4f}"
            )

    def means(level: Level, ax: Axes) -> None:
        lines = []
        for region in regions:
            if len(spectra := region_spectra(level.z, region)):
                lines.append(
                    (
                        ax.plot(level.z.offsets_ppm, spectra.mean(0, float), ".-", markersize=3, linewidth=1)[0],
                        region.name[:30],
                    )
                )
        ax.set(xlim=shown_range(level.z), xlabel="Offset (ppm)", ylabel="Z (fraction of M0)")
        ax.legend(
            [line for line, _ in lines],
            [f" {name}" for _, name in lines],
            frameon=False,
            fontsize="small",
            loc="lower left",
        )

    panels = [_titled(f"Mean spectra {level.name}", partial(means, level)) for level in results.levels[:6]]
    caption = (
        "Mean ± SD of the main maps; rois.csv has every map and region, and roi_spectra.csv these spectra. After "
        "denoising, neighboring voxels are not independent, so SD / √count understates the error of a mean."
    )
    yield Section("Regions", caption, [embedded(panels)], list(table.values()))
