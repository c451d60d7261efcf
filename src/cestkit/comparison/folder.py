"""The files of a comparison."""

from collections.abc import Iterator
from pathlib import Path

from cestkit.comparison.averages import GroupMaps
from cestkit.comparison.cohort import REGIONS, SUMMARY_FILES, MapKey, folder_name, label_columns
from cestkit.comparison.pages import map_panels, relative_path, write_comparison_page
from cestkit.comparison.result import Comparison, Row
from cestkit.data.errors import as_flags
from cestkit.io.cells import write_rows
from cestkit.io.map_sidecar import write_map_sidecar
from cestkit.io.nifti import write_nifti
from cestkit.io.sources import split_source
from cestkit.numerics.parallel import parallel_map
from cestkit.outputs.folder import replacing
from cestkit.outputs.provenance import settings_values

TABLE, PAGE = "comparison.csv", "report.html"


def write_comparison(comparison: Comparison, cohort: Path, folder: Path, *, overwrite: bool) -> None:
    options = comparison.options
    provenance = {
        "command": "compare",
        "settings": {"cohort": str(cohort.absolute()), "by": comparison.design.by} | settings_values(options),
        "notes": list(map(as_flags, comparison.notes)),
        "methods": comparison.methods[0],
    }
    inputs = [*(cohort / name for name in SUMMARY_FILES), *(scan.folder / REGIONS for scan in comparison.scans)]
    if options.table is not None:
        inputs.append(split_source(options.table)[0])
    with replacing(folder, provenance, overwrite=overwrite, inputs=inputs) as stage:
        write_rows(stage / TABLE, comparison.rows)
        write_rows(stage / "values.csv", _values(comparison))
        write_rows(stage / "spectra.csv", _spectra(comparison))
        write_rows(stage / "scans.csv", _scans(comparison, folder))

        def write_maps(key: MapKey) -> Row | None:
            if (maps := comparison.maps(key.name, key.level)) is None:
                return None
            _write_maps(stage / "maps", key, maps, comparison)
            return map_panels(key, maps, comparison.design)

        keys = list(dict.fromkeys(key for _, key in comparison.by_sample))
        panels = dict(zip(keys, parallel_map(write_maps, keys), strict=True))
        write_comparison_page(stage / PAGE, folder, comparison, panels)


def _values(comparison: Comparison) -> Iterator[Row]:
    samples = comparison.design.samples
    own_columns = ("subject", "region", "level", "map", "value")
    described = [{"subject": sample.subject} | label_columns(sample.columns, own_columns) for sample in samples]
    for (region, key), values in comparison.by_sample.items():
        for sample, value in zip(described, values.tolist(), strict=True):
            yield sample | {"region": region, "level": key.level, "map": key.name, "value": value}


def _spectra(comparison: Comparison) -> Iterator[Row]:
    columns = ("offset_ppm", "count", "mean", "sd")
    for (region, level), by_group in comparison.all_spectra.items():
        for group, one in by_group.items():
            for cells in zip(
                *(array.tolist() for array in (one.offsets_ppm, one.count, one.mean, one.sd)), strict=True
            ):
                yield {"region": region, "level": level, "group": group} | dict(zip(columns, cells, strict=True))


def _scans(comparison: Comparison, folder: Path) -> Iterator[Row]:
    samples = {scan.name: sample for sample in comparison.design.samples for scan in sample.scans}
    for scan in comparison.scans:
        sample = samples.get(scan.name)
        row = {
            "scan": scan.name,
            "used": str(not scan.left_out).lower(),
            "compared_as": sample.columns[comparison.design.by] if sample else "",
            "reason": as_flags(scan.left_out or comparison.gaps.get(scan.name, "")),
            "quality": scan.grade,
            "folder": relative_path(scan.folder, folder),
        }
        yield row | label_columns(scan.labels, row) | ({"subject": sample.subject} if sample else {})


def _write_maps(folder: Path, key: MapKey, maps: GroupMaps, comparison: Comparison) -> None:
    groups = comparison.design.groups
    names = [folder_name(group or "all") for group in groups]
    if len({name.lower() for name in names}) < len(names):  # as for the groups + and -
        names = [f"{number}_{name}" for number, name in enumerate(names, 1)]
    (folder / key.level).mkdir(parents=True, exist_ok=True)
    for kind, images in (("mean", maps.means), ("difference", maps.differences)):
        for group, image in images.items():
            path = folder / key.level / f"{key.name}_{kind}_{names[groups.index(group)]}.nii.gz"
            what = f"mean of {group or 'all subjects'}" if kind == "mean" else f"{group} minus {groups[0]}"
            write_nifti(path, image, maps.affine)
            write_map_sidecar(path, f"{key.label}: {what}", key.typed.quantity.unit)
