"""Normalization, and which frames are levels and which are repeats of one another."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar, cast

import numpy as np

from cestkit.corrections.normalization import check_scale, normalize
from cestkit.corrections.options import M0Drift
from cestkit.corrections.repeats import average_repeats, split_repeats
from cestkit.data.account import Account
from cestkit.data.errors import CestError
from cestkit.data.frames import FrameTable
from cestkit.data.kspace import KSpace
from cestkit.data.offsets import repeat_labels
from cestkit.data.series import OffsetImages, Series, ZSpectra

NORMALIZATION = "normalization"
Scan = TypeVar("Scan", bound=OffsetImages | KSpace)
Groups = Mapping[str, Sequence[ZSpectra]]
"""By the name of each level, the spectra that are averaged into it."""


def with_b1(scans: Sequence[Scan], b1_ut: Sequence[float]) -> list[Scan]:
    """The scans with the user's nominal B1: none, one for all, one for each, or one for each pass of a lone series."""
    if not b1_ut:
        if len({scan.b1_ut is None for scan in scans}) > 1:
            raise CestError("Only some inputs have a known B1: give `b1_ut` once for each.")
        return list(scans)
    if len(scans) == 1 < len(b1_ut) and isinstance(scans[0], OffsetImages):
        passes = replace(scans[0], b1_ut=None, repeat=None).frame_table.repeat
        if passes.max() + 1 == len(b1_ut):
            return [replace(scans[0], b1_ut=np.take(b1_ut, passes), repeat=None)]
    if len(b1_ut) not in (1, len(scans)):
        raise CestError(f"There are {len(scans)} inputs but {len(b1_ut)} values of `b1_ut`: give one for each.")
    for scan in scans:
        if isinstance(scan, OffsetImages) and np.ptp(scan.frame_table.b1_ut[scan.saturated]) > 0:
            raise CestError("The protocol has several B1 levels in one series, but `b1_ut` gives one: leave it out.")
    values = np.broadcast_to(b1_ut, len(scans)).tolist()
    return [replace(scan, b1_ut=value) for scan, value in zip(scans, values, strict=True)]


def as_spectra(scans: Sequence[OffsetImages], m0_drift: M0Drift) -> list[ZSpectra]:
    """Each scan normalized, unless it is already."""
    return [_as_spectra(scan, m0_drift) for scan in scans]


def _as_spectra(scan: OffsetImages, m0_drift: M0Drift) -> ZSpectra:
    if isinstance(scan, Series):
        return normalize(scan, m0_drift=m0_drift)
    return replace(cast(ZSpectra, scan), processing=scan.processing.for_other_frames())


def checked_normalization(
    scans: Sequence[OffsetImages], spectra: Sequence[ZSpectra], mask: np.ndarray | None, m0_drift: M0Drift
) -> Account:
    """The account of how the `scans` became these `spectra`, whose scale is checked."""
    for z in spectra:
        check_scale(z, mask, by_user=isinstance(scans[0], ZSpectra))
    methods = "The signal was divided by the unsaturated signal M0"
    if any(map(_follows_drift, scans)):
        methods += ", which was measured at several times to correct its drift"
        if m0_drift == "smooth":
            methods += ", taken as smooth in space"
    return Account(notes=[note for z in spectra for note in z.notes], methods=f"{methods}.")


def _follows_drift(scan: OffsetImages) -> bool:
    if not isinstance(scan, Series) or scan.m0_choice is None:
        return False
    if scan.m0 is not None:
        return bool(scan.m0.shape[3] > 1)
    return bool((np.diff(scan.m0_choice.frames) > 1).any())


@dataclass(frozen=True)
class Grouping:
    """Which frames of a run are averaged into one level. It holds for any spectra that have the run's frames.

    Attributes
    ----------
    apart : whether each repeat is a level of its own.
    unlike : the levels of which each input is.
    """

    apart: bool = False
    unlike: Collection[str] = ()

    def groups(self, spectra: Sequence[ZSpectra]) -> dict[str, list[ZSpectra]]:
        """The parts of each level by its name, weakest saturation first. A lone level has no name."""
        groups: dict[str, list[ZSpectra]] = {}
        for name, parts in _by_saturation(spectra):
            passes = [one for z in parts for one in split_repeats(z)] if self.apart else []
            if len(passes) > 1:
                groups |= {f"{name}_repeat-{number}".lstrip("_"): [z] for number, z in enumerate(passes, 1)}
            elif name in self.unlike and len(parts) > 1:
                groups |= {f"{name}_input-{number}".lstrip("_"): [z] for number, z in enumerate(parts, 1)}
            else:
                groups[name] = parts
        return groups


def _by_saturation(spectra: Sequence[ZSpectra]) -> Iterator[tuple[str, list[ZSpectra]]]:
    """Each level's name, and its frames from each of the spectra that has any."""
    lengths = [len(z.offsets_ppm) for z in spectra]
    first_rows = np.cumsum([0, *lengths])
    for name, rows in FrameTable.joined([z.frame_table for z in spectra]).levels().items():
        parts = []
        for z, first_row, length in zip(spectra, first_rows, lengths, strict=False):
            in_level = np.isin(first_row + np.arange(length), rows)
            if in_level.any():
                parts.append(z if in_level.all() else z.frames(in_level))
        yield name, parts


def means_of(groups: Groups) -> dict[str, ZSpectra]:
    """One spectrum a voxel for each level, offsets ascending."""
    return {name: average_repeats(*parts) for name, parts in groups.items()}


def has_repeats(groups: Groups) -> bool:
    for parts in groups.values():
        offsets = np.concatenate([z.offsets_ppm for z in parts])
        if repeat_labels(offsets).max() + 1 < len(offsets):
            return True
    return False


def repeats_in(parts: Sequence[ZSpectra]) -> int:
    """How often a level's typical offset was measured."""
    labels = repeat_labels(np.concatenate([z.offsets_ppm for z in parts]))
    return int(np.median(np.bincount(labels)))
