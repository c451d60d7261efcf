"""The maps of a results folder, with what they show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

import numpy as np

from cestkit.analyses.registry import QUANTITIES
from cestkit.data.errors import CestError
from cestkit.data.geometry import as_map
from cestkit.data.maps import Map, Quantity, map_named
from cestkit.io.map_sidecar import read_map_sidecar
from cestkit.io.nifti import read_nifti, stored_shape
from cestkit.outputs.folder import OTHER_SPACES

_SUFFIX = ".nii.gz"
_CONTRAST_PLACES = ("contrasts", "analysis")


@dataclass(frozen=True)
class StoredMap:
    """`name` is the file's path in the results folder, without its suffix. `quantity` has this map's own label."""

    name: str
    path: Path
    quantity: Quantity

    def read(self) -> tuple[Map, np.ndarray]:
        """The map and its affine."""
        stored = read_nifti(self.path)
        if stored.affine is None:
            raise CestError(f"{self.path.name} has no position in the patient: run cestkit on the DICOM folder itself.")
        return Map(self.quantity, as_map(stored.data).astype(float)), stored.affine


def chosen_maps(folder: Path, files: Sequence[str], names: Sequence[str]) -> list[StoredMap]:
    """The maps with these names among the folder's `files`. Without names, the contrasts and the field maps."""
    stored = _stored_maps(folder, files)
    wanted = dict.fromkeys(name.strip().replace("\\", "/").removesuffix(_SUFFIX) for name in names)
    if not wanted:
        wanted = dict.fromkeys(_main_maps(stored))
    if not wanted:
        raise CestError(f"{folder} holds no contrast or field map: export the results of `cestkit run` on images.")
    for name in wanted:
        if name not in stored:
            examples = ", ".join(_main_maps(stored) or stored) or "none"
            raise CestError(f"{folder} holds no map '{name}' to export. Its main maps are: {examples}.")
    return [stored[name] for name in wanted]


def _stored_maps(folder: Path, files: Sequence[str]) -> dict[str, StoredMap]:
    found = {}
    for file in files:
        if file.endswith(_SUFFIX) and not file.startswith(OTHER_SPACES) and len(stored_shape(folder / file)) <= 3:
            name = file.removesuffix(_SUFFIX)
            if quantity := _quantity(PurePosixPath(name), read_map_sidecar(folder / file)):
                found[name] = StoredMap(name, folder / file, quantity)
    return found


def _main_maps(stored: dict[str, StoredMap]) -> list[str]:
    """The levels' own contrasts count only where none were combined from them."""
    by_rank = sorted(stored.values(), key=lambda one: one.quantity.rank)
    contrasts = [one.name for one in by_rank if one.quantity.place in _CONTRAST_PLACES]
    combined = [name for name in contrasts if "/" not in name]
    fields = [one.name for one in by_rank if one.quantity.place == "fields" and "/" not in one.name]
    return [*(combined or contrasts), *fields]


def _quantity(name: PurePosixPath, described: tuple[str, str] | None) -> Quantity | None:
    """The name gives the colors, and the sidecar the label and unit. Without a sidecar, the name gives those too."""
    quantity = _declared(name.name)
    if described:
        label, unit = described
        quantity = replace(quantity or Quantity("", "", "", place="viewer"), label=label, unit=unit)
    if quantity is None:
        return None
    label = ", ".join([quantity.label, *name.parts[:-1]])
    return replace(quantity, label=label.replace("{", "{{").replace("}", "}}"))  # a label is a template


def _declared(name: str) -> Quantity | None:
    one = map_named(name, QUANTITIES, np.empty(0))
    if one is None:
        return None
    return replace(one.quantity, label=one.label)
