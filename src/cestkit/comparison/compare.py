"""A comparison of a cohort's groups or visits."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar, Unpack

import numpy as np

from cestkit.comparison import statistics
from cestkit.comparison.averages import on_one_template
from cestkit.comparison.cohort import MapKey, Scan, read_cohort, regions_and_maps
from cestkit.comparison.columns import columns_of, folded, some_of, with_bids_entities, with_table
from cestkit.comparison.design import Design, design_of
from cestkit.comparison.folder import write_comparison
from cestkit.comparison.options import CompareOptions
from cestkit.comparison.protocols import check_protocols
from cestkit.comparison.quality import MEASURES, cautions, quality_tests, with_measures
from cestkit.comparison.result import Comparison, Row
from cestkit.data.account import listed
from cestkit.data.brief import Table
from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.keywords import CompareKeywords
from cestkit.data.options import with_keywords

Item = TypeVar("Item")


@with_keywords(CompareOptions)
def compare(
    cohort: str | Path,
    by: str,
    output: str | Path | None = None,
    *,
    overwrite: bool = False,
    **options: Unpack[CompareKeywords],
) -> Comparison:
    """Compare a cohort's groups or visits, or regress on a number, in every region and map.

    Parameters
    ----------
    cohort
        A folder that `run_batch` wrote.
    by
        The column of the cohort's table that holds the groups, the visits or the number.
    output
        A folder for the tables, the page and the mean maps. Without one, nothing is written.
    overwrite
        Replace an earlier comparison in that folder.

    Examples
    --------
    >>> comparison = ck.compare("cohort", "group", covariate="age")  # doctest: +SKIP
    >>> p = comparison.row("white matter", "mtr_ld_amide")["p"]  # doctest: +SKIP
    """
    given, cohort = CompareOptions.checked(**options), Path(cohort).expanduser()
    scans, notes = with_bids_entities(read_cohort(cohort)), []
    if given.table is not None:
        scans, without_scan = with_table(scans, given.table)
        if without_scan:
            notes.append(f"The table lists {listed(dict.fromkeys(without_scan))}, of whom the cohort has no scan.")
    measured = [column for column in MEASURES if column not in columns_of(scans)]  # the user's own columns win
    design, scans = design_of(with_measures(scans, measured), by, given, numeric=measured)
    notes += check_protocols(design.scans, given.mixed_protocols)
    has_template, template_notes = on_one_template(design.scans)
    quality = quality_tests(design)
    regions, maps = _regions_and_maps(design.scans, given)
    values = _values(design, regions, maps, given.statistic)
    comparison = Comparison(
        options=given,
        design=design,
        scans=scans,
        rows=Table(_rows(design, values)),
        by_sample={place: design.entering(own) for place, own in values.items()},
        gaps={scan.name: gap for scan in design.scans if (gap := " ".join(_gaps(scan, list(values), given.statistic)))},
        quality=quality,
        notes=[*notes, *cautions(design, quality), *template_notes],
        has_template=has_template,
    )
    if output is not None:
        write_comparison(comparison, cohort, Path(output).expanduser(), overwrite=overwrite)
    return comparison


def _regions_and_maps(scans: Sequence[Scan], options: CompareOptions) -> tuple[list[str], list[MapKey]]:
    regions, maps = regions_and_maps(scans)
    files = {file for scan in scans for file in scan.provenance["files"]}
    # Fitted parameters lie in a folder of their own. Each further row would make the correction stricter.
    contrasts = [key for key in maps if key.file.as_posix() in files and key.typed.quantity.place != "fields"]
    chosen = _named("map", options.map, maps, lambda key: key.name) or contrasts
    if not chosen:
        raise CestError("The scans have no contrast to compare: name another of their maps with `map`.")
    return _named("region", options.region, regions, str) or regions, chosen


def _named(option: str, typed: Sequence[str], items: Sequence[Item], name_of: Callable[[Item], str]) -> list[Item]:
    names = {folded(name_of(item)): name_of(item) for item in items}
    if unknown := [name for name in typed if folded(name) not in names]:
        raise CestError(f"`{option}` names '{unknown[0]}', but the scans have only {', '.join(names.values()):.600}.")
    return [item for item in items if folded(name_of(item)) in map(folded, typed)]


def _values(
    design: Design, regions: Sequence[str], maps: Sequence[MapKey], statistic: str
) -> dict[tuple[str, MapKey], np.ndarray]:
    """(sample,) for each region and map in which any sample has a value."""
    places = [(region, key) for region in regions for key in maps]
    table = design.averaged(lambda scan: np.array([scan.value(*place, statistic) for place in places]))
    values = {place: column for place, column in zip(places, table.T, strict=True) if np.isfinite(column).any()}
    if not values:
        raise CestError(
            f"These maps have no value '{statistic}' in these regions: choose another `statistic` or `map`."
        )
    return values


def _rows(design: Design, values: Mapping[tuple[str, MapKey], np.ndarray]) -> list[Row]:
    rows: list[Row] = []
    for (region, key), by_sample in values.items():
        lacking = (sample for sample, value in zip(design.samples, by_sample, strict=True) if np.isnan(value))
        missing = "; ".join(scan.name for sample in lacking for scan in sample.scans)
        for group in design.tested:
            estimate, note = statistics.Estimate(), ""
            try:
                estimate = design.estimate(by_sample, group)
            except UnsupportedError as error:
                note = str(error)
            row: Row = {"region": region, "level": key.level, "map": key.name, "unit": key.typed.quantity.unit}
            row |= {"by": design.by} | design.summary(by_sample, group) | asdict(estimate)
            row |= {"p_corrected": np.nan, "effect_measure": design.effect_measure, "missing": missing, "note": note}
            rows.append(row)
    for row, p in zip(rows, statistics.corrected([row["p"] for row in rows]), strict=True):
        row["p_corrected"] = p
    return rows


def _gaps(scan: Scan, places: Sequence[tuple[str, MapKey]], statistic: str) -> Iterator[str]:
    """Why a scan that takes part lacks a value in some rows."""
    lacking = [place for place in places if np.isnan(scan.value(*place, statistic))]
    if not lacking:
        return
    own_regions, own_maps = regions_and_maps([scan])
    if regions := dict.fromkeys(region for region, _ in lacking if region not in own_regions):
        yield f"It has no voxel in {some_of(regions)}."
    if maps := dict.fromkeys(key.label for _, key in lacking if key not in own_maps):
        yield f"Its run made no {some_of(maps)}; its report says why."
    if rest := [f"{key.label} in {region}" for region, key in lacking if region in own_regions and key in own_maps]:
        yield f"It has no value of {some_of(rest)}."
