"""A scan from before an injection. It is aligned and denoised with the later one, and then goes its own way."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from cestkit.data.errors import CestError
from cestkit.data.geometry import Volume, same_grid
from cestkit.data.handover import Handover
from cestkit.data.kspace import KSpace
from cestkit.data.series import OffsetImages, Series
from cestkit.pipeline.extras import resampled
from cestkit.pipeline.log import Log
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.stages.images import Prepared
from cestkit.pipeline.stages.read import Scans
from cestkit.pipeline.stages.spectra import Normalized, make_spectra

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


def spectra_with_before(prepared: Prepared, settings: Settings, log: Log) -> Normalized:
    """The spectra of all scans but the last, which becomes their `before`. If that is broken, they are refused too."""
    later = replace(prepared, measured=prepared.measured[:-1], denoising=prepared.denoising[:-1])
    earlier = replace(prepared, measured=prepared.measured[-1:], denoising=prepared.denoising[-1:])
    spectra = make_spectra(later, settings, log, is_changing=True)
    averaged = settings.model_copy(update={"repeats": "average"})
    of_earlier = make_spectra(earlier, averaged, log, is_changing=True, later=spectra.levels[0])
    before, *others = of_earlier.levels
    if others or len({level.z.b1_ut for level in spectra.levels}) > 1:
        raise CestError("With `before`, both scans must have one level of saturation: run each level by itself.")
    refusal = before.refusal and f"The scan `before` is broken. {before.refusal}"
    levels = [replace(level, before=before, refusal=level.refusal or refusal) for level in spectra.levels]
    return replace(spectra, levels=levels, before=of_earlier)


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

    parts: dict[str, Any] = {"data": moved(before.data), "affine": scan.affine, "noise": None, "handover": Handover()}
    if not isinstance(before, Series):
        parts |= {"b0_ppm": None, "applied_ppm": None}
    elif before.m0 is not None:
        parts["m0"] = moved(before.m0)
    return replace(before, **parts)
