"""DICOM folders: classic, mosaic and enhanced multi-frame.

dcm2niix decodes the pixels and the geometry. It misorders some numberings without a word, so it gets one volume
at a time, in the order that the headers give.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import dcm2niix
import numpy as np
import pydicom
from pydicom.encaps import encapsulate, generate_frames
from pydicom.uid import ExplicitVRLittleEndian

from cestkit.data.errors import CestError
from cestkit.io.dicom_order import Frame, choose_series, read_frames, volumes_in_order
from cestkit.io.nifti import read_nifti
from cestkit.io.stored import Protocol, Role, Stored, StoredB0, in_mhz, nucleus_named
from cestkit.io.text import reading

# Ignore the user's saved defaults, and keep the slices together and unrotated.
_OPTIONS = "-g i -m y -x i -b n -z n -f volume"
_MOST_CONVERTERS = 4
_SIEMENS_PROTOCOL = ((0x0029, 0x1020), (0x0021, 0x1019))  # up to the software VE, and from XA on
_PHILIPS_SCALE_SLOPE, _PHILIPS_FRAME = (0x2005, 0x100E), (0x2005, 0x140F)


def read_dicom(path: Path, series: int | None, role: Role) -> Stored:
    with reading(path, "DICOM"):
        frames = _frames_under(path)
        if not frames:
            raise CestError(f"{path.name or path} holds no DICOM, NIfTI, PAR/REC or ParaVision images.")
        volumes = volumes_in_order(choose_series(frames, series, role))
        converters = min(os.cpu_count() or 1, _MOST_CONVERTERS)
        with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(converters) as pool:
            folders = staged(volumes, Path(scratch), displayed=role != "signal")
            jobs = [
                pool.submit(_convert, folder, number, volume)
                for number, (folder, volume) in enumerate(zip(folders, volumes, strict=True))
            ]
            converted = [job.result() for job in jobs]
        data = np.stack([volume.data for volume in converted], -1)
        first, protocol = volumes[0][0], _protocol(volumes)
        if role == "b0":
            return StoredB0(data, converted[0].affine, protocol, _b0_unit(first), _delta_te_ms(first))
        return Stored(data, converted[0].affine, protocol)


def read_first_volume(path: Path, series: int | None) -> tuple[Stored, tuple[Frame, ...]]:
    """The volume that gives a series its geometry, and the frames that it is made of."""
    with reading(path, "DICOM"):
        frames = _frames_under(path)
        if not frames:
            raise CestError(f"{path.name or path} holds no DICOM images.")
        volumes = volumes_in_order(choose_series(frames, series, "signal"))
        with tempfile.TemporaryDirectory() as scratch:
            (folder,) = staged(volumes[:1], Path(scratch), displayed=False)
            return replace(_convert(folder, 0, volumes[0]), protocol=_protocol(volumes)), volumes[0]


def _frames_under(path: Path) -> list[Frame]:
    if not path.is_dir():
        return read_frames([path])
    return read_frames(sorted(file for file in path.rglob("*") if file.is_file()))


def _convert(folder: Path, number: int, volume: tuple[Frame, ...]) -> Stored:
    options = [*_OPTIONS.split(), "-o", str(folder), str(folder)]
    done = subprocess.run([dcm2niix.bin, *options], capture_output=True, check=False)
    results = [read_nifti(result) for result in folder.glob("*.nii")]
    shutil.rmtree(folder)
    if done.returncode or len(results) != 1:
        raise CestError(f"dcm2niix could not convert volume {number + 1}, of {volume[0].path.name}: a file is damaged.")
    data = np.atleast_3d(results[0].data)
    has_every_slice = data.shape[2] == len(volume) or volume[0].is_mosaic
    if data.ndim > 3 or not has_every_slice:
        raise CestError(f"Volume {number + 1} did not give its {len(volume)} slices: a file is damaged.")
    return Stored(np.array(data, np.float32), results[0].affine)


def _protocol(volumes: list[tuple[Frame, ...]]) -> Protocol:
    header = volumes[0][0].header
    patient = frozenset().union(*(volume[0].patient for volume in volumes))
    uids = sorted(str(frame.header.get("SOPInstanceUID")) for frame in volumes[0])
    found = {element.keyword: element.value for element in header.iterall() if not element.tag.is_private}
    frequency = found.get("ImagingFrequency") or found.get("TransmitterFrequency")
    nucleus = str(found.get("ImagedNucleus") or found.get("ResonantNucleus") or "")
    named = re.search(rb"[\w.-]{1,120}\.seq", _siemens_protocol(header))
    return Protocol(
        larmor_mhz=in_mhz(float(np.ravel(frequency)[0])) if frequency else None,
        nucleus=nucleus_named(nucleus),
        hint=f" Its header names the protocol {named[0].decode()}." if named else None,
        patient=patient,
        series_header=json.dumps([volumes[0][0].series, uids, sorted(patient)]),
    )


def _siemens_protocol(header: pydicom.Dataset) -> bytes:
    values = (element.value for element in header.iterall() if element.tag in _SIEMENS_PROTOCOL)
    return b"".join(value for value in values if isinstance(value, bytes))


def _b0_unit(frame: Frame) -> str | None:
    if frame.part == "phase" and "SIEMENS" in str(frame.header.get("Manufacturer")).upper():
        return "siemens phase"
    return {"phase": "phase", "B0": "hz"}.get(frame.part)


def _delta_te_ms(frame: Frame) -> float | None:
    """Siemens' field mapping has two echoes, whose times its protocol lists in µs.

    Other sequences list as many, but their phase images are of one echo each.
    """
    protocol = _siemens_protocol(frame.header)
    times_us = dict(re.findall(rb"^alTE\[([01])\]\s*=\s*(\d+)", protocol, re.MULTILINE))
    if b"field_mapping" not in protocol or len(times_us) != 2:
        return None
    return (int(times_us[b"1"]) - int(times_us[b"0"])) / 1000


def staged(volumes: list[tuple[Frame, ...]], scratch: Path, *, displayed: bool) -> Iterator[Path]:
    """Write each volume into a new folder under `scratch`, and yield that folder.

    `displayed` asks for the values that a Philips console shows, in which its maps have their unit.
    """
    read = lru_cache(1)(pydicom.dcmread)  # a multi-frame file may hold every volume
    for number, volume in enumerate(volumes):
        folder = scratch / str(number)
        folder.mkdir()
        for count, path in enumerate(dict.fromkeys(frame.path for frame in volume), 1):
            file: pydicom.Dataset = read(path)
            if "PerFrameFunctionalGroupsSequence" in file:
                file = _only_frames(file, [frame.index for frame in volume if frame.path == path], displayed)
            else:
                _fold_in_scale_slope(file, file, displayed)
            file.InstanceNumber = count
            if file.file_meta.TransferSyntaxUID.is_deflated:  # which dcm2niix does not read
                file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
            file.save_as(folder / f"{count}.dcm")
        yield folder


def _only_frames(source: pydicom.Dataset, indices: list[int], displayed: bool) -> pydicom.Dataset:
    """Some frames of a multi-frame file as a file of their own."""
    part, count = pydicom.Dataset(), int(source.NumberOfFrames)
    own = ("PixelData", "NumberOfFrames", "InstanceNumber", "PerFrameFunctionalGroupsSequence")
    part.update({e.tag: e for e in source if e.keyword not in own and e.tag != _PHILIPS_SCALE_SLOPE})
    part.file_meta, part.preamble, part.NumberOfFrames = source.file_meta, source.preamble, len(indices)
    part.PerFrameFunctionalGroupsSequence = [source.PerFrameFunctionalGroupsSequence[i] for i in indices]
    for groups in part.PerFrameFunctionalGroupsSequence:
        if _PHILIPS_FRAME in groups and "PixelValueTransformationSequence" in groups:
            _fold_in_scale_slope(groups.PixelValueTransformationSequence[0], groups[_PHILIPS_FRAME][0], displayed)
            del groups[_PHILIPS_FRAME]
            groups.pop("RealWorldValueMappingSequence", None)
    if source.file_meta.TransferSyntaxUID.is_compressed:
        images = list(generate_frames(source.PixelData, number_of_frames=count))
        part.add_new("PixelData", "OB", encapsulate([images[i] for i in indices]))
    else:
        size = source.Rows * source.Columns * source.BitsAllocated // 8
        part.add_new("PixelData", "OW", b"".join(source.PixelData[i * size : (i + 1) * size] for i in indices))
    return part


def _fold_in_scale_slope(rescale: pydicom.Dataset, private: pydicom.Dataset, displayed: bool) -> None:
    """Philips' true signal is (stored * slope + intercept) / (slope * scale slope).

    dcm2niix would apply the first slice's scale slope to all, but it does follow each slice's rescale slope.
    """
    if _PHILIPS_SCALE_SLOPE not in private:
        return
    value = private[_PHILIPS_SCALE_SLOPE].value
    del private[_PHILIPS_SCALE_SLOPE]
    scale = float(np.frombuffer(value, "<f4")[0] if isinstance(value, bytes) else value or 0)
    if scale and not displayed:
        slope, intercept = float(rescale.get("RescaleSlope") or 1), float(rescale.get("RescaleIntercept") or 0)
        rescale.RescaleSlope, rescale.RescaleIntercept = f"{1 / scale:.9g}", f"{intercept / (slope * scale):.9g}"
        rescale.pop("RealWorldValueMappingSequence", None)
