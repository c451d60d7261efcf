"""The files of a results folder."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.errors import CestError, as_flags
from cestkit.data.maps import ERROR_SUFFIX, Map
from cestkit.data.profile import Profile
from cestkit.data.quantities import B0, LEFT_SLAB, NOISE, RESIDUAL, TISSUE
from cestkit.data.series import OffsetImages, ZSpectra
from cestkit.io.cells import write_rows
from cestkit.io.map_sidecar import write_map_sidecar
from cestkit.io.nifti import write_nifti
from cestkit.io.sidecar import sidecar_path
from cestkit.io.text import read_json
from cestkit.io.write import write_series
from cestkit.numerics.heap import release_freed_memory
from cestkit.numerics.parallel import meanwhile, parallel_map, thread_count, threads
from cestkit.outputs.folder import replacing
from cestkit.outputs.provenance import quality, record, write_settings
from cestkit.outputs.spaces import space_writers
from cestkit.pipeline.log import Log
from cestkit.pipeline.outcome import Outcome
from cestkit.pipeline.quality.verdicts import verdicts
from cestkit.pipeline.regions import region_table, spectrum_table
from cestkit.pipeline.results import Maps, OwnMaps, Results, Row, TableResults, as_maps

Writer = tuple[Path, Callable[[Path], object]]
"""A file within the results folder, and what writes it."""
_MASK = ("Mask", "1 yes, 0 no")
_OWN_NAME = re.compile(r"(?!(mask|tissue|rois|provenance)$)\w[\w .+-]*", re.IGNORECASE)


def save(
    results: Maps | TableResults | OwnMaps,
    folder: str | Path,
    *,
    affine: ArrayLike | None = None,
    overwrite: bool = False,
    report: bool = True,
) -> None:
    """Write maps, tables, settings, provenance and the report. `load_results` reads the folder again.

    Parameters
    ----------
    results : from `run` or `fit_tables`. Or a fit, or your own maps by name, which give NIfTI files and rois.csv.
    folder : it is made if need be.
    affine : (4, 4) the geometry of your own arrays, such as `scan.affine`.
    overwrite : whether to replace earlier results.
    report : whether to write report.html, or for tables fit.png.

    Examples
    --------
    >>> ck.save(results, "all-maps", report=False)
    >>> ck.save({"amide_less_noe": ck.mtr_ld(fit, "amide") - ck.mtr_ld(fit, "noe")}, "own-maps", affine=scan.affine)
    """
    folder = Path(folder).expanduser()
    if isinstance(results, Results | TableResults):
        write_results(results, folder, {}, Log(earlier=results.steps.values()), overwrite=overwrite, report=report)
        return
    maps = as_maps(results, affine)
    if unfit := [name for name in maps.typed_maps if not _OWN_NAME.fullmatch(name)]:
        raise CestError(f"'{unfit[0]}' cannot be the name of a map's file: choose another.")
    with threads(), replacing(folder, {}, overwrite=overwrite) as stage:
        for path, write in _maps(maps):
            write(stage / path)
        write_rows(stage / "rois.csv", region_table(maps))


def write_results(
    results: Results | TableResults,
    folder: Path,
    provenance: dict[str, Any],
    log: Log,
    *,
    overwrite: bool,
    report: bool,
    inputs: Sequence[Path] = (),
    names: Sequence[str] = (),
    subject: str = "",
) -> None:
    """`save` for a job, which knows its `inputs`, their `names` and `subject` for the report, and more `provenance`."""
    release_freed_memory()
    with threads(), replacing(folder, provenance, overwrite=overwrite, inputs=inputs) as stage:
        write_settings(stage / "settings.toml", results.settings)
        if isinstance(results, TableResults):
            _write_table(results, stage, report)
        else:
            _write_images(results, stage, log, report, names, subject)
            provenance["withheld"] = {name: as_flags(reason) for name, reason in results.withheld.items()}
            provenance["withheld_in_python"] = dict(results.withheld)
        provenance["quality"] = quality(verdicts(results))
        provenance |= record(log.record() | dict(results.steps))  # the log adds the time of writing


def _write_table(results: TableResults, stage: Path, figure: bool) -> None:
    write_rows(stage / "fit.csv", results.rows)
    write_table_profiles(results, stage)
    if figure:
        from cestkit.report.tables import table_figure

        (stage / "fit.png").write_bytes(table_figure(results))


def _write_images(results: Results, stage: Path, log: Log, report: bool, names: Sequence[str], subject: str) -> None:
    """The region table, the report and the files are made side by side, since each alone would leave cores idle."""

    def write_page() -> None:
        from cestkit.report.scan import write_report  # slow to import, and not always wanted

        write_report(stage / "report.html", results, regions, names, subject)

    with meanwhile(lambda: region_table(results)) as regions:
        if not report:
            _write_files(results, regions, stage, log)
            return
        # With a thread fewer, the files last about as long as the report, and fill its pauses to the end.
        with meanwhile(write_page) as finish_report, threads(max(thread_count() - 1, 1)):
            _write_files(results, regions, stage, log)
            with log.step("report"):
                finish_report()


def _write_files(results: Results, regions: Callable[[], list[Row]], stage: Path, log: Log) -> None:
    def write(writer: Writer) -> None:
        path, write_to = writer
        (stage / path).parent.mkdir(parents=True, exist_ok=True)
        write_to(stage / path)

    with log.step("writing"):
        # The large files come first, so that small ones fill in beside them.
        parallel_map(
            write,
            [*space_writers(results), *_series(results), *profile_writers(results), *_maps(results)],
            log.progress,
        )
        tables = {
            "roi_spectra": spectrum_table(results),
            "motion": _motion_table(results),
            "check": [peak.row for peak in results.check],
            "rois": regions(),
        }
        for name, rows in tables.items():
            if rows:
                write_rows(stage / f"{name}.csv", rows)


def _image(path: Path, values: np.ndarray, affine: np.ndarray | None, label: str, unit: str, **more: Any) -> Writer:
    """An image with its sidecar. `path` has no suffix yet."""

    def write(target: Path) -> None:
        write_nifti(target, values, affine)
        write_map_sidecar(target, label, unit, **more)

    return path.with_name(f"{path.name}.nii.gz"), write


def _with_errors(folder: Path, maps: Mapping[str, Map], affine: np.ndarray | None) -> Iterator[Writer]:
    for name, one in maps.items():
        unit = one.quantity.unit
        yield _image(folder / name, one.values, affine, one.label, unit, **_reliability(one))
        if one.error is not None:
            error = Map(one.quantity.of_error, one.error, one.pool)
            yield _image(folder / (name + ERROR_SUFFIX), error.values, affine, error.label, unit)


def _reliability(one: Map) -> dict[str, Any]:
    """Further keys of a map's sidecar."""
    keys: dict[str, Any] = {}
    if one.specificity is not None:
        keys["Specificity"] = round(one.specificity.value, 2)
        keys["MovedBy"] = {cause: round(ratio, 2) for cause, ratio in one.specificity.others.items()}
    if one.on_bound is not None:
        keys["ShareOnBound"] = round(one.share_on_bound, 4)
    return keys


def _series(results: Results) -> Iterator[Writer]:
    stem = "series"
    if results.denoising:
        stem = "denoised"
    elif results.motion:
        stem = "corrected"
    for index, scan in enumerate(results.series):
        suffix = f"-{index + 1}" if len(results.series) > 1 else ""
        yield Path(f"{stem}{suffix}.nii.gz"), partial(_write_series, scan=scan)
        if results.denoising:
            residual = results.denoising[index].residual
            yield _image(Path(f"residual{suffix}"), residual, results.affine, "Removed by denoising", _unit_of(scan))
    for level in results.levels:
        yield Path(level.name, "z.nii.gz"), partial(_write_series, scan=level.z)


def _unit_of(scan: OffsetImages) -> str:
    return "fraction" if isinstance(scan, ZSpectra) else NOISE.unit


def _write_series(path: Path, scan: OffsetImages) -> None:
    """The series, and a sidecar for each of the maps that go beside it."""
    write_series(path, scan)
    named = read_json(sidecar_path(path))
    companions = {
        "m0_file": ("M0", NOISE.unit),
        "noise_file": (NOISE.label, _unit_of(scan)),
        "b0_file": (B0.label, B0.unit),
        "mask_file": _MASK,
        "left_slab_file": (LEFT_SLAB.label, LEFT_SLAB.unit),
    }
    for key in companions.keys() & named.keys():
        write_map_sidecar(path.with_name(named[key]), *companions[key])


def _maps(results: Maps) -> Iterator[Writer]:
    yield _image(Path("mask"), results.mask, results.affine, *_MASK)
    if results.tissue is not None:
        yield _image(Path("tissue"), results.tissue, results.affine, TISSUE.label, TISSUE.unit)
    if isinstance(results, Results) and results.rois is not None:
        yield _image(Path("rois"), results.rois, results.affine, "Regions", "label")
    for level, maps in results.maps_by_level().items():
        yield from _with_errors(Path(level), maps, results.affine)
    for level, outcome in results.outcomes():
        yield from _model(Path(level, outcome.analysis.folder), outcome, results.affine)


def _model(folder: Path, outcome: Outcome, affine: np.ndarray | None) -> Iterator[Writer]:
    """An analysis' parameters, and the residual and status of its fit."""
    findings = outcome.findings
    yield from _with_errors(folder, {one.name: one for one in findings.parameters}, affine)
    if findings.fit is not None:
        yield from _with_errors(folder, {"residual": Map(RESIDUAL, findings.fit.residual)}, affine)
        key = findings.fit.status_key | {"model": findings.model}
        yield _image(folder / "status", findings.fit.status, affine, "Status of the fit", "code", **key)


def _motion_table(results: Results) -> list[Row]:
    rows = []
    for number, motion in enumerate(results.motion, 1):
        lengths = [f"{name}_{motion.unit}" for name in ("shift_x", "shift_y", "shift_z", "displacement")]
        names = ["offset_ppm", *lengths, "turn_x_deg", "turn_y_deg", "turn_z_deg"]
        values = np.column_stack([motion.series.offsets_ppm, motion.shifts, motion.displacement, motion.turns_deg])
        for frame, row in enumerate(values.round(5).tolist()):
            flags = {"corrupt": int(motion.corrupt[frame]), "applied": int(motion.corrected)}
            rows.append({"series": number, "frame": frame} | dict(zip(names, row, strict=True)) | flags)
    return rows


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
