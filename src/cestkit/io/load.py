"""From files and the user's options to series and spectrum tables."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from cestkit.data.errors import CestError
from cestkit.data.geometry import Volume, same_grid
from cestkit.data.series import RecoverySeries, Series, ZSpectra
from cestkit.data.table import SpectrumTable
from cestkit.io import tables
from cestkit.io.options import ReadOptions
from cestkit.io.sidecar import frame_indices
from cestkit.io.sources import (
    ARRAY_SUFFIXES,
    Source,
    first_path,
    protocol_beside,
    read_protocol,
    read_stored,
    source_kind,
    split_source,
)
from cestkit.io.spectra import array_as_table
from cestkit.io.stored import Protocol, Stored
from cestkit.io.text import blaming


def load(
    source: Source, *, b1_ut: float | None = None, fallback_mhz: float | None = None, **options: Any
) -> Series | ZSpectra:
    """Read an image series: a `Series`, or `ZSpectra` if it is normalized.

    `source` is a NIfTI, PAR/REC, MATLAB or NumPy file, a DICOM or ParaVision folder, or 3-D NIfTI files
    as a folder or list.
    The keywords are those of `ReadOptions`. They win over a sidecar, which wins over the header,
    which wins over `fallback_mhz`.
    """
    given = ReadOptions.checked(**options)
    if source_kind(source) != "images":
        other = "`cestkit fit` or load_tables" if source_kind(source) == "table" else "`cestkit recon` or load_kspace"
        raise CestError(f"{first_path(source).name} holds no images: read it with {other}.")
    stored = read_stored(source, given.series)
    with blaming(first_path(source)):
        if stored.data.ndim < 3 and first_path(source).suffix.lower() in ARRAY_SUFFIXES:
            raise CestError(
                "It is a vector or a matrix, and no series: read spectra with `cestkit fit` or load_tables."
            )
        header = stored.protocol.over(Protocol(larmor_mhz=fallback_mhz))
        return _as_series(stored, settled_protocol(header, source, given, b1_ut), given)


def load_tables(source: str | Path, *, b1_ut: float | None = None, **options: Any) -> list[SpectrumTable]:
    """Read spectra: a CSV file, each sheet of a workbook (`FILE.xlsx::SHEET` for one), or a MATLAB or NumPy matrix."""
    given = ReadOptions.checked(**options)
    path, sheet = split_source(source)
    with blaming(path):
        if path.suffix.lower() in ARRAY_SUFFIXES:
            stored = read_stored(source)
            offsets = np.asarray(settled_protocol(stored.protocol, source, given, b1_ut).offsets)
            found = [array_as_table(stored, len(offsets), given.table_layout)]
        else:
            found = tables.read_tables(path, sheet, given.table_layout)
        protocols = [settled_protocol(table.stored.protocol, source, given, b1_ut) for table in found]
        return [
            SpectrumTable(_as_series(table.stored, protocol, given), table.labels)
            for table, protocol in zip(found, protocols, strict=True)
        ]


def load_recovery(source: Source, delays_s: str | tuple[float, ...] | None = None) -> RecoverySeries:
    """Read a T1 series. `delays_s` is a list, a text file or a Pulseq file, unless a sidecar gives them."""
    stored, listed = read_stored(source), read_protocol(delays_s)
    with blaming(first_path(source)):
        known = stored.protocol.over(protocol_beside(source)) if delays_s is None else listed
        delays = known.delays_s if known.delays_s is not None else listed.offsets
        if delays is None:
            raise CestError("The recovery delays are unknown: give --t1-delays-s.")
        return RecoverySeries(stored.data, delays, stored.affine)


def settled_protocol(header: Protocol, source: Source, given: ReadOptions, b1_ut: float | None) -> Protocol:
    """All that is known about the frames, with the offsets in ppm at the scanner's frequency."""
    listed = (
        protocol_beside(source) if given.offsets is None and header.offsets is None else read_protocol(given.offsets)
    )
    protocol = listed.over(header)
    if protocol.offsets is None:
        raise CestError(f"The offsets are unknown: give --offsets.{protocol.hint or ''}")
    if protocol.delays_s is not None:
        raise CestError("Its protocol is a T1 measurement, with no spectrum: give it as --t1-series.")
    if protocol.recovery_varies:
        raise CestError("Its protocol varies Trec by frame, as WASABITI does, so it is neither plain WASABI nor CEST.")
    if protocol.offset_unit and given.offset_unit not in (None, protocol.offset_unit):
        raise CestError(
            f"The offsets are marked as {protocol.offset_unit}, but --offset-unit says {given.offset_unit}."
        )
    user = Protocol(
        offset_unit=given.offset_unit,
        b1_ut=b1_ut,
        m0_frames=frame_indices(given.m0_frames),
        normalized=given.normalized or None,
        **given.model_dump(include={"larmor_mhz", "nucleus", "pulse_s"}),
    )
    offsets = np.tile(protocol.offsets, given.offset_repeats)
    if protocol.m0_frames:
        starts = range(0, len(offsets), len(protocol.offsets))
        protocol = replace(protocol, m0_frames=tuple(start + frame for start in starts for frame in protocol.m0_frames))
    return _in_ppm(user.over(protocol), offsets)


def _in_ppm(protocol: Protocol, offsets: np.ndarray) -> Protocol:
    scanner, design, note = protocol.larmor_mhz, protocol.design_mhz, None
    if protocol.offset_unit == "hz":
        if not scanner:
            raise CestError("The offsets are in Hz, and the scanner's frequency is unknown: give --larmor-mhz.")
        offsets, note = offsets / scanner, f"The offsets were converted from Hz at {scanner:g} MHz."
    elif design and not scanner:
        scanner = design
        note = f"The scanner's frequency is unknown, so the protocol's {design:g} MHz stands for it (--larmor-mhz)."
    elif design and scanner and design != scanner:
        offsets = offsets * design / scanner
        note = f"The offsets were rescaled from the protocol's {design:g} MHz to the scanner's {scanner:g} MHz."
    return replace(protocol, offsets=offsets, larmor_mhz=scanner, notes=(*protocol.notes, *filter(None, [note])))


def acquisition_of(protocol: Protocol) -> dict[str, Any]:
    """The keywords that every kind of scan takes from its protocol."""
    known = {name: getattr(protocol, name) for name in ("larmor_mhz", "b1_ut", "pulse_s", "notes")}
    return known | {"nucleus": protocol.nucleus or "1H"}


def _looks_like_kspace(images: np.ndarray) -> bool:
    if not np.iscomplexobj(images) or min(images.shape[:2]) < 16:
        return False
    power = np.nansum(np.square(abs(images[..., 0]), dtype=float), axis=2)
    center = tuple(slice(n // 2 - n // 16, n // 2 + n // 16 + 1) for n in power.shape)
    return bool(power[center].sum() > 0.5 * power.sum())


def _as_series(stored: Stored, protocol: Protocol, given: ReadOptions) -> Series | ZSpectra:
    offsets = np.asarray(protocol.offsets)
    if stored.data.ndim > 2 and stored.data.shape[-1] > len(offsets) > 1 and stored.data.shape[-1] % len(offsets) == 0:
        frames = stored.data.shape[-1]
        raise CestError(
            f"There are {len(offsets)} offsets but {frames} frames: "
            f"if the list was run {frames // len(offsets)} times over, say so with --offset-repeats."
        )
    scan = Series(stored.data, offsets, stored.affine, m0_frames=protocol.m0_frames, **acquisition_of(protocol))
    if _looks_like_kspace(scan.data):
        raise CestError("Its complex signal is all at the center, as in k-space: reconstruct it with `cestkit recon`.")
    if protocol.normalized:
        if given.m0:
            raise CestError("It is normalized already, so --m0 does not apply.")
        z = ZSpectra(scan.data, offsets, scan.affine, **acquisition_of(protocol))
        keep = scan.saturated if protocol.m0_frames else z.saturated  # in Z, a lone far offset is data
        return z if keep.all() else z.frames(keep)
    m0_source = given.m0 or (None if given.m0_frames else protocol.m0_file)
    if m0_source is None:
        return scan
    m0 = read_stored(m0_source)
    scan = replace(scan, m0=m0.data)
    if not same_grid(scan, Volume(scan.data[..., 0], m0.affine)):
        raise CestError(f"The M0 image {split_source(m0_source)[0].name} is not in the position of the scan.")
    return scan
