"""Regions that were drawn in the report. The viewer's regionfile.js writes and reads the same format."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import BaseModel, Field, NonNegativeInt, PositiveInt, ValidationError

from cestkit.data.errors import CestError
from cestkit.data.geometry import Volume
from cestkit.data.identity import Identity
from cestkit.io.stored import check_size
from cestkit.io.text import blaming, plain_name, read_json

KIND = "cestkit regions"
_Row = tuple[float, float, float, float]


class _Region(BaseModel):
    """Each of `runs` is a row of voxels: x, the first y, the last y, and z."""

    label: Annotated[int, Field(gt=0, lt=2**31)]
    name: str
    runs: list[tuple[NonNegativeInt, NonNegativeInt, NonNegativeInt, NonNegativeInt]]


class _Drawing(BaseModel):
    """`scan` is the `Identity.series` of the scan that it was drawn on."""

    grid: tuple[PositiveInt, PositiveInt, PositiveInt]
    affine: tuple[_Row, _Row, _Row, _Row] | None
    scan: str | None = None
    regions: list[_Region]


@dataclass(frozen=True, eq=False)
class Drawn:
    """A label image on the grid of the scan that it was drawn on, and the name of each label."""

    labels: Volume
    names: dict[int, str]


def is_drawn(source: str | Path) -> bool:
    return Path(source).suffix.lower() == ".json"


def read_drawn(source: str | Path) -> Drawn:
    path = Path(source).expanduser()
    with blaming(path):
        drawing = _validated(read_json(path))
        check_size(drawing.grid)
        labels, names = np.zeros(drawing.grid, np.int32), {}
        for region in drawing.regions:
            if region.label in names:
                raise CestError(f"Two regions have the label {region.label}.")
            names[region.label] = plain_name(region.name) or f"region {region.label}"
            _paint(labels, region)
        affine = None if drawing.affine is None else np.array(drawing.affine)
        return Drawn(Volume(labels, affine, identity=Identity(series=drawing.scan)), names)


def _validated(content: dict[str, object]) -> _Drawing:
    if content.get("kind") != KIND:
        raise CestError('It is not a file of regions, such as the report writes with "Save regions".')
    try:
        return _Drawing.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise CestError(f"It is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None


def _paint(labels: np.ndarray, region: _Region) -> None:
    nx, ny, nz = labels.shape
    for x, first_y, last_y, z in region.runs:
        if not (x < nx and first_y <= last_y < ny and z < nz):
            raise CestError(f"The run {[x, first_y, last_y, z]} of '{region.name}' is not within its grid.")
        run = labels[x, first_y : last_y + 1, z]
        if ((run != 0) & (run != region.label)).any():
            raise CestError(f"'{region.name}' overlaps another region, but a voxel can have only one label.")
        run[:] = region.label
