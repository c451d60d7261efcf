"""The inputs as images of one examination, with the given masks and maps on their grid."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from cestkit.data.account import Account
from cestkit.data.brief import Brief
from cestkit.data.errors import CestError
from cestkit.data.frames import FrameTable
from cestkit.data.geometry import Gridded, Volume, same_grid
from cestkit.data.identity import Identity, check_one_patient, series_checksum
from cestkit.data.joint import check_one_examination
from cestkit.data.kspace import KSpace
from cestkit.data.processing import Processing
from cestkit.data.series import OffsetImages, RecoverySeries, Series
from cestkit.numerics.regrid import regrid
from cestkit.pipeline.describe import describe
from cestkit.pipeline.log import Log
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.steps.levels import with_b1
from cestkit.pipeline.steps.reconstruction import reconstructed
from cestkit.reconstruction.result import Reconstruction
from cestkit.segmentation.tissue import TISSUE_NAMES

if TYPE_CHECKING:
    from cestkit.registration.register import Registration

MapLike = Volume | ArrayLike | None
"""An array on the scan's grid, or a `Volume` on any grid."""
_LABELS = ("mask", "rois", "tissue")
Scans = OffsetImages | KSpace | Iterable[OffsetImages | KSpace]
_OF_THE_PATIENT = (
    "anatomy",
    "before",
    "wasabi",
    "wassr",
    "t1_series",
    "b0_map",
    "b0_map_after",
    "b1_map",
    "t1_map",
    "t2_map",
)
"""The other inputs that were measured in the same patient. Masks, regions and templates may come from anyone."""
_SETTINGS = {"larmor_mhz": "MHz", "b1_ut": "µT", "saturation_s": "s", "recovery_s": "s"}
_SAME_SETTING = 0.02
"""The relative difference between two scans' settings that rounding or a scanner's adjustment can explain."""


@dataclass(frozen=True, eq=False, repr=False)
class Given(Brief):
    """The masks and maps of `Auxiliary`, as (x, y, z) arrays on the scan's grid."""

    mask: np.ndarray | None = None
    rois: np.ndarray | None = None
    tissue: np.ndarray | None = None
    b0_map: np.ndarray | None = None
    b1_map: np.ndarray | None = None
    t1_map: np.ndarray | None = None
    t2_map: np.ndarray | None = None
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
    t2_map: MapLike = None
    wasabi: OffsetImages | None = None
    wassr: OffsetImages | None = None
    t1_series: RecoverySeries | None = None
    before: OffsetImages | None = None
    b0_map_after: MapLike = None
    anatomy: Volume | None = None
    template: Volume | None = None

    @property
    def names(self) -> frozenset[str]:
        """Of those that were given."""
        return frozenset(name for name, value in vars(self).items() if value is not None and name != "roi_names")

    @property
    def is_registered(self) -> bool:
        """Whether the `labels` lie in the space of another image."""
        return self.anatomy is not None or self.template is not None

    @property
    def labels(self) -> dict[str, Volume]:
        """The mask, regions and tissue classes, as far as they were given."""
        return self._volumes(_LABELS)

    def _volumes(self, names: Iterable[str]) -> dict[str, Volume]:
        given = {name: value for name in names if (value := getattr(self, name)) is not None}
        return {name: value if isinstance(value, Volume) else Volume(value) for name, value in given.items()}

    def on_grid(self, target: Gridded) -> Given:
        """The masks and maps, resampled where they must be. Labels that need a registration are not among them."""
        names = (own.name for own in fields(Given) if not (self.is_registered and own.name in _LABELS))
        return Given(**{name: resampled(volume, target, name) for name, volume in self._volumes(names).items()})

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


@dataclass(frozen=True, eq=False, repr=False)
class Origin(Brief):
    """What a run keeps of its inputs. It is apart from the scans, so that those are freed once they are aligned.

    Attributes
    ----------
    inputs : for each scan, how it was understood.
    frames : those of all scans, as they were acquired.
    """

    inputs: Sequence[dict[str, str]]
    frames: FrameTable
    affine: np.ndarray | None
    auxiliary: Auxiliary
    given: Given
    reconstructions: Sequence[Reconstruction]
    registrations: Mapping[str, "Registration"] = field(default_factory=dict)


def read(scans: Scans, auxiliary: Auxiliary, settings: Settings, log: Log) -> tuple[Sequence[OffsetImages], Origin]:
    with log.step("reading"):
        inputs = log.keep(_understood(scans, auxiliary, settings))
    images, reconstructions = [], []
    for scan in inputs:
        if isinstance(scan, KSpace):
            with log.step("reconstruction"):
                found = log.keep(reconstructed(scan, settings.recon_method, log.progress))
            reconstructions.append(found)
            scan = found.series
        images.append(replace(scan, notes=()))
    check_one_examination(images)
    descriptions = [describe(scan) for scan in inputs]
    frames, given = FrameTable.joined([scan.frame_table for scan in images]), auxiliary.on_grid(images[0])
    return images, Origin(descriptions, frames, images[0].affine, auxiliary, given, reconstructions)


def _understood(scans: Scans, auxiliary: Auxiliary, settings: Settings) -> tuple[list[OffsetImages | KSpace], Account]:
    listed = list(scans) if isinstance(scans, Iterable) else [scans]
    if not all(isinstance(scan, OffsetImages | KSpace) for scan in listed):
        raise CestError("A run takes a Series, ZSpectra or KSpace, or a list of them: load reads files.")
    own = listed if auxiliary.before is None else listed[:-1]
    if not settings.same_patient:
        identities: dict[str, Identity | None] = {f"scan {number}": scan.identity for number, scan in enumerate(own, 1)}
        identities |= {f"`{name}`": getattr(getattr(auxiliary, name), "identity", None) for name in _OF_THE_PATIENT}
        check_one_patient({where: identity.patient for where, identity in identities.items() if identity})
    notes = [*(note for scan in listed for note in scan.notes), *auxiliary.notes]
    checksums = [scan.identity.series or series_checksum(scan.data) for scan in own]
    for name in () if auxiliary.is_registered else ("mask", "rois"):
        drawn = getattr(auxiliary, name)
        if isinstance(drawn, Volume) and drawn.identity.series not in (None, *checksums):
            notes.append(f"The regions in `{name}` were drawn on another scan: check that they fit this one.")
    facts = {"series_checksums": checksums}  # by which an export knows its source, and drawn regions their scan
    return with_b1(listed, settings.b1_ut), Account(notes=notes, facts=facts, methods=_done_before(own[0]))


def _done_before(scan: OffsetImages | KSpace) -> str:
    if isinstance(scan, KSpace):
        return ""
    return scan.processing.methods or ("The images had been denoised beforehand." if scan.denoised else "")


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
                f"The scan has {now:g} {unit} and `before` has {then:g} {unit}, so their difference would not show "
                "the agent alone."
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
