"""Models as TOML files, of which some come with cestkit as presets."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from cestkit.data.errors import CestError
from cestkit.data.options import Options
from cestkit.io.text import blaming, read_toml

Model = TypeVar("Model", bound=Options)


def presets_in(folder: Path) -> dict[str, Path]:
    """The TOML files there, by name."""
    return {path.stem: path for path in sorted(folder.glob("*.toml"))}


def read_model(kind: type[Model], given: str | Path, presets: Mapping[str, Path], what: str) -> Model:
    """A preset or a TOML file as a `kind` of model, which a message calls `what`. By default it has the file's name."""
    path = presets.get(str(given).strip().lower(), Path(given))
    if not path.is_file():
        raise CestError(f"The {what} '{given}' is neither a preset ({', '.join(presets)}) nor a TOML file.")
    with blaming(path):
        return kind.checked(**{"name": path.stem} | read_toml(path))


def check_line(pool: str, least_width_ppm: float) -> None:
    """For a model's validator: raise `ValueError` for a pool's name or lower bound of its width that cannot be used."""
    if not re.fullmatch(r"\w{1,40}", pool):
        raise ValueError(f"the pool name {pool!r} goes into file names: use letters, digits and _ only")
    if least_width_ppm <= 0:
        raise ValueError(f"the width of {pool} needs a lower bound above 0")
