"""The files of a results folder."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cestkit.fitting.result import LorentzianFit
from cestkit.fitting.voxels import FAILED, OUTSIDE, UNSETTLED, bound_flag
from cestkit.io.cells import write_rows
from cestkit.io.nifti import write_nifti
from cestkit.io.text import write_json
from cestkit.io.write import write_series
from cestkit.numerics.parallel import parallel_map, threads
from cestkit.outputs.folder import replacing
from cestkit.outputs.provenance import record, write_settings
from cestkit.pipeline.log import Log
from cestkit.pipeline.quality import verdicts
from cestkit.pipeline.regions import region_table, spectrum_table
from cestkit.pipeline.results import Results, Row, TableResults

Writer = tuple[str, Callable[[Path], object]]


def save(results: Results | TableResults, folder: str | Path, *, overwrite: bool = False, report: bool = True) -> None:
    """Write maps, tables, settings, provenance and the report. Earlier results are replaced only on request."""
    log = Log()
    log.steps = dict(results.steps)
    write_results(results, Path(folder), {}, log, overwrite=overwrite, report=report)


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
) -> None:
    """`save` for a job, which knows its `inputs`, their `names` for the report, and more `provenance`."""
    with threads(), replacing(folder, provenance, overwrite=overwrite, inputs=inputs) as stage:
        write_settings(stage / "settings.toml", results.settings)
        if isinstance(results, TableResults):
            _write_table(results, stage, report)
        else:
            _write_images(results, stage, log, report, names)
            provenance["quality"] = [asdict(verdict) for verdict in verdicts(results)]
        provenance |= record(log.steps)


def _write_table(results: TableResults, stage: Path, figure: bool) -> None:
    write_rows(stage / "fit.csv", results.rows)
    if figure:
        from cestkit.report.tables import table_figure

        (stage / "fit.png").write_bytes(table_figure(results))


def _write_images(results: Results, stage: Path, log: Log, report: bool, names: Sequence[str]) -> None:
    def write(writer: Writer) -> None:
        (stage / writer[0]).parent.mkdir(parents=True, exist_ok=True)
        writer[1](stage / writer[0])

    with log.step("writing"):
        regions = region_table(results)
        tables = {
            "rois": regions,
            "roi_spectra": spectrum_table(results),
            "motion": _motion_table(results),
            "check": [peak.row for peak in results.check],
        }
        writers: list[Writer] = [
            *_images(results),
            *((f"{name}.csv", partial(write_rows, rows=rows)) for name, rows in tables.items() if rows),
        ]
        parallel_map(write, writers, log.progress)
    if report:
        with log.step("report"):
            from cestkit.report.scan import scan_report  # Matplotlib is slow to import

            (stage / "report.html").write_text(scan_report(results, regions, names), encoding="utf-8")


def _images(results: Results) -> Iterator[Writer]:
    """The large series come first, so that the small maps fill the time beside them."""

    def image(name: str, values: np.ndarray) -> Writer:
        return f"{name}.nii.gz", partial(write_nifti, data=values, affine=results.affine)

    stem = "denoised" if results.denoising else "corrected" if results.motion else "series"
    for index, scan in enumerate(results.series):
        suffix = f"-{index + 1}" * (len(results.series) > 1)
        yield f"{stem}{suffix}.nii.gz", partial(write_series, scan=scan)
        if results.denoising:
            yield image(f"residual{suffix}", results.denoising[index].residual)
    for level in results.levels:
        yield str(Path(level.name, "z.nii.gz")), partial(write_series, scan=level.z)
    for name, values in (("mask", results.mask), ("tissue", results.tissue)):
        if values is not None:
            yield image(name, values)
    for name, maps in results.maps_by_level().items():
        yield from (image(str(Path(name, key)), values) for key, values in maps.items())
    for level in results.levels:
        if fit := level.fit:
            maps = {
                **fit.maps,
                **{f"{key}_se": values for key, values in fit.errors.items()},
                "residual": fit.residual,
                "status": fit.status,
            }
            yield from (image(str(Path(level.name, "fit", key)), values) for key, values in maps.items())
            yield str(Path(level.name, "fit", "status.json")), partial(write_json, content=_status_key(fit))


def _status_key(fit: LorentzianFit) -> dict[str, Any]:
    bits = {"iteration_limit": UNSETTLED} | {f"{name}_on_bound": bound_flag(i) for i, name in enumerate(fit.maps)}
    return {
        "outside_mask": OUTSIDE,
        "failed": FAILED,
        "bits": bits,
        "model": fit.model.model_dump(mode="json", exclude_none=True),
    }


def _motion_table(results: Results) -> list[Row]:
    rows = []
    for number, motion in enumerate(results.motion, 1):
        lengths = [f"{name}_{motion.unit}" for name in ("shift_x", "shift_y", "shift_z", "displacement")]
        names = ["offset_ppm", *lengths, "turn_x_deg", "turn_y_deg", "turn_z_deg"]
        values = np.column_stack(
            [motion.series.offsets_ppm, motion.shifts, motion.displacement, motion.turns_deg]
        ).round(5)
        for frame, row in enumerate(values.tolist()):
            flags = {"corrupt": int(motion.corrupt[frame]), "applied": int(motion.corrected)}
            rows.append({"series": number, "frame": frame} | dict(zip(names, row, strict=True)) | flags)
    return rows
