"""NAME.json beside a map: what it shows and in which unit, under the keys that BIDS uses."""

from pathlib import Path
from typing import Any

from cestkit.data.errors import CestError
from cestkit.io.sidecar import sidecar_path
from cestkit.io.text import read_json, write_json


def write_map_sidecar(image_path: Path, description: str, unit: str, **more: Any) -> None:
    write_json(sidecar_path(image_path), {"Description": description, "Units": unit} | more)


def read_map_sidecar(image_path: Path) -> tuple[str, str] | None:
    """The map's description and unit, or None if they are not stored, as in results of release 0.1.0."""
    path = sidecar_path(image_path)
    content = read_json(path) if path.is_file() else {}
    if "units" not in content:
        return None
    description, unit = content.get("description"), content["units"]
    if not (isinstance(description, str) and isinstance(unit, str)):
        raise CestError(f"{path.name} must give Description and Units as text.")
    return description, unit
