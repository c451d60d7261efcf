"""From files and the user's options to k-space."""

from pathlib import Path
from typing import Any

import numpy as np

from cestkit.data.errors import CestError
from cestkit.data.kspace import KSpace, filled_lines
from cestkit.io.options import ReadOptions
from cestkit.io.protocol import acquisition_of, settled_protocol
from cestkit.io.sources import first_path, read_stored
from cestkit.io.text import blaming


def load_kspace(source: str | Path, *, b1_ut: float | None = None, **options: Any) -> KSpace:
    """Read centered Cartesian k-space from an ISMRMRD, BART, MATLAB or NumPy file. Empty lines were not sampled."""
    given = ReadOptions.checked(**options)
    stored = read_stored(source)
    with blaming(first_path(source)):
        protocol = settled_protocol(stored.protocol, source, given, b1_ut)
        data, offsets = stored.data, np.asarray(protocol.offsets)
        if data.ndim == 3 or (data.ndim == 4 and data.shape[3] != len(offsets) == data.shape[2]):
            data = data[:, :, None]
        kspace = KSpace(
            data, filled_lines(data), offsets, stored.affine, m0_frames=protocol.m0_frames, **acquisition_of(protocol)
        )
        power = np.square(abs(kspace.data)).sum((1, 2, 3, 4))
        if np.roll(power, len(power) // 8)[: len(power) // 4].sum() > 0.7 * power.sum():
            raise CestError("Its signal lies at the edges, so k-space is not centered: apply fftshift first.")
        return kspace
