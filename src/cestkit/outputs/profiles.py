"""The files of profiles: for images a 4-D NIfTI with its axis and each region's curve, and for tables a CSV file."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from cestkit.data.profile import Profile
from cestkit.io.cells import write_rows
from cestkit.io.map_sidecar import write_map_sidecar
from cestkit.io.nifti import write_nifti
from cestkit.pipeline.results import Results, Row, TableResults


def profile_writers(results: Results) -> Iterator[tuple[Path, Callable[[Path], object]]]:
    """Each file within the results folder, and what writes it."""
    for level, outcome in results.outcomes():
        for profile in outcome.findings.profiles:
            axis = profile.axis
            path, along = Path(level, f"{profile.name}.nii.gz"), {axis.name: axis.values.tolist()}
            yield path, partial(write_nifti, data=profile.values, affine=results.affine)
            yield path, partial(write_map_sidecar, description=profile.label, unit=profile.unit, along=along)
            yield Path(level, f"roi_{profile.name}.csv"), partial(write_rows, rows=_region_rows(profile, results))


def _region_rows(profile: Profile, results: Results) -> Iterator[Row]:
    for region in results.regions:
        named = {"source": region.source, "label": region.label, "region": region.name}
        columns = (profile.axis.values, *profile.over(region.voxels))
        for cells in zip(*(column.tolist() for column in columns), strict=True):
            yield named | dict(zip((profile.axis.name, "count", "mean", "sd"), cells, strict=True))


def write_table_profiles(results: TableResults, folder: Path) -> None:
    """NAME.csv for each kind of profile, with a row for each spectrum and point."""
    rows: dict[str, list[Row]] = {}
    titles = iter(results.titles)
    for level in results.levels:
        names = [next(titles) for _ in range(level.z.grid[0])]
        for profile in (one for outcome in level.outcomes.values() for one in outcome.findings.profiles):
            rows.setdefault(profile.name, []).extend(
                {"spectrum": name, "level": level.name, profile.axis.name: point, "value": value}
                for name, values in zip(names, profile.values[:, 0, 0].tolist(), strict=True)
                for point, value in zip(profile.axis.values.tolist(), values, strict=True)
            )
    for name, table in rows.items():
        write_rows(folder / f"{name}.csv", table)
