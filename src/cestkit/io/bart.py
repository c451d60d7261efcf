"""BART's .cfl files with their .hdr."""

from pathlib import Path

import numpy as np

from cestkit.data.errors import CestError
from cestkit.io.stored import StoredKSpace, check_complete, check_size
from cestkit.io.text import read_text, reading

_AXES, _COIL_AXIS, _FRAME_AXIS, _SLICE_AXIS = 16, 3, 5, 13


def read_cfl(path: Path) -> StoredKSpace:
    """BART has space on axes 0 to 2, coils on 3 and 2-D slices on 13. One more axis is the frames.

    Gives (kx, ky, kz or slice, frame, coil); without an axis of frames, axis 3 takes their place.
    """
    header, values = path.with_suffix(".hdr"), path.with_suffix(".cfl")
    with reading(values, "a BART file"):
        lines = [line.strip() for line in read_text(header).splitlines() if line.strip()]
        shape = [int(word) for word in lines[lines.index("# Dimensions") + 1].split()]
        shape += [1] * (_AXES - len(shape))
        samples = check_size(shape)
        check_complete(values.stat().st_size, 8 * samples)
        if shape[0] == 1:
            raise CestError("Its first axis has length 1, which is BART's layout for non-Cartesian data.")
        data = np.fromfile(values, "<c8", samples).reshape(shape, order="F")
        extra = [length for length in shape[_COIL_AXIS + 1 :] if length > 1]
        separate_slices = shape[_SLICE_AXIS] > 1 and shape[2] == 1 and len(extra) == 2
        if separate_slices:
            data = data.swapaxes(2, _SLICE_AXIS)
        elif len(extra) > 1:
            raise CestError(f"It has {len(extra)} axes besides space and coils, and only one can be the offsets.")
        if not extra:
            return StoredKSpace(data.reshape(data.shape[:4]), separate_slices=False)
        data = data.reshape(*data.shape[:4], -1).swapaxes(3, 4)
        return StoredKSpace(data, separate_slices=separate_slices)


def write_cfl(path: Path, kspace: np.ndarray, *, separate_slices: bool = False) -> None:
    """(kx, ky, kz or slice, frame, coil), with the frames on BART's axis 5."""
    array = np.expand_dims(kspace.swapaxes(3, 4), tuple(range(_COIL_AXIS + 1, _FRAME_AXIS)))
    if separate_slices:
        array = np.expand_dims(array, tuple(range(_FRAME_AXIS + 1, _SLICE_AXIS + 1))).swapaxes(2, _SLICE_AXIS)
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
    array.astype("<c8").T.tofile(path.with_suffix(".cfl"))
