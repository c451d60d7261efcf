"""The files of a results folder."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cestkit.data.maps import arrays_by_name
from cestkit.io.cells import write_rows
from cestkit.io.nifti import write_nifti
from cestkit.io.text import write_json
from cestkit.io.write import write_series
from cestkit.numerics.parallel import parallel_map, threads
from cestkit.outputs.folder import replacing
from cestkit.outputs.profiles import profile_writers, write_table_profiles
from cestkit.outputs.provenance import quality, record, write_settings
from cestkit.pipeline.log import Log
from cestkit.pipeline.outcome import Outcome
from cestkit.pipeline.quality import verdicts
from cestkit.pipeline.regions import region_table, spectrum_table
from cestkit.pipeline.results import Results, Row, TableResults

Writer = tuple[Path, Callable[[Path], object]]
"""A file within the results folder, and what writes it."""


def save(results: Results | TableResults, folder: str | Path, *, overwrite: bool = False, report: bool = True) -> None:
    """Write maps, tables, settings, provenance and the report.

    Parameters
    ----------
    results : from `run` or `fit_tables`.
    folder : it is made if need be.
    overwrite : whether to replace earlier results.
    report : whether to write report.html, or for tables fit.png.
    """
    write_results(results, Path(folder), {}, Log(earlier=results.steps.values()), overwrite=overwrite, report=report)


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
    with threads(), replacing(folder, provenance, overwrite=overwrite, inputs=inputs) as stage:
        write_settings(stage / "settings.toml", results.settings)
        if isinstance(results, TableResults):
            _write_table(results, stage, report)
        else:
            _write_images(results, stage, log, report, names, subject)
            provenance["quality"] = quality(verdicts(results))
        provenance |= record(log.record())


def _write_table(results: TableResults, stage: Path, figure: bool) -> None:
    write_rows(stage / "fit.csv", results.rows)
    write_table_profiles(results, stage)
    if figure:
        from cestkit.report.tables import table_figure

        (stage / "fit.png").write_bytes(table_figure(results))


def _write_images(results: Results, stage: Path, log: Log, report: bool, names: Sequence[str], subject: str) -> None:
    def write(writer: Writer) -> None:
        path, write_to = writer
        (stage / path).parent.mkdir(parents=True, exist_ok=True)
        write_to(stage / path)

    with log.timing("writing"):
        regions = region_table(results)
        tables = {
            "rois": regions,
            "roi_spectra": spectrum_table(results),
            "motion": _motion_table(results),
            "check": [peak.row for peak in results.check],
        }
        # The large files come first, so that small ones fill in beside them.
        writers = [*_series(results), *profile_writers(results), *_maps(results)]
        writers += [(Path(f"{name}.csv"), partial(write_rows, rows=rows)) for name, rows in tables.items() if rows]
        parallel_map(write, writers, log.progress)
    if report:
        with log.timing("report"):
            from cestkit.report.scan import scan_report  # Matplotlib is slow to import

            (stage / "report.html").write_text(scan_report(results, regions, names, subject), encoding="utf-8")


def _image(folder: Path, name: str, values: np.ndarray, affine: np.ndarray | None) -> Writer:
    return folder / f"{name}.nii.gz", partial(write_nifti, data=values, affine=affine)


def _series(results: Results) -> Iterator[Writer]:
    stem = "series"
    if results.denoising:
        stem = "denoised"
    elif results.motion:
        stem = "corrected"
    for index, scan in enumerate(results.series):
        suffix = f"-{index + 1}" if len(results.series) > 1 else ""
        yield Path(f"{stem}{suffix}.nii.gz"), partial(write_series, scan=scan)
        if results.denoising:
            yield _image(Path(), f"residual{suffix}", results.denoising[index].residual, results.affine)
    for level in results.levels:
        yield Path(level.name, "z.nii.gz"), partial(write_series, scan=level.z)


def _maps(results: Results) -> Iterator[Writer]:
    yield _image(Path(), "mask", results.mask, results.affine)
    if results.tissue is not None:
        yield _image(Path(), "tissue", results.tissue, results.affine)
    for level, maps in results.maps_by_level().items():
        for name, values in arrays_by_name(maps.values()).items():
            yield _image(Path(level), name, values, results.affine)
    for level, outcome in results.outcomes():
        yield from _model(Path(level, outcome.analysis.folder), outcome, results.affine)


def _model(folder: Path, outcome: Outcome, affine: np.ndarray | None) -> Iterator[Writer]:
    """An analysis' parameters, and the residual and status of its fit."""
    findings = outcome.findings
    maps = arrays_by_name(findings.parameters)
    if findings.fit is not None:
        maps |= {"residual": findings.fit.residual, "status": findings.fit.status}
        key = findings.fit.status_key | {"model": findings.model}
        yield folder / "status.json", partial(write_json, content=key)
    for name, values in maps.items():
        yield _image(folder, name, values, affine)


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
