"""Which scans are B1 levels, and which are repeats of one another."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from cestkit.corrections.repeats import average_repeats, split_repeats
from cestkit.data.casorati import some_rows
from cestkit.data.errors import CestError
from cestkit.data.kspace import KSpace
from cestkit.data.series import OffsetImages, ZSpectra
from cestkit.numerics.interpolate import merge_repeats, shared_points

Scan = TypeVar("Scan", bound=OffsetImages | KSpace)
_MOST_REPEAT_DIFFERENCE = 0.025


def with_b1(scans: Sequence[Scan], b1_ut: Sequence[float]) -> list[Scan]:
    """The scans with the user's nominal B1 values: none, one for all, or one for each."""
    if len(b1_ut) not in (0, 1, len(scans)):
        raise CestError(f"There are {len(scans)} inputs but {len(b1_ut)} values of --b1-ut: give one for each.")
    if b1_ut:
        return [replace(scan, b1_ut=b1_ut[index % len(b1_ut)]) for index, scan in enumerate(scans)]
    if len({scan.b1_ut is None for scan in scans}) > 1:
        raise CestError("Only some inputs have a known B1: give --b1-ut once for each.")
    return list(scans)


def grouped(spectra: Sequence[ZSpectra], apart: bool) -> dict[str, ZSpectra]:
    """Spectra with ascending offsets by the name of their level, lowest B1 first. A lone level has no name."""
    by_level = _by_level(spectra)
    groups: dict[str, ZSpectra] = {}
    for b1_ut, repeats in by_level.items():
        prefix = [f"b1-{b1_ut:g}uT"] * (len(by_level) > 1)
        passes = [one for z in repeats for one in split_repeats(z)] if apart else []
        if len(passes) > 1:
            groups |= {"_".join([*prefix, f"repeat-{n}"]): average_repeats(z) for n, z in enumerate(passes, 1)}
        else:
            groups["".join(prefix)] = average_repeats(*repeats)
    return groups


def check_repeats(spectra: Sequence[ZSpectra], mask: np.ndarray) -> None:
    """Refuse to average scans that were evidently saturated differently."""
    for repeats in _by_level(spectra).values():
        medians = [merge_repeats(z.offsets_ppm, np.nanmedian(some_rows(z.data, mask, 2000), 0)) for z in repeats]
        for offsets, values in medians[1:]:
            first, other = shared_points(medians[0][0], offsets)
            if (
                0 < first.sum() == other.sum()
                and np.median(abs(medians[0][1][first] - values[other])) > _MOST_REPEAT_DIFFERENCE
            ):
                raise CestError(
                    "The inputs count as repeats, but their spectra differ: "
                    "give each its own --b1-ut, or --repeats apart."
                )


def _by_level(spectra: Sequence[ZSpectra]) -> dict[float, list[ZSpectra]]:
    spectra = [level for z in spectra for level in z.levels().values()]
    levels = [round(float(z.b1_ut or 0), 3) for z in spectra]
    return {b1_ut: [z for z, own in zip(spectra, levels, strict=True) if own == b1_ut] for b1_ut in sorted(set(levels))}
