"""The corrections of the spectra, in their order. Images and tables both go through them."""

from collections.abc import Callable, Sequence
from pkgutil import resolve_name

import numpy as np

from cestkit.pipeline.level import LevelSpectra
from cestkit.pipeline.log import Log
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.steps.fields import Fields

Correction = Callable[[Sequence[LevelSpectra], np.ndarray, Fields, Settings, Log], list[LevelSpectra]]
"""From the levels, the (x, y, z) mask and the maps of the fields, to the corrected levels."""

_IN_ORDER = (
    "b0:correct_b0",
    "denoising:denoise_spectra",
)
CORRECTIONS: tuple[Correction, ...] = tuple(resolve_name(f"cestkit.pipeline.steps.{entry}") for entry in _IN_ORDER)
