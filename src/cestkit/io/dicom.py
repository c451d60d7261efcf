"""DICOM folders: classic, Siemens mosaic and enhanced multi-frame.

dcm2niix decodes the pixels and the geometry. It misorders some numberings without a word, so it gets one volume
at a time, in the order that the headers give.
"""

import os
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dcm2niix
import numpy as np
import pydicom

from cestkit.data.errors import CestError
from cestkit.io.dicom_order import Frame, choose_series, read_frames, volumes_in_order
from cestkit.io.dicom_staging import staged
from cestkit.io.nifti import read_nifti
from cestkit.io.stored import Protocol, Stored
from cestkit.io.text import reading

# Ignore the user's saved defaults, and keep the slices together and unrotated.
_OPTIONS = "-g i -m y -x i -b n -z n -f volume"
_SIEMENS_PROTOCOL = (0x0029, 0x1020)


def read_dicom(path: Path, series: int | None) -> Stored:
    with reading(path, "DICOM"):
        frames = read_frames(sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path])
        if not frames:
            raise CestError(f"{path.name or path} holds no DICOM, NIfTI or ParaVision images.")
        volumes = volumes_in_order(choose_series(frames, series))
        with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(min(os.cpu_count() or 1, 4)) as pool:
            jobs = [
                pool.submit(_convert, folder, number, volume)
                for number, (folder, volume) in enumerate(zip(staged(volumes, Path(scratch)), volumes, strict=True))
            ]
            converted = [job.result() for job in jobs]
        data = np.stack([volume.data for volume in converted], -1)
        return Stored(data, converted[0].affine, _protocol(volumes[0][0].header))


def _convert(folder: Path, number: int, volume: tuple[Frame, ...]) -> Stored:
    options = [*_OPTIONS.split(), "-o", str(folder), str(folder)]
    done = subprocess.run([dcm2niix.bin, *options], capture_output=True, check=False)
    results = [read_nifti(result) for result in folder.glob("*.nii")]
    shutil.rmtree(folder)
    if done.returncode or len(results) != 1:
        raise CestError(f"dcm2niix could not convert volume {number + 1}, of {volume[0].path.name}: a file is damaged.")
    data = results[0].data.reshape((*results[0].data.shape, 1)[:3]) if results[0].data.ndim < 4 else np.empty((0, 0, 0))
    if data.shape[2] != len(volume) and not ("MOSAIC" in volume[0].header.get("ImageType", ()) and data.size):
        raise CestError(f"Volume {number + 1} gave {data.shape[2]} of its {len(volume)} slices: a file is damaged.")
    return Stored(np.array(data, np.float32), results[0].affine)


def _protocol(header: pydicom.Dataset) -> Protocol:
    found = {element.keyword: element.value for element in header.iterall() if not element.tag.is_private}
    frequency = found.get("ImagingFrequency") or found.get("TransmitterFrequency")
    nucleus = str(found.get("ImagedNucleus") or found.get("ResonantNucleus") or "")
    siemens = header.get(_SIEMENS_PROTOCOL)
    named = re.search(rb"[\w.-]{1,120}\.seq", siemens.value) if siemens and isinstance(siemens.value, bytes) else None
    return Protocol(
        larmor_mhz=float(np.ravel(frequency)[0]) if frequency else None,
        nucleus="129Xe" if "XE" in nucleus.upper() else None,
        hint=f" Its header names the protocol {named[0].decode()}." if named else None,
    )
