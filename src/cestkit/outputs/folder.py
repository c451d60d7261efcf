"""A results folder that is replaced as a whole or not at all, and never at the cost of a file of the user's.

Files are written into a hidden folder and then moved in. provenance.json comes last and lists them with their
checksums: it marks the results as finished, and tells a later run which files it may remove.
"""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from isal.isal_zlib import crc32

from cestkit import __version__
from cestkit.data.errors import CestError
from cestkit.io.text import write_json
from cestkit.numerics.parallel import parallel_map

PROVENANCE = "provenance.json"
OTHER_SPACES = ("anatomy/", "template/")
"""The inner folders whose maps are not on the scan's grid."""
_STAGE = ".unfinished-cestkit"
_MOVING = ".cestkit-moving.json"
_LOCK = ".cestkit.lock"
_CHUNK_BYTES = 2**20


def finished(folder: Path) -> dict[str, Any] | None:
    """The provenance of the results in this folder, if they are finished and whole."""
    provenance = read_provenance(folder)
    if provenance and all((folder / name).is_file() for name in provenance["files"]):
        return provenance
    return None


def read_provenance(folder: Path) -> dict[str, Any]:
    """The folder's provenance.json if cestkit wrote it, else nothing."""
    return _manifest(folder / PROVENANCE)


def check_free(folder: Path, overwrite: bool, names: Iterable[str] = (), inputs: Iterable[Path] = ()) -> set[str]:
    """Refuse a folder in which new results would cost a file that cestkit may not replace.

    Parameters
    ----------
    overwrite
        Whether earlier results may go. No other file ever does.
    names
        The files to be written, as far as they are known.
    inputs
        Files that must stay, even if cestkit wrote them.

    Returns
    -------
    The names of the earlier results.
    """
    _check_is_no_file(folder)
    provenance = read_provenance(folder)
    if provenance and not overwrite:
        raise CestError(
            f"{folder} already holds results: give `overwrite=True` to replace them, or choose another folder."
        )
    earlier = _listed(folder, provenance) | _listed(folder, _manifest(folder / _MOVING))
    if provenance:
        earlier.add(PROVENANCE)
    protected = {path.resolve() for path in inputs}
    checksums = provenance.get("crc32", {})  # release 0.1.0 stored none
    for name in sorted({*earlier, *names, PROVENANCE}):
        path = folder / name
        if path.resolve() in protected:
            raise CestError(f"{path} is an input, and the results would replace it: choose another folder.")
        if name not in earlier and (obstacle := _in_the_way(folder, name)):
            raise CestError(f"{obstacle} exists, and cestkit did not write it: move it away, or choose another folder.")
        if name in checksums and path.is_file() and _checksum(path) != checksums[name]:
            raise CestError(f"{path} was changed after cestkit wrote it: move it away, or choose another folder.")
    return earlier


@contextmanager
def replacing(
    folder: Path, provenance: dict[str, Any], *, overwrite: bool, inputs: Iterable[Path] = ()
) -> Iterator[Path]:
    """Yield a folder to write into. On success its files take the place of the earlier results in `folder`.

    `provenance` is written when the block ends, so the block may add to it. No other run can write to `folder`
    in the meantime.
    """
    stage = folder / _STAGE
    try:
        with _locked(folder):
            check_free(folder, overwrite)
            shutil.rmtree(stage, ignore_errors=True)  # of a run that was killed
            stage.mkdir()
            try:
                yield stage
                files = sorted(path.relative_to(stage).as_posix() for path in stage.rglob("*") if path.is_file())
                earlier = check_free(folder, overwrite, files, inputs)
                checksums = parallel_map(_checksum, [stage / name for name in files])
                listing = {"files": files, "crc32": dict(zip(files, checksums, strict=True))}
                write_json(stage / PROVENANCE, {"cestkit": __version__} | provenance | listing)
                _move_in(stage, folder, files, earlier)
            finally:
                shutil.rmtree(stage, ignore_errors=True)
    except OSError as error:
        raise CestError(f"The results cannot be written to {folder}: {error.strerror or error}.") from error


def _check_is_no_file(folder: Path) -> None:
    if any(path.exists() and not path.is_dir() for path in (folder, *folder.parents)):
        raise CestError(f"{folder} is a file, or part of its path is, but the results need a folder.")


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    """The system frees the lock of a process that is killed, so none is ever stale."""
    _check_is_no_file(folder)
    folder.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder / _LOCK)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        raise CestError(f"Another run is writing to {folder}: wait for it, or choose another folder.") from None
    try:
        yield
    finally:
        with suppress(OSError):  # Windows deletes no open file; there filelock does it on release
            (folder / _LOCK).unlink()
        lock.release()


def _move_in(stage: Path, folder: Path, files: list[str], earlier: set[str]) -> None:
    """What looks finished goes first and comes last. If this is killed, `_MOVING` tells the next run what is ours."""
    write_json(folder / _MOVING, {"cestkit": __version__, "files": sorted(earlier | set(files))})
    for name in (PROVENANCE, *sorted(earlier, key=lambda name: not name.endswith(".html"))):
        (folder / name).unlink(missing_ok=True)
        for parent in Path(name).parents[:-1]:
            with suppress(OSError):  # it still holds something
                (folder / parent).rmdir()
    for name in (*sorted(files, key=lambda name: name.endswith(".html")), PROVENANCE):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (stage / name).replace(folder / name)
    (folder / _MOVING).unlink()


def _manifest(path: Path) -> dict[str, Any]:
    """Other programs write a provenance.json too. Ours names cestkit's version and lists files."""
    try:
        content = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError, ValueError):
        return {}
    if isinstance(content, dict) and isinstance(content.get("cestkit"), str) and isinstance(content.get("files"), list):
        return content
    return {}


def _listed(folder: Path, manifest: dict[str, Any]) -> set[str]:
    """The files of an earlier run. Nothing outside the folder counts, whatever the list says, and nor does a folder."""
    names = map(str, manifest.get("files", []))
    return {
        name for name in names if folder.resolve() in (folder / name).resolve().parents and (folder / name).is_file()
    }


def _in_the_way(folder: Path, name: str) -> Path | None:
    """Whatever has this name, even a link to nowhere, or a file where its folder should be."""
    if os.path.lexists(folder / name):
        return folder / name
    parents = (folder / parent for parent in Path(name).parents[:-1])
    return next((parent for parent in parents if os.path.lexists(parent) and not parent.is_dir()), None)


def _checksum(path: Path) -> str:
    """CRC-32 shows an edit, and costs next to nothing beside the writing."""
    value = 0
    with path.open("rb") as stream:
        while chunk := stream.read(_CHUNK_BYTES):
            value = crc32(chunk, value)
    return f"{value:08x}"
