"""A results folder that is replaced as a whole or not at all, and never at the cost of an input.

Files are written into a hidden folder and then moved in. provenance.json comes last and lists them: it marks the
results as finished, and tells a later run what to remove.
"""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from cestkit import __version__
from cestkit.data.errors import CestError
from cestkit.io.text import read_json, write_json

PROVENANCE = "provenance.json"
_STAGE, _MOVING = ".unfinished-", ".moving.json"


def finished(folder: Path) -> dict[str, Any] | None:
    """The provenance of the results in this folder, if they are finished and whole."""
    with suppress(CestError):
        provenance = read_json(folder / PROVENANCE)
        if all((folder / name).is_file() for name in provenance.get("files", ["?"])):
            return provenance
    return None


def check_free(folder: Path, overwrite: bool) -> None:
    if any(path.exists() and not path.is_dir() for path in (folder, *folder.parents)):
        raise CestError(f"{folder} is a file or lies under one, and the results need a folder.")
    if not overwrite and (folder / PROVENANCE).exists():
        raise CestError(f"{folder} already holds results: give --overwrite to replace them, or another -o.")


@contextmanager
def replacing(
    folder: Path, provenance: dict[str, Any], *, overwrite: bool, inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """Yield a folder to write into. On success its files take the place of the earlier results in `folder`.

    `provenance` is written when the block ends, so the block may add to it.
    """
    check_free(folder, overwrite)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for abandoned in folder.glob(f"{_STAGE}*"):
            shutil.rmtree(abandoned, ignore_errors=True)
        with tempfile.TemporaryDirectory(prefix=_STAGE, dir=folder) as name:
            stage = Path(name)
            yield stage
            files = sorted(path.relative_to(stage).as_posix() for path in stage.rglob("*") if path.is_file())
            write_json(stage / PROVENANCE, {"cestkit": __version__} | provenance | {"files": files})
            _move_in(stage, folder, files, overwrite, {path.resolve() for path in inputs})
    except OSError as error:
        raise CestError(f"The results cannot be written to {folder}: {error.strerror or error}.") from error


def _move_in(stage: Path, folder: Path, files: list[str], overwrite: bool, inputs: set[Path]) -> None:
    earlier = _listed(folder, PROVENANCE) | _listed(folder, _MOVING)
    for name in sorted(earlier | set(files)):
        if (folder / name).resolve() in inputs:
            raise CestError(f"{folder / name} is an input, and the results would replace it: give another -o.")
        if name not in earlier and not overwrite and (folder / name).exists():
            raise CestError(f"{folder / name} exists: give --overwrite to replace it, or another -o.")
    write_json(folder / _MOVING, {"files": sorted(earlier | set(files))})
    for name in (PROVENANCE, *sorted(earlier, key=lambda name: not name.endswith(".html"))):
        (folder / name).unlink(missing_ok=True)
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):  # it still holds something
                (folder / parent).rmdir()
    for name in (*sorted(files, key=lambda name: name.endswith(".html")), PROVENANCE):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).replace(folder / name)
    (folder / _MOVING).unlink()


def _listed(folder: Path, manifest: str) -> set[str]:
    """The files of an earlier run. Nothing outside the folder counts, whatever the list says."""
    try:
        names = json.loads((folder / manifest).read_bytes())["files"]
        return {name for name in names if folder.resolve() in (folder / name).resolve().parents}
    except (OSError, ValueError, KeyError, TypeError):
        return set()
