"""From files and the user's options to series and spectrum tables."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from cestkit.data.acquisition import PerFrame
from cestkit.data.errors import CestError
from cestkit.data.geometry import Volume, as_map, same_grid
from cestkit.data.identity import Identity, series_checksum
from cestkit.data.keywords import LoadKeywords, LoadTablesKeywords
from cestkit.data.options import with_keywords
from cestkit.data.processing import Processing
from cestkit.data.series import RecoverySeries, Series, ZSpectra
from cestkit.data.table import SpectrumTable
from cestkit.io.options import ReadOptions
from cestkit.io.protocol import acquisition_of, settled_protocol
from cestkit.io.protocol_files import protocol_beside, read_protocol
from cestkit.io.sources import ARRAY_SUFFIXES, Source, first_path, read_stored, source_kind, split_source
from cestkit.io.stored import Protocol, Stored
from cestkit.io.tables.read import StoredTable, counted, read_tables
from cestkit.io.text import blaming

_OTHER_READERS = {"table": "`cestkit fit` or load_tables", "kspace": "`cestkit recon` or load_kspace"}


@with_keywords(ReadOptions)
def load(
    source: Source, *, b1_ut: PerFrame = None, fallback_mhz: float | None = None, **options: Unpack[LoadKeywords]
) -> Series | ZSpectra:
    """Read an image series: a `Series`, or `ZSpectra` if it is normalized.

    The keywords win over a sidecar, which wins over the header.

    Parameters
    ----------
    source : a NIfTI, PAR/REC, MATLAB or NumPy file, a DICOM or ParaVision folder, or a folder or list of volumes.
    b1_ut : the nominal amplitude of the saturation in µT, one for all frames or one for each.
    fallback_mhz : the scanner's frequency, if nothing else gives it.

    Examples
    --------
    >>> ck.load("cest.nii", larmor_mhz=298).grid
    (52, 64, 1)
    """
    given = ReadOptions.checked(**options)
    if reader := _OTHER_READERS.get(source_kind(source)):
        raise CestError(f"{first_path(source).name} holds no images: read it with {reader}.")
    stored = read_stored(source, given.series)
    with blaming(first_path(source)):
        if stored.data.ndim < 3 and first_path(source).suffix.lower() in ARRAY_SUFFIXES:
            raise CestError(
                "It is a vector or a matrix rather than a series of images: read spectra with `cestkit fit` or "
                "load_tables."
            )
        header = stored.protocol.over(Protocol(larmor_mhz=fallback_mhz))
        return _as_series(stored, settled_protocol(header, source, given, b1_ut), given)


@with_keywords(ReadOptions)
def load_tables(
    source: str | Path, *, b1_ut: PerFrame = None, **options: Unpack[LoadTablesKeywords]
) -> list[SpectrumTable]:
    """Read spectra that have no place in space: a table for each sheet.

    Parameters
    ----------
    source : a CSV file, a workbook (`FILE.xlsx::SHEET` for one sheet), or a MATLAB or NumPy matrix.
    b1_ut : the nominal amplitude of the saturation in µT, one for all offsets or one for each.

    Examples
    --------
    >>> tables = ck.load_tables("tubes.csv", normalized=True, larmor_mhz=300)
    """
    given = ReadOptions.checked(**options)
    path, sheet = split_source(source)
    with blaming(path):
        if path.suffix.lower() in ARRAY_SUFFIXES:
            stored = read_stored(source)
            offsets = np.asarray(settled_protocol(stored.protocol, source, given, b1_ut).offsets)
            found = [array_as_table(stored, len(offsets), given.table_layout)]
        else:
            found = read_tables(path, sheet, given.table_layout)
        protocols = [settled_protocol(table.stored.protocol, source, given, b1_ut) for table in found]
        return [
            SpectrumTable(_as_series(table.stored, protocol, given), table.labels, table.conditions)
            for table, protocol in zip(found, protocols, strict=True)
        ]


def load_recovery(source: Source, delays_s: str | tuple[float, ...] | None = None) -> RecoverySeries:
    """Read a saturation- or inversion-recovery series, for `fit_t1`.

    Parameters
    ----------
    source : images in any format that `load` reads.
    delays_s : each frame's delay in seconds, as a list, a text file or a Pulseq file. By default a sidecar's.

    Examples
    --------
    >>> recovery = ck.load_recovery("recovery.nii", delays_s=(0.1, 0.5, 1, 2, 6))
    """
    stored, listed = read_stored(source), read_protocol(delays_s)
    with blaming(first_path(source)):
        if delays_s is None:
            delays = stored.protocol.over(protocol_beside(source)).delays_s
        elif listed.delays_s is None:  # a plain list
            delays = listed.offsets
        else:
            delays = listed.delays_s
        if delays is None:
            raise CestError("The recovery delays are unknown: give `t1_delays_s`.")
        return RecoverySeries(stored.data, delays, stored.affine, Identity(stored.protocol.patient))


def _looks_like_kspace(images: np.ndarray) -> bool:
    """Whether most of a complex signal's power lies in the central eighth of both axes."""
    if not np.iscomplexobj(images) or min(images.shape[:2]) < 16:
        return False
    power = np.nansum(np.square(abs(images[..., 0]), dtype=float), axis=2)
    center = tuple(slice(n // 2 - n // 16, n // 2 + n // 16 + 1) for n in power.shape)
    return bool(power[center].sum() > 0.5 * power.sum())


def _as_series(stored: Stored, protocol: Protocol, given: ReadOptions) -> Series | ZSpectra:
    offsets, frames = np.asarray(protocol.offsets), stored.data.shape[-1]
    if stored.data.ndim > 2 and frames > len(offsets) > 1 and frames % len(offsets) == 0:
        raise CestError(
            f"There are {len(offsets)} offsets but {frames} frames: "
            f"if the list was run {frames // len(offsets)} times over, say so with `offset_repeats`."
        )
    maps = {name: as_map(read_stored(path).data) for name, path in (protocol.map_files or {}).items()}
    masks = {name: maps[name] > 0 for name in ("mask", "left_slab") if name in maps}
    keywords: dict[str, Any] = acquisition_of(protocol) | {
        "noise": maps.get("noise"),
        "denoised": bool(protocol.denoised),
        "processing": Processing(
            **masks,
            corrupt_frames=protocol.corrupt_frames or (),
            leftover=np.array(protocol.leftover or ()),
            methods=protocol.earlier_methods or "",
        ),
    }
    scan = Series(stored.data, offsets, stored.affine, m0_frames=protocol.m0_frames, **keywords)
    checksum = series_checksum(scan.data, protocol.series_header or "")
    keywords["identity"] = Identity(protocol.patient, (protocol.made_from or {}).get(checksum, checksum))
    scan = replace(scan, identity=keywords["identity"])
    if _looks_like_kspace(scan.data):
        raise CestError("Its complex signal is all at the center, as in k-space: reconstruct it with `cestkit recon`.")
    if not protocol.normalized:
        return _with_separate_m0(scan, protocol, given)
    if given.m0:
        raise CestError("It is normalized already, so `m0` does not apply.")
    z = ZSpectra(scan.data, offsets, scan.affine, b0_ppm=maps.get("b0"), **keywords)
    keep = scan.saturated if protocol.m0_frames else z.saturated  # in Z, a lone far offset is data
    return z if keep.all() else z.frames(keep)


def _with_separate_m0(scan: Series, protocol: Protocol, given: ReadOptions) -> Series:
    source = given.m0
    if source is None and not given.m0_frames:
        source = protocol.m0_file
    if source is None:
        return scan
    m0 = read_stored(source)
    scan = replace(scan, m0=m0.data, identity=replace(scan.identity, patient=protocol.patient | m0.protocol.patient))
    if not same_grid(scan, Volume(scan.data[..., 0], m0.affine)):
        raise CestError(f"The M0 image {split_source(source)[0].name} is not in the position of the scan.")
    return scan


def array_as_table(stored: Stored, offset_count: int, layout: str | None) -> StoredTable:
    """The offsets run along the axis that is as long as their list. `layout` settles a square matrix."""
    if stored.data.ndim > 2:
        raise CestError(f"It holds images of the shape {stored.data.shape} rather than a table: read it with load.")
    matrix = np.atleast_2d(stored.data)
    candidates = {"rows": matrix, "columns": matrix.T}
    fitting = [name for name, spectra in candidates.items() if spectra.shape[1] == offset_count]
    if layout:
        fitting = [name for name in fitting if name == layout]
    if not fitting:
        axes = f"its {layout}" if layout else "its rows or its columns"
        raise CestError(f"There are {offset_count} offsets, which do not fit {axes}: the array is {matrix.shape}.")
    if len(fitting) > 1:
        raise CestError("The spectra may be its rows or its columns: give `table_layout` rows or columns.")
    spectra = candidates[fitting[0]]
    labels = {fitting[0].removesuffix("s"): counted(len(spectra))}
    return StoredTable(Stored(spectra[:, None, None], protocol=stored.protocol), labels)
