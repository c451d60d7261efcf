"""Copies of a DICOM series that leave dcm2niix nothing to get wrong: a folder a volume, renumbered, plainly scaled."""

from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path

import numpy as np
import pydicom
from pydicom.encaps import encapsulate, generate_frames
from pydicom.uid import ExplicitVRLittleEndian

from cestkit.io.dicom_order import Frame

_PHILIPS_SCALE_SLOPE, _PHILIPS_FRAME = (0x2005, 0x100E), (0x2005, 0x140F)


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
