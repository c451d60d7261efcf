"""NumPy files."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from cestkit.data.errors import CestError
from cestkit.io.stored import Stored, check_complete, check_size
from cestkit.io.text import reading


def read_numpy(path: Path, name: str | None) -> Stored:
    """A .npy file, or the array `name` of a .npz file, which may be left out if there is only one."""
    with _opened(path, name) as (stream, size):
        return _read(stream, size)


def stored_shape(path: Path, name: str | None) -> tuple[int, ...]:
    with _opened(path, name) as (stream, _):
        return _header(stream)[0]


@contextmanager
def _opened(path: Path, name: str | None) -> Iterator[tuple[IO[bytes], int]]:
    """The array's stream, and its length in bytes."""
    with reading(path, "a NumPy file"):
        if path.suffix.lower() == ".npy":
            with path.open("rb") as stream:
                yield stream, path.stat().st_size
            return
        with zipfile.ZipFile(path) as archive:
            entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
            name = next(iter(entries)) if name is None and len(entries) == 1 else name
            if name not in entries:
                listing = ", ".join(f"{key} {_header(archive.open(entry))[0]}" for key, entry in entries.items())
                raise CestError(f"{path.name} holds {listing}: pick one as {path.name}::NAME.")
            with archive.open(entries[name]) as member:
                yield member, entries[name].file_size


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    reader = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = reader(stream)
    return shape, dtype


def _read(stream: IO[bytes], size: int) -> Stored:
    shape, dtype = _header(stream)
    if dtype.kind not in "buifc":
        raise CestError("It does not hold an array of numbers.")
    check_complete(size, stream.tell() + check_size(shape) * dtype.itemsize)
    stream.seek(0)
    return Stored(npy.read_array(stream, allow_pickle=False))
