"""Reads the files that a job's settings name."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from cestkit.analyses.registry import OptionsOfAnalyses
from cestkit.data.errors import CestError
from cestkit.data.kspace import KSpace
from cestkit.data.series import OffsetImages
from cestkit.data.table import SpectrumTable
from cestkit.io import maps
from cestkit.io.drawn import is_drawn
from cestkit.io.kspace import load_kspace
from cestkit.io.load import load, load_recovery, load_tables
from cestkit.io.nifti import is_nifti, stored_shape
from cestkit.io.options import ReadOptions
from cestkit.io.protocol_files import read_protocol
from cestkit.io.region_names import load_region_names
from cestkit.io.sources import holds_spectra, source_kind
from cestkit.jobs.settings import FILE_OPTIONS, JobSettings
from cestkit.pipeline.inputs import Auxiliary

_NEEDS = {
    "before_m0": "before",
    "wasabi_offsets": "wasabi",
    "wassr_offsets": "wassr",
    "t1_delays_s": "t1_series",
    "roi_names": "rois",
}


def are_tables(settings: JobSettings) -> bool:
    if not settings.inputs:
        raise CestError("No input was given: name a file or folder.")
    kinds = {holds_spectra(source) for source in settings.inputs}
    if len(kinds) > 1:
        raise CestError("Spectrum tables and images cannot be processed together.")
    return kinds.pop()


def _read_options(settings: JobSettings) -> dict[str, Any]:
    return {name: getattr(settings, name) for name in ReadOptions.model_fields}


def read_tables(settings: JobSettings) -> list[SpectrumTable]:
    for name in FILE_OPTIONS:
        if getattr(settings, name) and name not in ("inputs", "offsets", *OptionsOfAnalyses.model_fields):
            raise CestError(f"`{name}` does not apply to a spectrum table.")
    return [table for source in settings.inputs for table in load_tables(source, **_read_options(settings))]


def read_scans(settings: JobSettings, *, kspace: bool = False) -> list[OffsetImages | KSpace]:
    """One scan for each input, unless the inputs are the volumes of one series."""
    options = _read_options(settings)
    if _are_volumes(settings):
        return [load(settings.inputs, **options)]
    scans: list[OffsetImages | KSpace] = []
    for source in settings.inputs:
        reader = load_kspace if kspace or source_kind(source) == "kspace" else load
        scans.append(reader(source, **options))
    return scans


def _are_volumes(settings: JobSettings) -> bool:
    """Whether the inputs are a frame each. A 3-D file may also be a whole series of one slice, as (x, y, frame)."""
    paths = [Path(source) for source in settings.inputs]
    if len(paths) < 2 or settings.offsets is None or not all(map(is_nifti, paths)):
        return False
    shape = stored_shape(paths[0])
    frames = np.asarray(read_protocol(settings.offsets).offsets).size * settings.offset_repeats
    is_one_volume = shape[3:] in ((), (1,))
    return is_one_volume and (len(paths) == frames or shape[-1] != frames)


def read_auxiliary(settings: JobSettings, scan: OffsetImages | KSpace) -> Auxiliary:
    """The masks, maps and calibration scans. The frequency is the scan's, unless their own headers know it."""
    for option, needed in _NEEDS.items():
        if getattr(settings, option) and not getattr(settings, needed):
            raise CestError(f"`{option}` needs `{needed}`.")
    wasabi: dict[str, Any] = {"b1_ut": settings.wasabi_b1_ut, "pulse_s": settings.wasabi_tp_s}
    b0_units: dict[str, Any] = {"unit": settings.b0_unit, "delta_te_ms": settings.b0_delta_te_ms}
    readers: dict[str, Callable[[str], Any]] = {
        "mask": maps.load_map,
        "rois": maps.load_map,
        "tissue": maps.load_map,
        "anatomy": maps.load_anatomy,
        "template": maps.load_anatomy,
        "roi_names": load_region_names,
        "b0_map": partial(maps.load_b0_map, larmor_mhz=scan.larmor_mhz, **b0_units),
        "b0_map_after": partial(maps.load_b0_map, larmor_mhz=scan.larmor_mhz, **b0_units),
        "b1_map": partial(maps.load_b1_map, unit=settings.b1_unit),
        "t1_map": partial(maps.load_t1_map, unit=settings.t1_unit),
        "t2_map": partial(maps.load_t2_map, unit=settings.t2_unit),
        "wasabi": partial(_calibration, "wasabi_offsets", settings, scan.larmor_mhz, **wasabi),
        "wassr": partial(_calibration, "wassr_offsets", settings, scan.larmor_mhz),
        "t1_series": partial(load_recovery, delays_s=settings.t1_delays_s),
        "before": partial(_earlier_scan, settings),
    }
    found = {name: read(getattr(settings, name)) for name, read in readers.items() if getattr(settings, name)}
    if settings.rois and is_drawn(settings.rois):
        found["roi_names"] = load_region_names(settings.rois) | found.get("roi_names", {})
    return Auxiliary(**found)


def _earlier_scan(settings: JobSettings, source: str) -> OffsetImages:
    if settings.m0 and not settings.before_m0:
        raise CestError("`m0` belongs to the later scan: give the earlier one's as `before_m0`.")
    return load(source, **_read_options(settings.model_copy(update={"m0": settings.before_m0})))


def _calibration(
    offsets_option: str, settings: JobSettings, scan_mhz: float | None, source: str, **known: Any
) -> OffsetImages:
    offsets = getattr(settings, offsets_option)
    try:
        return load(source, offsets=offsets, larmor_mhz=settings.larmor_mhz, fallback_mhz=scan_mhz, **known)
    except CestError as error:
        if "offset_unit" in error.options:  # that option is the scan's, and a calibration has none of its own
            raise CestError(f"The unit of `{offsets_option}` is unclear: put Hz or ppm in their first line.") from None
        raise error.renamed(offsets=offsets_option) from None
