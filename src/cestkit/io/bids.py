"""What dcm2niix and BIDS say in a sidecar about the values of an image."""

import re
from pathlib import Path
from typing import Any

from cestkit.data.errors import CestError
from cestkit.data.identity import Patient
from cestkit.io.stored import Role, Stored, StoredB0
from cestkit.io.text import read_json

_B0_UNITS = ("ppm", "hz", "rad/s", "rad")


def subject_of(*paths: Path) -> Patient:
    """The labels of files that are named as in BIDS, such as 01 of sub-01_cest.nii."""
    labels = (re.match(r"sub-([^\W_]+)_", path.name) for path in paths)
    return frozenset(("BIDS label", label[1]) for label in labels if label)


def described(stored: Stored, sidecar: Path, role: Role) -> Stored:
    """A B0 map with its unit and echo times. A phase image is refused as a signal."""
    content = read_json(sidecar)
    kinds = content.get("imagetype")
    is_phase = isinstance(kinds, list) and ("PHASE" in kinds or "P" in kinds[2:])
    if role == "signal" and is_phase:
        raise CestError(f"{sidecar.name} marks these images as phases: give the magnitude images.")
    if role != "b0":
        return stored
    unit, stated = None, str(content.get("units", "")).lower()
    if stated in _B0_UNITS:
        unit = stated
    elif is_phase or sidecar.stem.endswith("_phasediff"):
        is_siemens = "siemens" in str(content.get("manufacturer", "siemens")).lower()
        unit = "siemens phase" if is_siemens else "phase"
    return StoredB0(stored.data, stored.affine, stored.protocol, unit, _delta_te_ms(content))


def _delta_te_ms(content: dict[str, Any]) -> float | None:
    first, second = content.get("echotime1"), content.get("echotime2")
    if isinstance(first, int | float) and isinstance(second, int | float) and second > first:
        return 1000 * (second - first)
    return None
