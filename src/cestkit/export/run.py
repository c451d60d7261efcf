"""From a results folder and its DICOM source to new series in the source's study."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydicom import Dataset

from cestkit.data.errors import CestError
from cestkit.data.maps import Map
from cestkit.export.color import color_series
from cestkit.export.quantitative import Scale, quantitative_series
from cestkit.export.source import Source, read_source
from cestkit.export.stored_maps import chosen_maps
from cestkit.outputs.folder import PROVENANCE, check_free, finished, replacing
from cestkit.outputs.provenance import hashes
from cestkit.plot.style import color_limits

_FIRST_NUMBER, _NUMBERS_A_SOURCE = 1000, 100
"""New series are listed after the scanner's own, and those of one source together."""
_SOURCE_NUMBERS = 10**7
"""Only the last digits of a larger number count, since DICOM's numbers end at 2³¹ - 1."""
_PERCENT = 100


@dataclass(frozen=True)
class Exported:
    """`series` has the description of each new series by its folder. `notes` should be read before sending."""

    series: dict[Path, str]
    notes: list[str]


def export_dicom(
    results: str | Path,
    dicom: str | Path,
    output: str | Path,
    *,
    maps: str | Sequence[str] = (),
    series: int | None = None,
    trust_source: bool = False,
    overwrite: bool = False,
) -> Exported:
    """Write maps as DICOM into the study of their source, each with its values and in color.

    The files carry the patient's identity. Fractions are written in percent.

    Parameters
    ----------
    results : a finished results folder.
    dicom : the folder or file of the series that they were made from.
    output : the folder to write, with a folder for each new series.
    maps : names such as "aptw", "aptw_se" or "fit/amide_width". By default the contrasts and the field maps.
    series : the source's number, if its folder holds several. By default the one that the run took.
    trust_source : whether to accept a source whose checksum is not that of the series which the run read.
    overwrite : whether to replace an earlier export.

    Returns
    -------
    The folders that were written, and notes.

    Examples
    --------
    >>> exported = ck.export_dicom("aptw-maps", "aptw", "to-send", maps=["aptw"])  # doctest: +SKIP
    """
    results, dicom, output = (Path(path).expanduser() for path in (results, dicom, output))
    provenance = finished(results)
    if provenance is None:
        raise CestError(f"{results} holds no finished results of cestkit's, or one of their files is missing.")
    _check_output(output, results, dicom, overwrite)
    chosen = chosen_maps(results, provenance["files"], [maps] if isinstance(maps, str) else maps)
    if series is None:
        series = provenance.get("settings", {}).get("series")
    source = read_source(dicom, series)
    laid_out = []
    for stored in chosen:
        one, affine = stored.read()
        laid_out.append(_as_shown(replace(one, values=source.laid_out(one.values, affine))))
    warning = _quality_warning(provenance)
    exported = Exported({}, [*_check_origin(source, provenance, trust_source), *warning])

    number = _FIRST_NUMBER + _NUMBERS_A_SOURCE * (source.number % _SOURCE_NUMBERS)
    record = {"command": "export", "maps": [stored.name for stored in chosen], "inputs": hashes([results / PROVENANCE])}
    with replacing(output, record, overwrite=overwrite) as stage:
        for stored, one in zip(chosen, laid_out, strict=True):
            limits = color_limits(one)
            scale = Scale.of(one, limits)
            if beyond := scale.count_beyond(one.values):
                exported.notes.append(f"{stored.name}: {beyond} extreme lone voxels are stored as having no value.")
            made = f"CEST map {stored.name} [{one.quantity.unit}], made by cestkit {provenance['cestkit']}."
            derivation = " ".join([made, *warning])
            for kind, images in (
                ("values", quantitative_series(one, limits, scale, source, number + 1, derivation)),
                ("color", color_series(one, limits, source, number + 2, derivation)),
            ):
                folder = Path(stored.name, kind)
                exported.series[output / folder] = _write_series(stage / folder, images)
            number += 2
    return exported


def _check_output(output: Path, results: Path, dicom: Path, overwrite: bool) -> None:
    if output.resolve() == results.resolve():
        raise CestError(f"{output} holds the results, and the export would replace them: choose another folder.")
    if output.resolve().is_relative_to(dicom.resolve()):
        raise CestError(f"{output} lies in the source's folder, which must stay as it is: choose another folder.")
    check_free(output, overwrite)


def _check_origin(source: Source, provenance: dict[str, Any], trust_source: bool) -> list[str]:
    """Two patients can share a geometry, so the source must be the very series that the run read. Returns notes."""
    if _is_origin(source, provenance):
        return []
    if not trust_source:
        raise CestError(
            f"Series {source.number} in {source.path} is not known as the one that these results were made from, and "
            "may be another patient's: give that series, or `trust_source=True` if it is the same scan."
        )
    return [f"Only its geometry links {source.path} to these results: make sure that it is the same patient's scan."]


def _is_origin(source: Source, provenance: dict[str, Any]) -> bool:
    for step in provenance.get("steps", []):
        if "series_checksums" in step.get("facts", {}):
            return not source.checksums.isdisjoint(step["facts"]["series_checksums"])
    # Up to release 0.2.0, results have only the checksums of whole inputs, with those of the scans first.
    settings = provenance.get("settings", {})
    scans = provenance.get("inputs", [])[: len(settings.get("inputs", ()))]
    is_same_input = hashes([source.path])[0]["sha256"] in {entry["sha256"] for entry in scans}
    return is_same_input and settings.get("series") in (None, source.number)


def _quality_warning(provenance: dict[str, Any]) -> list[str]:
    """The images leave their report behind, so they carry its poor verdicts."""
    poor = dict.fromkeys(verdict["topic"] for verdict in provenance.get("quality", []) if verdict["grade"] == "poor")
    return [f"Quality was judged poor: {', '.join(poor)}."] if poor else []


def _as_shown(one: Map) -> Map:
    """Fractions in percent: viewers round what they measure to a decimal or two."""
    quantity = one.quantity
    if not quantity.unit.startswith("fraction"):
        return one
    in_percent = replace(
        quantity,
        unit=quantity.unit.replace("fraction", "%"),
        least_span=_PERCENT * quantity.least_span,
        limits=quantity.limits and (_PERCENT * quantity.limits[0], _PERCENT * quantity.limits[1]),
    )
    return replace(one, quantity=in_percent, values=_PERCENT * one.values)


def _write_series(folder: Path, images: Iterable[Dataset]) -> str:
    """Returns the series' description."""
    folder.mkdir(parents=True)
    for image in images:
        image.save_as(folder / f"{int(image.InstanceNumber):04}.dcm", enforce_file_format=True)
    return str(image.SeriesDescription)
