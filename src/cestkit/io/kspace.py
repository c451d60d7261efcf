"""From files and the user's options to k-space."""

from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from cestkit.data.acquisition import PROTON_MHZ_PER_T, PerFrame
from cestkit.data.errors import CestError
from cestkit.data.keywords import LoadKspaceKeywords
from cestkit.data.kspace import KSpace, filled_lines
from cestkit.data.options import with_keywords
from cestkit.io.options import ReadOptions
from cestkit.io.protocol import acquisition_of, settled_protocol
from cestkit.io.sources import first_path, read_stored
from cestkit.io.stored import Protocol, StoredKSpace
from cestkit.io.text import blaming
from cestkit.numerics.fourier import to_images, to_kspace

_OVER_PROTON_FREQUENCY = {"1H": 1.0, "129Xe": 0.27660, "13C": 0.25145}  # xenon as a gas
_NEAR_PROTON_FREQUENCY = 0.8  # of that at the nominal field; the other nuclei lie far below
_MOST_POWER_AT_EDGES = 0.7  # in the outer quarter of the readout, where noise alone puts 0.25
_SLICE_PEAK = 0.5  # of the strongest; three quarters of 2-D slices reach it, and few planes of kz do


@with_keywords(ReadOptions)
def load_kspace(source: str | Path, *, b1_ut: PerFrame = None, **options: Unpack[LoadKspaceKeywords]) -> KSpace:
    """Read centered Cartesian k-space. Empty lines were not sampled.

    Parameters
    ----------
    source : an ISMRMRD or BART file, or an array (kx, ky[, kz], frame[, coil]) in a MATLAB or NumPy file.
    b1_ut : the saturation amplitude in µT, as one number or one for each frame.

    Examples
    --------
    >>> kspace = ck.load_kspace("kspace.cfl")
    """
    given = ReadOptions.checked(**options)
    stored = read_stored(source)
    if not isinstance(stored, StoredKSpace):
        stored = StoredKSpace(stored.data, stored.affine, stored.protocol)
    with blaming(first_path(source)):
        frequency = _larmor_mhz(stored, given.nucleus or stored.protocol.nucleus or "1H")
        protocol = settled_protocol(stored.protocol.over(Protocol(larmor_mhz=frequency)), source, given, b1_ut)
        data, offsets = stored.data, np.asarray(protocol.offsets)
        if data.ndim == 3 or (data.ndim == 4 and data.shape[3] != len(offsets) == data.shape[2]):
            data = data[:, :, None]
        kspace = KSpace(
            data,
            filled_lines(data),
            offsets,
            stored.affine,
            separate_slices=given.third_axis == "slices" or bool(stored.separate_slices),
            noise_covariance=stored.noise_covariance,
            coil_reference=stored.coil_reference,
            image_shape=stored.image_shape,
            m0_frames=protocol.m0_frames,
            **acquisition_of(protocol),
        )
        _check_centered(kspace)
        if given.third_axis is None and stored.separate_slices is None:
            _check_third_axis_is_kz(kspace)
        if stored.image_shape is None or stored.image_shape[0] >= len(kspace.data):
            return kspace
        return _without_oversampling(kspace, stored.image_shape[0])


def _larmor_mhz(stored: StoredKSpace, nucleus: str) -> float | None:
    """ISMRMRD's field is meant for the frequency of protons, but converters also put that of the nucleus there."""
    if nucleus == "1H" or stored.stated_mhz is None:
        return stored.stated_mhz
    if not stored.field_t:
        return None
    if stored.stated_mhz > _NEAR_PROTON_FREQUENCY * PROTON_MHZ_PER_T * stored.field_t:
        return stored.stated_mhz * _OVER_PROTON_FREQUENCY[nucleus]
    return stored.stated_mhz


def _check_centered(kspace: KSpace) -> None:
    power = np.square(abs(kspace.data) / abs(kspace.data).max()).sum((1, 2, 3, 4))
    if np.roll(power, len(power) // 8)[: len(power) // 4].sum() > _MOST_POWER_AT_EDGES * power.sum():
        raise CestError("Its signal lies at the edges, so k-space is not centered: apply fftshift first.")


def _check_third_axis_is_kz(kspace: KSpace) -> None:
    """The signal of a 3-D scan falls steeply away from the center of kz. Slices each have a center of their own."""
    peaks = abs(kspace.data).max((0, 1, 3, 4))
    if len(peaks) > 1 and np.quantile(peaks, 0.25) > _SLICE_PEAK * peaks.max():
        raise CestError(
            f"All {len(peaks)} planes of its third axis are about as strong, as 2-D slices are: "
            "give `third_axis='slices'`, or else `third_axis='kz'`."
        )


def _without_oversampling(kspace: KSpace, length: int) -> KSpace:
    """The scan with only the middle `length` voxels along the readout. Other axes may lack lines, and are cut later."""
    first = len(kspace.data) // 2 - length // 2

    def cropped(data: np.ndarray) -> np.ndarray:
        short = to_kspace(to_images(data, (0,))[first : first + length], (0,))
        # The samples that a partial echo lacks must stay empty.
        at = (np.arange(length) - length // 2) * len(data) / length + len(data) // 2
        acquired = np.flatnonzero(data.reshape(len(data), -1).any(1))
        short[(at < acquired[0]) | (at > acquired[-1])] = 0
        return short

    affine = kspace.affine
    if affine is not None:
        affine = affine.copy()
        affine[:3, 3] += first * affine[:3, 0]
    reference = None if kspace.coil_reference is None else cropped(kspace.coil_reference)
    return replace(kspace, data=cropped(kspace.data), affine=affine, coil_reference=reference)
