"""BART's .cfl files with their .hdr."""

from pathlib import Path

import numpy as np

from cestkit.data.errors import CestError
from cestkit.io.stored import Stored, check_complete, check_size
from cestkit.io.text import read_text, reading


def read_cfl(path: Path) -> Stored:
    """BART has space on axes 0 to 2 and coils on 3. One more axis is the frames, and is put before the coils."""
    header, values = path.with_suffix(".hdr"), path.with_suffix(".cfl")
    with reading(values, "a BART file"):
        lines = [line.strip() for line in read_text(header).splitlines() if line.strip()]
        shape = [int(word) for word in lines[lines.index("# Dimensions") + 1].split()] + [1] * 4
        check_complete(values.stat().st_size, 8 * check_size(shape))
        if shape[0] == 1:
            raise CestError("Its first axis has length 1, which is BART's layout for non-Cartesian data.")
        extra = [length for length in shape[4:] if length > 1]
        if len(extra) > 1:
            raise CestError(f"It has {len(extra)} axes besides space and coils, and only one can be the offsets.")
        data = np.fromfile(values, "<c8", check_size(shape)).reshape(shape[:4] + extra, order="F")
        return Stored(data.swapaxes(3, 4) if extra else data)


def write_cfl(path: Path, kspace: np.ndarray) -> None:
    """(kx, ky, kz, frame, coil), with the frames on BART's axis 5."""
    array = kspace.swapaxes(3, 4)[:, :, :, :, None]
    path.with_suffix(".hdr").write_text(f"# Dimensions\n{' '.join(map(str, array.shape))}\n")
    array.astype("<c8").T.tofile(path.with_suffix(".cfl"))
