"""MATLAB files of version 5 and 7.3."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from pymatreader import read_mat, whosmat

from cestkit.data.errors import CestError
from cestkit.io.stored import Stored, check_size
from cestkit.io.text import reading


def read_matlab(path: Path, name: str | None) -> Stored:
    """The variable or struct field `name`, which may be left out if there is only one variable."""
    with reading(path, "a MATLAB file"), warnings.catch_warnings(action="ignore"):  # of objects that are not wanted
        variable, fields, shape = _find(path, name)
        check_size(shape)
        value = _descend(read_mat(path, variable_names=[variable])[variable], variable, fields)
        # The library drops axes of length 1, which tell a slice from a coil.
        return Stored(value if fields else value.reshape(shape))


def stored_shape(path: Path, name: str | None) -> tuple[int, ...]:
    """The shape of the array. Only a struct has to be read for that."""
    with reading(path, "a MATLAB file"), warnings.catch_warnings(action="ignore"):
        _, fields, shape = _find(path, name)
    return read_matlab(path, name).data.shape if fields else shape


def _find(path: Path, name: str | None) -> tuple[str, list[str], tuple[int, ...]]:
    """The variable that `name` means, the fields to follow in it, and the variable's shape."""
    shapes = {variable: tuple(shape) for variable, shape, _ in whosmat(path) if not variable.startswith(("#", "__"))}
    listing = ", ".join(f"{variable} {shape}" for variable, shape in shapes.items()) or "nothing"
    if name is None and len(shapes) != 1:
        raise CestError(f"{path.name} holds {listing}: pick one as {path.name}::NAME.")
    variable, *fields = (name or next(iter(shapes))).split(".")
    if variable not in shapes:
        raise CestError(f"{path.name} has no variable '{variable}', only {listing}.")
    return variable, fields, shapes[variable]


def _descend(value: Any, name: str, fields: list[str]) -> np.ndarray:
    for field in fields:
        if not isinstance(value, dict) or field not in value:
            known = f", only {', '.join(value)}" if isinstance(value, dict) else ""
            raise CestError(f"{name} has no field '{field}'{known}.")
        value, name = value[field], f"{name}.{field}"
    if isinstance(value, dict):
        raise CestError(f"{name} is a struct with the fields {', '.join(value)}: pick one as ::{name}.FIELD.")
    if isinstance(value, list | str) or np.asarray(value).dtype.kind not in "buifc":
        raise CestError(f"{name} is not an array of numbers.")
    return np.asarray(value)
