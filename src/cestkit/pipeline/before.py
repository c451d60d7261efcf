"""A scan from before an injection. It is put on the grid of the later one, to be aligned and denoised with it."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cestkit.data.errors import CestError
from cestkit.data.geometry import Volume, same_grid
from cestkit.data.kspace import KSpace
from cestkit.data.processing import Processing
from cestkit.data.series import OffsetImages, Series
from cestkit.pipeline.auxiliary import resampled
from cestkit.pipeline.read import Scans

_SETTINGS = {"larmor_mhz": "MHz", "b1_ut": "µT", "saturation_s": "s", "recovery_s": "s"}
_SAME_SETTING = 0.02
"""The share by which a header's rounding or a new adjustment may change a setting."""


def followed_by(scans: Scans, before: OffsetImages) -> Iterator[OffsetImages | KSpace]:
    """The scans, and last the earlier one on their grid, so that it is registered to them and not they to it."""
    later = list(scans) if isinstance(scans, Iterable) else [scans]
    if not later or not isinstance(later[0], OffsetImages) or type(before) is not type(later[0]):
        raise CestError("The scan and `before` must both be images: both raw signal, or both normalized.")
    _check_one_protocol(later[0], before)
    before = _on_grid_of(later[0], before)
    while later:  # handed over, so that the raw images are freed once they are aligned
        yield later.pop(0)
    yield before


def _check_one_protocol(scan: OffsetImages, before: OffsetImages) -> None:
    for name, unit in _SETTINGS.items():
        now, then = getattr(scan, name), getattr(before, name)
        if isinstance(now, float) and isinstance(then, float) and abs(now - then) > _SAME_SETTING * now:
            raise CestError(
                f"The scan has {now:g} {unit} and `before` has {then:g} {unit}, so their difference is not an agent's."
            )


def _on_grid_of(scan: OffsetImages, before: OffsetImages) -> OffsetImages:
    if same_grid(before, scan):
        return before

    def moved(frames: np.ndarray) -> np.ndarray:
        images = [Volume(abs(frame), before.affine) for frame in np.moveaxis(frames, -1, 0)]
        return np.stack([resampled(image, scan, "before") for image in images], -1)

    parts: dict[str, Any] = {
        "data": moved(before.data),
        "affine": scan.affine,
        "noise": None,
        "processing": Processing(),
    }
    if not isinstance(before, Series):
        parts |= {"b0_ppm": None, "applied_ppm": None}
    elif before.m0 is not None:
        parts["m0"] = moved(before.m0)
    return replace(before, **parts)
