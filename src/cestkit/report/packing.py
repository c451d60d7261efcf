"""Arrays as short text for the page. `unpack` in viewer.js is the inverse."""

import base64

import numpy as np
from isal import isal_zlib

_LARGEST, _MISSING = 32_000, -32_768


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
    counts = (
        np.where(np.isfinite(rows), np.clip(np.rint(rows / steps), -_LARGEST, _LARGEST), _MISSING).astype(np.int16).T
    )
    if smooth:
        counts = np.diff(counts, axis=1, prepend=np.int16(0))
    folded = np.ascontiguousarray((counts << 1) ^ (counts >> 15), "<i2").view(np.uint8).reshape(-1, 2)
    return base64.b64encode(isal_zlib.compress(folded.T.tobytes(), 1)).decode()
