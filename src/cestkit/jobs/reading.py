"""Reads the files that a job's settings name."""

from pathlib import Path
from typing import Any

import numpy as np

from cestkit.data.errors import CestError
from cestkit.data.kspace import KSpace
from cestkit.data.series import OffsetImages
from cestkit.data.table import SpectrumTable
from cestkit.io import maps
from cestkit.io.kspace import load_kspace
from cestkit.io.load import load, load_recovery, load_tables
from cestkit.io.nifti import is_nifti, stored_shape
from cestkit.io.options import ReadOptions
from cestkit.io.sources import holds_spectra, read_protocol, source_kind
from cestkit.jobs.settings import FILE_OPTIONS, JobSettings
from cestkit.pipeline.extras import Extras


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
    if unused := [
        name for name in FILE_OPTIONS if getattr(settings, name) and name not in ("inputs", "offsets", "model")
    ]:
        raise CestError(f"--{unused[0].replace('_', '-')} does not apply to a spectrum table.")
    return [table for source in settings.inputs for table in load_tables(source, **_read_options(settings))]


def read_scans(settings: JobSettings, *, kspace: bool = False) -> list[OffsetImages | KSpace]:
    """One scan for each input, unless the inputs are the volumes of one series."""
    options = _read_options(settings)
    if _are_volumes(settings):
        return [load(settings.inputs, **options)]
    return [
        (load_kspace if kspace or source_kind(source) == "kspace" else load)(source, **options)
        for source in settings.inputs
    ]


def _are_volumes(settings: JobSettings) -> bool:
    paths = [Path(source) for source in settings.inputs]
    if len(paths) < 2 or settings.offsets is None or not all(map(is_nifti, paths)):
        return False
    shape, count = (
        stored_shape(paths[0]),
        np.asarray(read_protocol(settings.offsets).offsets).size * settings.offset_repeats,
    )
    return shape[3:] in ((), (1,)) and (len(paths) == count or shape[-1] != count)


def read_extras(settings: JobSettings, scan: OffsetImages | KSpace) -> Extras:
    """The masks, maps and calibration scans. The frequency is the scan's, unless their own headers know it."""
    s, larmor_mhz = settings, scan.larmor_mhz
    for option, needed in {
        "wasabi_offsets": "wasabi",
        "wassr_offsets": "wassr",
        "t1_delays_s": "t1_series",
        "roi_names": "rois",
    }.items():
        if getattr(s, option) and not getattr(s, needed):
            raise CestError(f"--{option} needs --{needed}.".replace("_", "-"))

    def calibration(name: str, **known: Any) -> OffsetImages | None:
        if not getattr(s, name):
            return None
        try:
            return load(
                getattr(s, name),
                offsets=getattr(s, f"{name}_offsets"),
                larmor_mhz=s.larmor_mhz,
                fallback_mhz=larmor_mhz,
                **known,
            )
        except CestError as error:
            if "offset_unit" in error.options:  # that option is the scan's, and a calibration has none of its own
                raise CestError(f"State the unit of `{name}_offsets`: put Hz or ppm in their first line.") from None
            raise error.renamed(offsets=f"{name}_offsets") from None

    return Extras(
        **{name: maps.load_map(getattr(s, name)) for name in ("mask", "rois", "tissue") if getattr(s, name)},
        roi_names=maps.load_region_names(s.roi_names) if s.roi_names else {},
        b0_map=maps.load_b0_map(s.b0_map, unit=s.b0_unit, larmor_mhz=larmor_mhz, delta_te_ms=s.b0_delta_te_ms)
        if s.b0_map
        else None,
        b1_map=maps.load_b1_map(s.b1_map, unit=s.b1_unit) if s.b1_map else None,
        t1_map=maps.load_t1_map(s.t1_map, unit=s.t1_unit) if s.t1_map else None,
        wasabi=calibration("wasabi", b1_ut=s.wasabi_b1_ut, pulse_s=s.wasabi_tp_s),
        wassr=calibration("wassr"),
        t1_series=load_recovery(s.t1_series, s.t1_delays_s) if s.t1_series else None,
    )
