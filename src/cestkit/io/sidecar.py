"""NAME.json beside an image file: its offsets and acquisition."""

from difflib import get_close_matches
from pathlib import Path

import numpy as np

from cestkit.data.acquisition import Nucleus
from cestkit.data.errors import CestError
from cestkit.data.kspace import KSpace
from cestkit.data.options import Numbers, Options
from cestkit.data.series import OffsetImages, ZSpectra
from cestkit.io.lists import parse_numbers
from cestkit.io.stored import Protocol, in_mhz
from cestkit.io.text import blaming, read_json, write_json


class _Sidecar(Options):
    offsets_ppm: str | Numbers | None = None
    larmor_mhz: float | None = None
    nucleus: Nucleus | None = None
    b1_ut: float | None = None
    pulse_s: float | None = None
    m0_frames: str | Numbers | None = None
    m0_file: str | None = None
    normalized: bool | None = None
    delays_s: Numbers | None = None
    imagingfrequency: float | None = None  # as BIDS and dcm2niix name it


def sidecar_path(path: Path) -> Path:
    return (path.with_suffix("") if path.suffix.lower() == ".gz" else path).with_suffix(".json")


def read_sidecar(path: Path) -> Protocol:
    """Other tools' keys are passed over, but one that looks like a misspelling of ours is refused."""
    content = read_json(path)
    with blaming(path):
        for key in content.keys() - _Sidecar.model_fields.keys():
            if close := get_close_matches(key, list(_Sidecar.model_fields)[:-1], 1, 0.75):
                raise CestError(f"The key '{key}' is not known: did you mean '{close[0]}'?")
        given = _Sidecar.checked(**{key: value for key, value in content.items() if key in _Sidecar.model_fields})
        offsets = given.offsets_ppm
        return Protocol(
            None if offsets is None else parse_numbers(offsets)[0] if isinstance(offsets, str) else np.array(offsets),
            larmor_mhz=given.larmor_mhz or in_mhz(given.imagingfrequency),
            m0_frames=frame_indices(given.m0_frames),
            m0_file=given.m0_file and str(path.parent / given.m0_file),
            delays_s=None if given.delays_s is None else np.array(given.delays_s),
            **given.model_dump(include={"nucleus", "b1_ut", "pulse_s", "normalized"}),
        )


def frame_indices(frames: str | tuple[float, ...] | None) -> tuple[int, ...] | None:
    values = parse_numbers(frames.replace(",", " "))[0].tolist() if isinstance(frames, str) else frames or ()
    if any(value % 1 or abs(value) > 1e6 for value in values):
        raise CestError(f"The M0 frames must be whole numbers, counted from 0, not {frames}.")
    return tuple(map(int, values)) or None


def check_replaceable(image_path: Path) -> None:
    """Refuse to write beside another program's sidecar: the user named the image, and not that file."""
    path = sidecar_path(image_path)
    if path.exists() and not read_json(path).keys() <= _Sidecar.model_fields.keys():
        raise CestError(f"{path} is another program's, and the sidecar would replace it: choose another name.")


def write_sidecar(image_path: Path, scan: OffsetImages | KSpace, m0_file: str | None = None) -> None:
    content = {"offsets_ppm": scan.offsets_ppm.tolist(), **scan.acquisition}
    content |= {
        "normalized": isinstance(scan, ZSpectra),
        "m0_frames": getattr(scan, "m0_frames", None),
        "m0_file": m0_file,
    }
    write_json(sidecar_path(image_path), {key: value for key, value in content.items() if value is not None})
