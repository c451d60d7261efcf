"""Regions, and tidy tables of their values."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from cestkit.analyses.spectra import Spectra, region_means
from cestkit.corrections.b1 import B1Interpolation
from cestkit.data.brief import Table
from cestkit.data.errors import CestError
from cestkit.data.geometry import Volume
from cestkit.data.maps import Map
from cestkit.data.profile import Axis, Profile
from cestkit.io.region_names import unique_names
from cestkit.numerics.parallel import meanwhile, parallel_map
from cestkit.numerics.robust import noise_in
from cestkit.pipeline.inputs import Auxiliary, MapLike
from cestkit.pipeline.level import Level
from cestkit.pipeline.results import Maps, OwnMaps, Region, Results, Row, as_maps
from cestkit.pipeline.steps.b1 import corrected_maps
from cestkit.segmentation.tissue import TISSUE_NAMES

_MOST_REGIONS = 2000
_SPECTRUM_COLUMNS = ("offset_ppm", "count", "mean", "sd")


def find_regions(
    mask: np.ndarray, tissue: np.ndarray | None, rois: np.ndarray | None, names: Mapping[int, str]
) -> list[Region]:
    """The whole mask, each tissue class and each labeled region, all within the mask. No two share a name."""
    inside = np.flatnonzero(mask)
    regions = [Region("mask", 1, "whole mask", inside)]
    for source, image, known in (("tissue", tissue, TISSUE_NAMES), ("rois", rois, names)):
        if image is not None:
            labels, values = np.unique(image[image > 0]).tolist(), image.take(inside)
            if len(labels) > _MOST_REGIONS:
                raise CestError(f"`rois` has {len(labels)} different values, which is too many for a label image.")
            # With the labels that this scan lacks, so that a region has one name in all scans of a study.
            named = {n: f"region {n}" for n in labels} | {n: name for n, name in known.items() if n > 0}
            unique = unique_names(named, taken=[region.name for region in regions])
            regions += [Region(source, n, unique[n], inside[values == n]) for n in labels]
    return regions


def region_table(
    results: Maps | OwnMaps, rois: MapLike = None, *, roi_names: Mapping[int, str] | None = None
) -> list[Row]:
    """One row for each region, level and map, fitted parameters included, as in rois.csv.

    Parameters
    ----------
    results : from `run` or `load_results`, a fit, or your own maps by name.
    rois, roi_names : a label image or a mask, and the name of each label. They take the place of a run's own.

    Returns
    -------
    Rows for `pandas.DataFrame`, with the `count` of voxels that are not NaN, and their `mean`, `sd`, `median`, `q1`
    and `q3` in the map's unit.
    Contrasts also have `measured` and `measured_se`: the contrast of the region's mean spectrum before denoising, which
    denoising therefore cannot bias, and its standard error. B1 correction then goes by the region's mean B1.
    Maps of pools have their `specificity`, what else they are `moved_by`, and the count of voxels `on_bound`.

    Examples
    --------
    >>> rows = ck.region_table(fit, ck.load_map("mask.nii"), roi_names={1: "brain"})
    """
    results = as_maps(results)
    if rois is not None or not isinstance(results, Results):
        labels = Auxiliary(rois=rois).on_grid(Volume(results.mask, results.affine)).rois
        results = replace(results, regions=find_regions(results.mask, results.tissue, labels, roi_names or {}))
    maps = _tabled_maps(results)

    def in_each_region(one: Map) -> list[Row]:
        return [_statistics(one.values.take(region.voxels)) for region in results.regions]

    with meanwhile(lambda: parallel_map(in_each_region, [one for _, _, one in maps])) as statistics:
        of_means = _of_means_by_level(results) if isinstance(results, Results) else {}
        by_map = statistics()
    return Table(
        _named(region, level)
        | {"map": name}
        | of_map[index]
        | _measured(of_means.get(level, {}).get(name), index)
        | _reliability(one, region)
        for index, region in enumerate(results.regions)
        for (level, name, one), of_map in zip(maps, by_map, strict=True)
    )


def _of_means_by_level(results: Results) -> dict[str, dict[str, Map]]:
    of_means = {level.name: _of_measured_means(level, results) for level in results.levels}
    if results.b1_interpolation is not None and results.regions:
        of_means[""] = _at_target(list(of_means.values()), results, results.b1_interpolation.target_ut)
    return of_means


def _tabled_maps(results: Maps) -> list[tuple[str, str, Map]]:
    """Each map and each parameter, with its level and its name. A pool that has no map has no parameters here."""
    by_level = {level: dict(maps) for level, maps in results.maps_by_level().items()}
    for level, outcome in results.outcomes():
        parameters = (one for one in outcome.findings.parameters if one.pool not in outcome.unmapped_pools)
        by_level[level] |= {outcome.column(one.name): one for one in parameters}
    return [(level, name, one) for level, of_level in by_level.items() for name, one in of_level.items()]


def _reliability(one: Map, region: Region) -> Row:
    return {
        "specificity": one.specificity and round(one.specificity.value, 2),
        "moved_by": one.specificity and one.specificity.moved_by,
        "on_bound": None if one.on_bound is None else int(one.on_bound.take(region.voxels).sum()),
    }


def _of_measured_means(level: Level, results: Results) -> dict[str, Map]:
    """The level's contrasts as (region, 1, 1) maps."""
    if not level.outcomes or not results.regions:
        return {}
    regions, has_values = [region.voxels for region in results.regions], np.isfinite(level.z.data[..., 0])
    ruined = {name for outcome in level.outcomes.values() for name in outcome.ruined}
    others = {one.name for outcome in level.outcomes.values() for one in outcome.maps} - ruined
    without_fat = has_values if level.fat is None else has_values & ~level.fat.voxels
    maps: dict[str, Map] = {}
    for names, voxels in ((others, has_values), (ruined, without_fat)):
        if names and voxels.any():
            found = level.maps_from(_measured_means(level, regions, voxels))
            maps |= {name: one for name, one in found.items() if name in names}
    for outcome in level.outcomes.values():
        for one in outcome.maps if outcome.findings.fit is None else ():
            voxels = without_fat if one.name in ruined else has_values
            is_read = voxels & np.isfinite(one.values)
            if is_read.any() and (is_read != voxels).any():  # B0 has moved its offsets out of reach in the others
                again = outcome.repeated_on(_measured_means(level, regions, is_read))
                maps |= {found.name: found for found in again.maps if found.name == one.name}
    return maps


def _measured_means(level: Level, regions: list[np.ndarray], has_values: np.ndarray) -> Spectra:
    measured = level.fields.beside(replace(level.measured, noise=level.z.noise), has_values, level.before)
    means = measured.means(regions)
    if means.z.noise is not None and np.array_equal(means.z.offsets_ppm, level.z.offsets_ppm):
        # Artifacts do not average out over a region. What denoising took from its mean shows their size.
        removed = means.z.data - Spectra(level.z, has_values).means(regions).z.data
        noise = np.fmax(means.z.noise, noise_in(removed))
        means = replace(means, z=replace(means.z, noise=noise))
    return means


def _at_target(by_level: list[dict[str, Map]], results: Results, target_ut: float) -> dict[str, Map]:
    """The regions' contrasts at the target B1, from those of each level."""
    assert results.fields.b1_rel is not None
    b1_rel = region_means(results.fields.b1_rel, [region.voxels for region in results.regions])
    interpolation = B1Interpolation.of([float(level.z.b1_ut or 0) for level in results.levels], b1_rel, target_ut)
    return {one.name: one for one in corrected_maps(by_level, interpolation)}


def _measured(of_means: Map | None, index: int) -> Row:
    def number(values: np.ndarray | None) -> float | None:
        return float(values.flat[index]) if values is not None and np.isfinite(values.flat[index]) else None

    if of_means is None:
        return {"measured": None, "measured_se": None}
    return {"measured": number(of_means.values), "measured_se": number(of_means.error)}


def _named(region: Region, level: str) -> Row:
    return {"source": region.source, "label": region.label, "region": region.name, "level": level}


def _statistics(values: np.ndarray) -> Row:
    values = np.sort(values[np.isfinite(values)]).astype(float)  # sorting is quicker than the quantiles' selection
    if not len(values):
        return {"count": 0} | dict.fromkeys(("mean", "sd", "median", "q1", "q3"))
    median, q1, q3 = np.quantile(values, [0.5, 0.25, 0.75]).tolist()
    sd = float(values.std(ddof=1)) if len(values) > 1 else None
    return {"count": len(values), "mean": float(values.mean()), "sd": sd, "median": median, "q1": q1, "q3": q3}


def z_profile(level: Level) -> Profile:
    """The level's spectra, to be averaged over regions."""
    return Profile("z", "Z", "fraction of M0", Axis.of_offsets(level.z.offsets_ppm), level.z.data)


def spectrum_table(results: Results) -> list[Row]:
    """One row for each region, level and offset, with the mean and standard deviation of Z."""

    def rows(region: Region) -> list[Row]:
        table: list[Row] = []
        for level in results.levels:
            count, mean, sd = z_profile(level).over(region.voxels)
            columns = (level.z.offsets_ppm, count, mean, np.nan_to_num(sd))
            for cells in zip(*(column[count > 0].tolist() for column in columns), strict=True):
                table.append(_named(region, level.name) | dict(zip(_SPECTRUM_COLUMNS, cells, strict=True)))
        return table

    return [row for part in parallel_map(rows, results.regions) for row in part]
