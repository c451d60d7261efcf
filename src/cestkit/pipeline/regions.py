"""Regions, and tidy tables of their values."""

from collections.abc import Mapping

import numpy as np

from cestkit.data.errors import CestError
from cestkit.data.series import ZSpectra
from cestkit.numerics.parallel import parallel_map
from cestkit.pipeline.results import Region, Results, Row
from cestkit.segmentation.tissue import TISSUE_NAMES

_MOST_REGIONS = 2000


def find_regions(
    mask: np.ndarray, tissue: np.ndarray | None, rois: np.ndarray | None, names: Mapping[int, str]
) -> list[Region]:
    """The whole mask, each tissue class and each labeled region, all within the mask."""
    inside = np.flatnonzero(mask)
    regions = [Region("mask", 1, "whole mask", inside)]
    for source, image, known in (("tissue", tissue, TISSUE_NAMES), ("rois", rois, names)):
        if image is not None:
            labels, values = np.unique(image[image > 0]).tolist(), image.take(inside)
            if len(labels) > _MOST_REGIONS:
                raise CestError(f"`rois` has {len(labels)} different values, so it is no label image.")
            regions += [Region(source, n, known.get(n, f"region {n}"), inside[values == n]) for n in labels]
    return regions


def region_table(results: Results) -> list[Row]:
    """One row for each region, level and map, fitted parameters included, as in rois.csv.

    Parameters
    ----------
    results : from `run`.

    Returns
    -------
    Rows with the `count` of voxels that are not NaN, and their `mean`, `sd`, `median`, `q1` and `q3` in the map's unit.
    """
    by_level = {
        level: {name: one.values for name, one in maps.items()} for level, maps in results.maps_by_level().items()
    }
    for level, outcome in results.outcomes():
        supported = [one for one in outcome.findings.parameters if not one.withheld]
        by_level[level] |= {outcome.column(one.name): one.values for one in supported}

    def rows(region: Region) -> list[Row]:
        return [
            _named(region, level) | {"map": name} | _statistics(values.take(region.voxels))
            for level, maps in by_level.items()
            for name, values in maps.items()
        ]

    return [row for part in parallel_map(rows, results.regions) for row in part]


def _named(region: Region, level: str) -> Row:
    return {"source": region.source, "label": region.label, "region": region.name, "level": level}


def _statistics(values: np.ndarray) -> Row:
    values = np.sort(values[np.isfinite(values)]).astype(float)  # sorting is quicker than the quantiles' selection
    if not len(values):
        return {"count": 0} | dict.fromkeys(("mean", "sd", "median", "q1", "q3"))
    median, q1, q3 = np.quantile(values, [0.5, 0.25, 0.75]).tolist()
    sd = float(values.std(ddof=1)) if len(values) > 1 else None
    return {"count": len(values), "mean": float(values.mean()), "sd": sd, "median": median, "q1": q1, "q3": q3}


def region_spectra(z: ZSpectra, region: Region) -> np.ndarray:
    """(voxel, offset): the region's spectra that are finite."""
    rows = z.data.reshape(-1, len(z.offsets_ppm))[region.voxels]
    return rows[np.isfinite(rows[:, 0])]


def spectrum_table(results: Results) -> list[Row]:
    """One row for each region, level and offset, with the mean and standard deviation of Z."""

    def rows(region: Region) -> list[Row]:
        table: list[Row] = []
        for level in results.levels:
            if len(spectra := region_spectra(level.z, region)):
                mean = spectra.mean(0, float)
                sd = np.sqrt(np.square(spectra - mean.astype(np.float32)).sum(0, float) / max(len(spectra) - 1, 1))
                table += [
                    _named(region, level.name) | {"offset_ppm": x, "count": len(spectra), "mean": m, "sd": s}
                    for x, m, s in zip(level.z.offsets_ppm.tolist(), mean.tolist(), sd.tolist(), strict=True)
                ]
        return table

    return [row for part in parallel_map(rows, results.regions) for row in part]
