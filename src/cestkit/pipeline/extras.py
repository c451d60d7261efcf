"""What a run may be given besides its scans."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.errors import CestError
from cestkit.data.geometry import Gridded, Volume
from cestkit.data.series import OffsetImages, RecoverySeries
from cestkit.numerics.regrid import regrid

Map = Volume | ArrayLike | None
"""An array on the scan's grid, or a `Volume` on any grid."""
_LABELS = ("mask", "rois", "tissue")


@dataclass(frozen=True, eq=False)
class Extras:
    """Masks, maps and calibration scans. `b0_map` is in ppm, `b1_map` relative, and `t1_map` in seconds."""

    mask: Map = None
    rois: Map = None
    roi_names: Mapping[int, str] = field(default_factory=dict)
    tissue: Map = None
    b0_map: Map = None
    b1_map: Map = None
    t1_map: Map = None
    wasabi: OffsetImages | None = None
    wassr: OffsetImages | None = None
    t1_series: RecoverySeries | None = None

    def on_grid(self, target: Gridded) -> dict[str, np.ndarray]:
        """The masks and maps that were given, by name, resampled where they must be."""
        maps = {}
        for name in (*_LABELS, "b0_map", "b1_map", "t1_map"):
            if (given := getattr(self, name)) is not None:
                maps[name] = resampled(given if isinstance(given, Volume) else Volume(given), target, name)
        return maps

    @property
    def notes(self) -> list[str]:
        return [
            note for given in vars(self).values() for note in getattr(given, "notes", ()) if isinstance(given, Volume)
        ]


def resampled(volume: Volume, target: Gridded, name: str) -> np.ndarray:
    """The volume of the option `name` on the target's grid."""
    flag = "--" + name.replace("_", "-")
    try:
        values = regrid(volume, target, labels=name in _LABELS)
    except CestError as error:
        raise CestError(f"{flag}: {error}") from None
    if name not in _LABELS:
        return np.where(np.isfinite(values), values, np.nan).astype(np.float32)
    values = np.nan_to_num(values, posinf=0, neginf=0)
    if not (values > 0).any():
        raise CestError(f"{flag} is empty within the scan.")
    if name == "mask":
        return values > 0
    if (abs(values - values.round()) > 0.01).any() or (name == "tissue" and values.max() > 3.5):
        raise CestError(f"{flag} must hold whole-number labels{': 1 CSF, 2 gray, 3 white' * (name == 'tissue')}.")
    return values.round().clip(0).astype(np.int32)
