"""The groups' mean spectra, and their mean and difference maps on a template."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath

import numpy as np

from cestkit.comparison.cohort import MapKey, Scan, number, region_key, scan_table
from cestkit.comparison.columns import some_of
from cestkit.comparison.design import Design, Sample, mean_of
from cestkit.comparison.protocols import same_offsets
from cestkit.data.errors import CestError
from cestkit.io.nifti import read_nifti

_SPECTRA, TEMPLATE = "roi_spectra.csv", "template"

Spectrum = tuple[np.ndarray, np.ndarray]
"""Offsets in ppm, and Z at each."""


@dataclass(frozen=True, eq=False)
class GroupSpectrum:
    """The mean and standard deviation of Z over a group's subjects, and their count, at each offset."""

    offsets_ppm: np.ndarray
    mean: np.ndarray
    sd: np.ndarray
    count: np.ndarray


@dataclass(frozen=True, eq=False)
class GroupMaps:
    """(x, y, z) on the template's grid: each group's mean, and each later one's difference from the reference."""

    means: Mapping[str, np.ndarray]
    differences: Mapping[str, np.ndarray]
    affine: np.ndarray | None


def group_spectra(design: Design, regions: Sequence[str]) -> dict[tuple[str, str], dict[str, GroupSpectrum]]:
    """By region and level, the spectrum of each group."""
    spectra = {scan.name: _spectra_of(scan) for scan in design.scans}
    found = {}
    for place in dict.fromkeys(place for own in spectra.values() for place in own if place[0] in regions):
        found[place] = _by_group(design, {name: own[place] for name, own in spectra.items() if place in own})
    return found


def _spectra_of(scan: Scan) -> dict[tuple[str, str], Spectrum]:
    points: dict[tuple[str, str], list[tuple[float, float]]] = {}
    try:
        for row in scan_table(scan, _SPECTRA, ("offset_ppm", "mean")) if (scan.folder / _SPECTRA).is_file() else ():
            place = scan.regions.get(region_key(row), ""), row["level"]
            points.setdefault(place, []).append((number(row["offset_ppm"]), number(row["mean"])))
    except CestError as error:
        raise CestError(f"The spectra of {scan.name} are damaged. {error}") from None
    return {place: (np.array(own)[:, 0], np.array(own)[:, 1]) for place, own in points.items()}


def _by_group(design: Design, spectra: Mapping[str, Spectrum]) -> dict[str, GroupSpectrum]:
    """Nothing is interpolated: a subject counts at the offsets that it has."""
    offsets_ppm = np.empty(0)
    for own in dict.fromkeys(tuple(offsets) for offsets, _ in spectra.values()):
        offsets_ppm = np.union1d(offsets_ppm, np.array(own)[~same_offsets(np.array(own), offsets_ppm).any(1)])

    def on_all_offsets(scan: Scan) -> np.ndarray:
        values = np.full(len(offsets_ppm), np.nan)
        if scan.name in spectra:
            own, z = spectra[scan.name]
            values[abs(own[:, None] - offsets_ppm).argmin(1)] = z
        return values

    by_sample, found = np.ma.masked_invalid(design.averaged(on_all_offsets)), {}
    for group, members in design.members.items():
        has_any = by_sample[members].count(0) > 0
        if has_any.any():
            z = by_sample[members][:, has_any]
            found[group] = GroupSpectrum(
                offsets_ppm[has_any], z.mean(0).data, z.std(0, ddof=1).filled(np.nan), z.count(0)
            )
    return found


def on_one_template(scans: Sequence[Scan]) -> tuple[bool, list[str]]:
    """Whether all were registered to the same template, and notes on those that were not."""
    templates = {scan.name: _template_hashes(scan) for scan in scans}
    if not any(templates.values()):
        return False, []
    usual, _ = Counter(one for hashes in templates.values() for one in hashes).most_common(1)[0]
    if others := [name for name, hashes in templates.items() if usual not in hashes]:
        return False, [f"There are no mean maps, since {some_of(others)} had another template than the rest, or none."]
    failed = [scan.name for scan in scans if not _is_registered(scan)]
    return True, [f"The mean maps lack {some_of(failed)}, whose registration failed."] if failed else []


def _template_hashes(scan: Scan) -> list[str]:
    """The provenance lists inputs by the name of their file, which several may share."""
    name = PureWindowsPath(scan.provenance["settings"].get(TEMPLATE, "").partition("::")[0]).name
    return [one["sha256"] for one in scan.provenance["inputs"] if one["name"] == name]


def _is_registered(scan: Scan) -> bool:
    return not any(verdict.topic == "Registration" and verdict.grade == "poor" for verdict in scan.verdicts)


class _Mean:
    """A running mean of images, so that a cohort need not fit into memory."""

    def __init__(self) -> None:
        self.total, self.count, self.images = np.zeros(()), np.zeros((), np.int32), 0

    def add(self, image: np.ndarray) -> None:
        known = np.isfinite(image)
        self.total, self.count = self.total + np.where(known, image, 0), self.count + known
        self.images += 1

    @property
    def values(self) -> np.ndarray:
        """NaN where fewer than half of the images reach, since the rim would show single subjects."""
        mean = self.total / np.maximum(self.count, 1)
        return np.where(2 * self.count >= self.images, mean, np.nan).astype(np.float32)


def group_maps(design: Design, key: MapKey) -> GroupMaps | None:
    """None if no scan has this map on the template. A paired difference is the mean of the subjects' own changes."""
    grids: list[tuple[tuple[int, ...], np.ndarray | None]] = []

    def image_of(scan: Scan) -> np.ndarray:
        stored = read_nifti(scan.folder / TEMPLATE / key.file)
        image = np.atleast_3d(stored.data)
        grids.append((image.shape, stored.affine))
        if image.shape != grids[0][0]:
            raise CestError(f"The map {key.name} of {scan.name} is not on the grid of the others' template.")
        return image

    by_subject: dict[str, list[Sample]] = {}
    for sample in design.samples:
        by_subject.setdefault(sample.subject, []).append(sample)
    reference = design.groups[0]
    sums, changes = ({group: _Mean() for group in design.groups} for _ in range(2))
    for samples in by_subject.values():
        images = {sample.group: mean_of(map(image_of, own)) for sample in samples if (own := _with_map(sample, key))}
        for group, image in images.items():
            sums[group].add(image)
            if group != reference and reference in images:
                changes[group].add(image - images[reference])
    means = {group: one.values for group, one in sums.items() if one.images}
    if design.paired:
        differences = {group: one.values for group, one in changes.items() if one.images}
    else:
        differences = {group: means[group] - means[reference] for group in list(means)[1:] if reference in means}
    return GroupMaps(means, differences, grids[0][1]) if means else None


def _with_map(sample: Sample, key: MapKey) -> list[Scan]:
    return [scan for scan in sample.scans if _is_registered(scan) and (scan.folder / TEMPLATE / key.file).is_file()]
