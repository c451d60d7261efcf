"""CSF, gray matter and white matter, told apart by their T1 or by their magnetization transfer.

Both 1 / T1 and the transfer are about linear in a voxel's shares of the tissues. So the border between two classes,
where a voxel is half of each, lies midway between their values.
"""

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.casorati import from_casorati, to_casorati
from cestkit.data.errors import UnsupportedError
from cestkit.data.geometry import map_on
from cestkit.data.series import ZSpectra, require_spectra
from cestkit.numerics.regrid import takes_volumes
from cestkit.segmentation.shading import Polynomials, envelope_weights

TISSUE_NAMES = {1: "CSF", 2: "gray matter", 3: "white matter"}
_MT_PPM = (6.0, 20.0)
_LEAST_TRANSFER = 0.01
_SHADING_DEGREE, _SHADING_DEGREE_WITH_B1, _ROUNDS = 4, 1, 10
_SOLID_SHARE = 0.3
"""Of the median. Less is mostly fluid."""
_ROWS_FOR_SHADING = 10_000
_CSF_TRANSFER = 0.25
"""Of that of gray matter. It is not zero, since direct saturation and the tissue around it add some."""
_CSF_T1_S = 4.3
"""It hardly depends on the field."""
_PLAUSIBLE_T1_S = (0.2, 20)


@takes_volumes
def label_tissue(
    z: ZSpectra, mask: ArrayLike, *, b1_rel: ArrayLike | None = None, t1_s: ArrayLike | None = None
) -> np.ndarray:
    """(x, y, z) labels in the brain `mask`: 1 CSF, 2 gray matter, 3 white matter. Lesions get no label of their own.

    1 / Z - 1 at 6 to 20 ppm from water is lowest in CSF and highest in white matter, times a smooth factor from
    B1. That factor is taken from the white matter; a B1 map helps but is not needed.

    Parameters
    ----------
    z : spectra with offsets in that range, unless there is a T1 map.
    mask : (x, y, z) the brain.
    b1_rel : (x, y, z) B1 over its nominal value.
    t1_s : (x, y, z) T1 in seconds. It decides wherever it is known. Its gaps get 0 if the spectra cannot fill them.

    Examples
    --------
    >>> gray_matter = ck.label_tissue(z, mask) == 2
    """
    require_spectra(z, "Tissue labeling")
    voxels = z.usable(mask)
    b1_map = None if b1_rel is None else map_on(z.grid, b1_rel, "B1 map")
    labels = np.zeros(z.grid, np.uint8)
    if t1_s is not None:
        t1 = map_on(z.grid, t1_s, "T1 map")
        known = voxels & (t1 > _PLAUSIBLE_T1_S[0]) & (t1 < _PLAUSIBLE_T1_S[1])
        if known.any():
            labels[known] = _by_t1(t1[known])
    gaps = voxels & (labels == 0)
    if gaps.any():
        try:
            labels[gaps] = from_casorati(_by_transfer(z, voxels, b1_map), voxels, 0)[gaps]
        except UnsupportedError:
            if not labels.any():
                raise
    return labels


def transfer_of(z: ZSpectra, voxels: np.ndarray) -> np.ndarray:
    """(voxel,) 1 / Z - 1 far from water, at least a little above zero. Unsupported without such offsets, or any MT."""
    wings = (abs(z.offsets_ppm) >= _MT_PPM[0] - 0.05) & (abs(z.offsets_ppm) <= _MT_PPM[1] + 0.05)
    if not wings.any():
        raise UnsupportedError(
            f"Tissue segmentation needs a T1 map, or offsets {_MT_PPM[0]:g} to {_MT_PPM[1]:g} ppm from water: give "
            "`t1_map`."
        )
    in_wings = np.mean([to_casorati(z.data[..., frame], voxels) for frame in np.flatnonzero(wings)], axis=0)
    transfer = 1 / np.maximum(in_wings, 0.05) - 1
    if np.median(transfer) < _LEAST_TRANSFER:
        raise UnsupportedError("The spectra show no magnetization transfer, so they are not those of a brain.")
    return np.asarray(np.maximum(transfer, _LEAST_TRANSFER / 100))


def transfer_shading(transfer: np.ndarray, voxels: np.ndarray, b1_rel: np.ndarray | None = None) -> np.ndarray:
    """(voxel,) the smooth factor from B1 in a brain's `transfer_of`: what white matter would have in each place.

    Nothing has more transfer than white matter, so this is the upper envelope. A fit through the middle would take
    the cortex's place at the rim for shading.
    """
    solid = np.flatnonzero(transfer > _SOLID_SHARE * np.median(transfer))
    some = solid[:: 1 + len(solid) // _ROWS_FOR_SHADING]
    logs = np.log(transfer[some])
    if b1_rel is None:
        polynomials = Polynomials(voxels, _SHADING_DEGREE)
        return np.asarray(np.exp(polynomials.sum(envelope_weights(logs, polynomials.terms(some)))))
    polynomials = Polynomials(voxels, _SHADING_DEGREE_WITH_B1)
    log_b1 = np.log(np.clip(np.nan_to_num(to_casorati(b1_rel, voxels), nan=1), 0.1, 3))
    weights = envelope_weights(logs, np.column_stack([polynomials.terms(some), log_b1[some]]))
    return np.asarray(np.exp(polynomials.sum(weights[:-1]) + float(weights[-1]) * log_b1))


def _by_t1(t1_s: np.ndarray) -> np.ndarray:
    rates = 1 / t1_s
    gray, white = _gray_and_white(rates)
    return _nearest_class(rates, 1 / _CSF_T1_S, gray, white)


def _by_transfer(z: ZSpectra, voxels: np.ndarray, b1_rel: np.ndarray | None) -> np.ndarray:
    transfer = transfer_of(z, voxels)
    even = transfer / transfer_shading(transfer, voxels, b1_rel)
    gray, white = _gray_and_white(even)
    return _nearest_class(even, _CSF_TRANSFER * gray, gray, white)


def _nearest_class(values: np.ndarray, csf: float, gray: float, white: float) -> np.ndarray:
    return np.asarray(1 + (values > (csf + gray) / 2).astype(np.uint8) + (values > (gray + white) / 2))


def _gray_and_white(values: np.ndarray) -> tuple[float, float]:
    """The levels of the two tissues among positive values, of which white matter has the higher."""
    logs = np.log(values[values > _SOLID_SHARE * np.median(values)])
    gray, white = np.percentile(logs, [25, 80])
    for _ in range(_ROUNDS):
        is_white = logs > np.logaddexp(gray, white) - np.log(2)
        # Voxels part CSF, and lesions, would drag the levels down.
        pure = abs(logs - np.where(is_white, white, gray)) < 0.6 * (white - gray)
        if not (pure & is_white).any() or not (pure & ~is_white).any():
            raise UnsupportedError("Gray and white matter cannot be told apart.")
        gray, white = logs[pure & ~is_white].mean(), logs[pure & is_white].mean()
    return float(np.exp(gray)), float(np.exp(white))
