"""Arrays as short text for the page. `unpack` in viewer.js is the inverse."""

import base64
from collections.abc import Sequence

import numpy as np
from isal import isal_zlib

_LARGEST, _MISSING = 32_000, -32_768


class Columns:
    """Several (x, y, z) maps, to be packed slice by slice within `mask`, each with its own resolution `steps`."""

    def __init__(self, maps: Sequence[np.ndarray], mask: np.ndarray) -> None:
        self._maps, self._mask = maps, mask
        self.steps = np.array([step_for(values[mask]) for values in maps], np.float32)

    def packed(self, z: int) -> str | None:
        """One slice, or None if there are no maps."""
        if not self._maps:
            return None
        return pack(np.stack([values[:, :, z][self._mask[:, :, z]] for values in self._maps], 1), self.steps)


def step_for(values: np.ndarray) -> float:
    """A power of two that resolves typical values to about 1 in 1000, unless outliers need a coarser one."""
    finite = abs(values[np.isfinite(values)])
    if not finite.any():
        return 1.0
    step = max(np.percentile(finite[:: 1 + len(finite) // 20_000], 95) / 1500, finite.max() / _LARGEST)
    return float(2 ** np.ceil(np.log2(step)))


def pack(rows: np.ndarray, steps: np.ndarray | float, *, smooth: bool = True) -> str:
    """(voxel, column) in whole `steps`, column by column, deflated and in base 64.

    `smooth` columns are stored as differences from the voxel before. The sign goes to the lowest bit, and low and
    high bytes are kept apart, so that small numbers leave a run of zeros.
    """
    whole_steps = np.clip(np.rint(rows / steps), -_LARGEST, _LARGEST)
    counts = np.where(np.isfinite(rows), whole_steps, _MISSING).astype(np.int16).T
    if smooth:
        counts = np.diff(counts, axis=1, prepend=np.int16(0))
    folded = np.ascontiguousarray((counts << 1) ^ (counts >> 15), "<i2").view(np.uint8).reshape(-1, 2)
    return base64.b64encode(isal_zlib.compress(folded.T.tobytes(), 1)).decode()
