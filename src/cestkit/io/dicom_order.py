"""The slice-by-time table of a DICOM series, from its headers alone."""

from collections import Counter, defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.misc import is_dicom

from cestkit.data.errors import CestError
from cestkit.data.identity import Patient, patient_of
from cestkit.io.stored import Role, check_complete, check_size
from cestkit.io.text import reading

_PARTS = {
    "B0": {"B0", "B0 MAP", "B0_MAP", "FIELD_MAP"},
    "phase": {"P", "PHASE"},
    "real": {"R", "REAL"},
    "imaginary": {"I", "IMAGINARY"},
}
"""The words of the image type that mark an image as no magnitude."""
_GE_PART, _GE_PARTS = (0x0043, 0x102F), {1: "phase", 2: "real", 3: "imaginary"}


@dataclass(frozen=True, eq=False)
class Frame:
    """One image: a file, or frame `index` of a multi-frame file.

    `counters` are the temporal position and the acquisition number; 0 is unknown.
    """

    path: Path
    header: pydicom.Dataset
    index: int
    position: tuple[float, ...]
    part: str
    echo: float
    counters: tuple[int, int]
    clock: tuple[str, float]
    instance: int

    @property
    def series(self) -> tuple[int, str]:
        return int(self.header.get("SeriesNumber") or 0), str(self.header.get("SeriesInstanceUID"))

    @property
    def patient(self) -> Patient:
        return patient_of(*map(self.header.get, ("PatientName", "PatientID", "PatientBirthDate")))

    def value(self, *names: str) -> Any:
        """The first of these attributes that the image has, in its functional groups or its file. Else None."""
        return _first_value(_places(self.header, self.index), names)

    @property
    def is_mosaic(self) -> bool:
        """Whether the image is a whole volume in tiles, as Siemens and UIH write them."""
        return any(kind in self.header.get("ImageType", ()) for kind in ("MOSAIC", "VFRAME"))


def read_frames(paths: list[Path]) -> list[Frame]:
    """The images among these files. A second copy of a file is passed over."""
    frames: dict[tuple[Any, ...], Frame] = {}
    for path in paths:
        with reading(path, "DICOM"):
            if path.name.upper() == "DICOMDIR" or not is_dicom(path):
                continue
            header = pydicom.dcmread(path, stop_before_pixels=True)
            if "Rows" not in header:
                continue
            count = check_size((header.Rows, header.Columns, int(header.get("NumberOfFrames") or 1)))
            syntax = header.file_meta.TransferSyntaxUID
            if not (syntax.is_compressed or syntax.is_deflated):
                check_complete(path.stat().st_size, count * header.BitsAllocated // 8)
            for index in range(len(header.get("PerFrameFunctionalGroupsSequence") or [header])):
                frame = _frame(path, header, index)
                file = header.get("SOPInstanceUID") or path  # some anonymizers give all files one UID
                frames.setdefault((file, index, frame.position, frame.counters, frame.instance, frame.series), frame)
    return list(frames.values())


def _places(header: pydicom.Dataset, index: int) -> list[pydicom.Dataset]:
    """Where an attribute of a frame may stand, the most specific first."""
    own = (header.get("PerFrameFunctionalGroupsSequence") or [])[index : index + 1]
    shared = header.get("SharedFunctionalGroupsSequence") or []
    macros = (item for groups in (*own, *shared) for macro in groups if macro.VR == "SQ" for item in macro.value)
    return [*macros, header]


def _first_value(places: list[pydicom.Dataset], names: tuple[str, ...], default: Any = None) -> Any:
    return next((p.get(name) for name in names for p in places if p.get(name) not in (None, "")), default)


def _frame(path: Path, header: pydicom.Dataset, index: int) -> Frame:
    places = _places(header, index)

    def value(*names: str) -> Any:
        return _first_value(places, names, 0)

    kinds = [*list(value("FrameType", "ImageType") or [])[2:], value("ComplexImageComponent")]
    stamp = value("FrameAcquisitionDateTime", "AcquisitionDateTime")
    return Frame(
        path,
        header,
        index,
        position=tuple(round(float(x), 1) for x in value("ImagePositionPatient") or (0, 0, 0)),
        part=_part(header, kinds, str(value("RescaleType"))),
        echo=float(value("EffectiveEchoTime", "EchoTime")),
        counters=(int(value("TemporalPositionIndex", "TemporalPositionIdentifier")), int(value("AcquisitionNumber"))),
        clock=(str(stamp or f"{value('AcquisitionDate')}{value('AcquisitionTime')}"), float(value("TriggerTime"))),
        instance=int(value("InstanceNumber")),
    )


def _part(header: pydicom.Dataset, kinds: list[str], rescale_type: str) -> str:
    """What the image shows. Philips marks some B0 maps only by their unit, and GE has a tag of its own."""
    if rescale_type.lower() == "hz":
        return "B0"
    if str(header.get("Manufacturer")).upper().startswith("GE") and _GE_PART in header:
        code = header[_GE_PART].value
        if isinstance(code, bytes):  # an archive has dropped its type
            code = int.from_bytes(code, "little")
        if code in _GE_PARTS:
            return _GE_PARTS[code]
    return next((part for part, words in _PARTS.items() if words.intersection(kinds)), "magnitude")


def choose_series(frames: list[Frame], number: int | None, role: Role) -> list[Frame]:
    """The frames of the only series, or the magnitudes of the one with this number. A B0 map is picked from among
    the magnitudes that come with it.
    """
    found = Counter((*frame.series, frame.part) for frame in frames)
    listing = ", ".join(
        f"series {series} ({count} {part} images)" for (series, _, part), count in sorted(found.items())
    )
    if role == "b0":
        by_part = ([key for key in found if key[2] == part] for part in ("B0", "phase"))
        chosen = next(filter(None, by_part), list(found))
    else:
        chosen = [key for key in found if number is None or key[::2] == (number, "magnitude")]
    if role != "signal" and len(chosen) != 1:
        raise CestError(f"It holds {listing}: give the map a folder of its own.")
    if role == "signal" and (len(chosen) != 1 or chosen[0][2] != "magnitude"):
        raise CestError(f"It holds {listing}: pick one magnitude series with `series`, or give it a folder of its own.")
    frames = [frame for frame in frames if (*frame.series, frame.part) == chosen[0]]
    if len({frame.echo for frame in frames}) > 1:
        raise CestError("Its series has several echo times: put the files of one echo in a folder of their own.")
    return frames


def volumes_in_order(frames: list[Frame]) -> list[tuple[Frame, ...]]:
    """The frames of each volume, first to last. File names play no part, and instance numbers come last."""
    by_slice = defaultdict(list)
    for frame in frames:  # a mosaic is a whole volume, whose position may follow the head
        by_slice[() if frame.is_mosaic else frame.position].append(frame)
    lengths = {len(column) for column in by_slice.values()}
    if len(lengths) > 1:
        raise CestError(f"Its slices have {min(lengths)} to {max(lengths)} images each, so a file is missing.")
    columns = [_in_time(column) for _, column in sorted(by_slice.items())]
    positions = np.array(list(by_slice), float).reshape(len(by_slice), -1)
    if len(positions) > 2:
        gaps = np.diff(np.sort(positions[:, np.ptp(positions, axis=0).argmax()]))
        if gaps.max() > 1.5 * gaps.min() + 0.1:
            raise CestError("Its slices are unevenly spaced, so one is missing.")
    return list(zip(*columns, strict=True))


def _in_time(column: list[Frame]) -> list[Frame]:
    def when(frame: Frame) -> tuple[Any, ...]:
        return frame.counters, frame.clock, frame.instance, frame.index

    if len(set(map(when, column))) < len(column):
        raise CestError("Two images of one slice have the same time and number, so their order is unknown.")
    column = sorted(column, key=when)
    if (steps := _steps_with_a_gap(column)) is not None:
        raise CestError(f"A volume is missing after volume {steps.argmax() + 1} of the {len(column)} found.")
    return column


def _steps_with_a_gap(column: list[Frame]) -> np.ndarray | None:
    """The steps of the first counter that rises from frame to frame, if they show that a frame is missing."""
    if len(column) < 2:
        return None
    for steps in np.diff([frame.counters for frame in column], axis=0).T:
        if (steps > 0).all():
            return steps if np.ptp(steps) else None
    # Instance numbers may be dealt out in any pattern; only an even one with a hole shows a gap.
    steps = np.diff([frame.instance for frame in column])
    is_even = (steps > 0).all() and np.median(steps) == steps.min() and not (steps % steps.min()).any()
    return steps if is_even and np.ptp(steps) else None
