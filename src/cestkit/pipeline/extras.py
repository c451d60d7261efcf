"""What a run may be given besides its scans."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.brief import Brief
from cestkit.data.errors import CestError
from cestkit.data.geometry import Gridded, Volume
from cestkit.data.series import OffsetImages, RecoverySeries
from cestkit.numerics.regrid import regrid
from cestkit.segmentation.tissue import TISSUE_NAMES

MapLike = Volume | ArrayLike | None
"""An array on the scan's grid, or a `Volume` on any grid."""
_LABELS = ("mask", "rois", "tissue")


@dataclass(frozen=True, eq=False, repr=False)
class Given(Brief):
    """The masks and maps of `Auxiliary`, as (x, y, z) arrays on the scan's grid."""

    mask: np.ndarray | None = None
    rois: np.ndarray | None = None
    tissue: np.ndarray | None = None
    b0_map: np.ndarray | None = None
    b1_map: np.ndarray | None = None
    t1_map: np.ndarray | None = None
    b0_map_after: np.ndarray | None = None


@dataclass(frozen=True, eq=False, repr=False)
class Auxiliary(Brief):
    """Masks, maps and calibration scans, as `run` describes them."""

    mask: MapLike = None
    rois: MapLike = None
    roi_names: Mapping[int, str] = field(default_factory=dict)
    tissue: MapLike = None
    b0_map: MapLike = None
    b1_map: MapLike = None
    t1_map: MapLike = None
    wasabi: OffsetImages | None = None
    wassr: OffsetImages | None = None
    t1_series: RecoverySeries | None = None
    before: OffsetImages | None = None
    b0_map_after: MapLike = None

    def on_grid(self, target: Gridded) -> Given:
        """The masks and maps, resampled where they must be."""
        maps = {}
        for name in (own.name for own in fields(Given)):
            if (given := getattr(self, name)) is not None:
                maps[name] = resampled(given if isinstance(given, Volume) else Volume(given), target, name)
        return Given(**maps)

    @property
    def notes(self) -> list[str]:
        return [note for given in vars(self).values() if isinstance(given, Volume) for note in given.notes]


def resampled(volume: Volume, target: Gridded, option: str) -> np.ndarray:
    """The volume of this option on the target's grid."""
    try:
        values = regrid(volume, target, labels=option in _LABELS)
    except CestError as error:
        raise CestError(f"`{option}`: {error}") from None
    if option not in _LABELS:
        return np.where(np.isfinite(values), values, np.nan).astype(np.float32)
    values = np.nan_to_num(values, posinf=0, neginf=0)
    if not (values > 0).any():
        raise CestError(f"`{option}` is empty within the scan.")
    if option == "mask":
        return values > 0
    labels = values.round()
    are_whole = (abs(values - labels) <= 0.01).all()
    if option == "tissue" and not (are_whole and labels.max() <= max(TISSUE_NAMES)):
        raise CestError("`tissue` must hold whole-number labels: 1 CSF, 2 gray, 3 white.")
    if not are_whole:
        raise CestError(f"`{option}` must hold whole-number labels.")
    return labels.clip(0).astype(np.int32)
