"""The inputs as images of one examination, with the given masks and maps on their grid."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cestkit.data.account import Account
from cestkit.data.brief import Brief
from cestkit.data.errors import CestError
from cestkit.data.frames import FrameTable
from cestkit.data.geometry import Volume
from cestkit.data.identity import Identity, check_one_patient, series_checksum
from cestkit.data.joint import check_one_examination
from cestkit.data.kspace import KSpace
from cestkit.data.series import OffsetImages
from cestkit.pipeline.auxiliary import Auxiliary, Given
from cestkit.pipeline.describe import describe
from cestkit.pipeline.log import Log
from cestkit.pipeline.settings import Settings
from cestkit.pipeline.steps.levels import with_b1
from cestkit.pipeline.steps.reconstruction import reconstructed
from cestkit.reconstruction.result import Reconstruction

Scans = OffsetImages | KSpace | Iterable[OffsetImages | KSpace]
_OF_THE_PATIENT = ("before", "wasabi", "wassr", "t1_series", "b0_map", "b0_map_after", "b1_map", "t1_map")
"""The other inputs that were measured in the same patient. Masks and regions may come from anyone."""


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
    for name in ("mask", "rois"):
        drawn = getattr(auxiliary, name)
        if isinstance(drawn, Volume) and drawn.identity.series not in (None, *checksums):
            notes.append(f"The regions of `{name}` were drawn on another scan: check that they fit this one.")
    facts = {"series_checksums": checksums}  # by which an export knows its source, and drawn regions their scan
    return with_b1(listed, settings.b1_ut), Account(notes=notes, facts=facts, methods=_done_before(own[0]))


def _done_before(scan: OffsetImages | KSpace) -> str:
    if isinstance(scan, KSpace):
        return ""
    return scan.processing.methods or ("The images had been denoised beforehand." if scan.denoised else "")
