"""NAME.json beside an image file: its offsets and acquisition."""

from collections.abc import Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, Literal

import numpy as np

from cestkit.data.acquisition import PER_FRAME, TRAIN, Nucleus
from cestkit.data.errors import CestError
from cestkit.data.identity import patient_of, series_checksum
from cestkit.data.kspace import KSpace
from cestkit.data.options import Numbers, Options, PulseShape
from cestkit.data.series import OffsetImages, ZSpectra
from cestkit.io.lists import parse_numbers
from cestkit.io.stored import Protocol, in_mhz
from cestkit.io.text import blaming, read_json, write_json

MAPS = ("noise", "b0", "mask", "left_slab")
"""The maps that may be stored with a series. The key NAME_file names each."""


class _TypedKeys(Options):
    """The keys that users type most. Only these are short and odd enough to tell a misspelling from another key."""

    offsets_ppm: str | Numbers | None = None
    larmor_mhz: float | None = None
    nucleus: Nucleus | None = None
    b1_ut: float | Numbers | None = None
    pulse_s: float | None = None
    m0_frames: str | Numbers | None = None
    m0_file: str | None = None
    normalized: bool | None = None
    delays_s: Numbers | None = None


class _Sidecar(_TypedKeys):
    imagingfrequency: float | None = None  # as BIDS and dcm2niix name it
    offset_unit: Literal["ppm", "hz"] | None = None
    pulse_shape: PulseShape | None = None
    pulses: int | None = None
    duty_cycle: float | None = None
    flip_deg: float | None = None
    saturation_s: float | Numbers | None = None
    recovery_s: float | Numbers | None = None
    time_s: float | Numbers | None = None
    repeat: float | Numbers | None = None
    denoised: bool | None = None
    corrupt_frames: tuple[int, ...] | None = None
    leftover: tuple[tuple[float, ...], ...] | None = None
    earlier_methods: str | None = None
    noise_file: str | None = None
    b0_file: str | None = None
    mask_file: str | None = None
    left_slab_file: str | None = None
    made_from: dict[str, str] | None = None


def sidecar_path(path: Path) -> Path:
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).with_suffix(".json")


def read_sidecar(path: Path) -> Protocol:
    """Other tools' keys are passed over, but one that looks like a misspelling of ours is refused."""
    content = read_json(path)
    with blaming(path):
        for key in content.keys() - _Sidecar.model_fields.keys():
            if close := get_close_matches(key, _TypedKeys.model_fields, 1, 0.75):
                raise CestError(f"The key '{key}' is not known: did you mean '{close[0]}'?")
        given = _Sidecar.checked(**{key: value for key, value in content.items() if key in _Sidecar.model_fields})
        if len({len(mode) for mode in given.leftover or ()}) > 1:
            raise CestError("The rows of 'leftover' must be equally long.")
        offsets, unit = None, None
        if isinstance(given.offsets_ppm, str):
            offsets, unit = parse_numbers(given.offsets_ppm)
        elif given.offsets_ppm is not None:
            offsets = np.array(given.offsets_ppm)
        map_names = {name: getattr(given, f"{name}_file") for name in MAPS}
        return Protocol(
            offsets,
            unit or given.offset_unit,
            larmor_mhz=given.larmor_mhz or in_mhz(given.imagingfrequency),
            m0_frames=frame_indices(given.m0_frames),
            m0_file=given.m0_file and str(path.parent / given.m0_file),
            map_files={name: str(path.parent / file) for name, file in map_names.items() if file} or None,
            patient=patient_of(*map(content.get, ("patientname", "patientid", "patientbirthdate"))),  # from dcm2niix
            made_from=given.made_from,
            earlier_methods=given.earlier_methods,
            **{name: _tuple_as_array(getattr(given, name)) for name in (*PER_FRAME, "delays_s")},
            **given.model_dump(include={*TRAIN, "flip_deg"}),
            **given.model_dump(include={"nucleus", "normalized", "denoised", "corrupt_frames", "leftover"}),
        )


def _tuple_as_array(value: Any) -> Any:
    return np.array(value) if isinstance(value, tuple) else value


def frame_indices(frames: str | tuple[float, ...] | None) -> tuple[int, ...] | None:
    """The M0 frames from numbers or typed text, in which a comma can only separate."""
    if isinstance(frames, str):
        values = tuple(parse_numbers(frames.replace(",", " "))[0].tolist())
    else:
        values = frames or ()
    if any(value % 1 or abs(value) > 1e6 for value in values):
        raise CestError(f"The M0 frames must be whole numbers, counted from 0, not {frames}.")
    return tuple(map(int, values)) or None


def check_replaceable(image_path: Path) -> None:
    """Refuse to write beside another program's sidecar: the user named the image, and not that file."""
    path = sidecar_path(image_path)
    if path.exists() and not read_json(path).keys() <= _Sidecar.model_fields.keys():
        raise CestError(f"{path} is another program's, and the sidecar would replace it: choose another name.")


def write_sidecar(image_path: Path, scan: OffsetImages | KSpace, files: Mapping[str, str] | None = None) -> None:
    """`files` are the names of the M0 image and of the `MAPS` that lie beside the image, by their keys."""
    content: dict[str, Any] = {"offsets_ppm": scan.offsets_ppm.tolist(), "offset_unit": "ppm"}
    content |= {name: np.asarray(value).tolist() for name, value in scan.acquisition.items() if name != "identity"}
    content |= {"normalized": isinstance(scan, ZSpectra), "m0_frames": getattr(scan, "m0_frames", None)}
    if isinstance(scan, OffsetImages):
        content |= {"denoised": scan.denoised or None, "corrupt_frames": scan.processing.corrupt_frames or None}
        content["leftover"] = scan.processing.leftover.tolist() or None
        content["earlier_methods"] = scan.processing.methods or None
        if scan.identity.series:  # tied to these images, since sidecars get copied to other scans for their offsets
            content["made_from"] = {series_checksum(scan.data): scan.identity.series}
    content |= files or {}
    write_json(sidecar_path(image_path), {key: value for key, value in content.items() if value is not None})
