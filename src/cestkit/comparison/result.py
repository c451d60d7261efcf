"""What a comparison found."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from cestkit import __version__
from cestkit.comparison.averages import GroupMaps, GroupSpectrum, group_maps, group_spectra
from cestkit.comparison.cohort import MapKey, Scan
from cestkit.comparison.design import Design
from cestkit.comparison.options import CompareOptions
from cestkit.data.errors import CestError
from cestkit.data.references import numbered

Row = dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison:
    """The result of `compare`.

    Attributes
    ----------
    rows : one for each region, map and group, as in comparison.csv.
    scans : all of the cohort's, also those that are left out.
    by_sample : for each region and map, the values (sample,) of the design's samples.
    gaps : by the name of a scan that takes part, why it lacks a value in some rows.
    quality : the same test on motion and SNR.
    notes : what a reader of the result should know.
    has_template : whether all scans share a template, so that there are mean maps.
    """

    options: CompareOptions
    design: Design
    scans: Sequence[Scan]
    rows: list[Row]
    by_sample: Mapping[tuple[str, MapKey], np.ndarray]
    gaps: Mapping[str, str]
    quality: list[Row]
    notes: list[str]
    has_template: bool

    def __repr__(self) -> str:
        used = f"{len(self.design.scans)} of {len(self.scans)} scans"
        return f"<Comparison by {self.design.by}: {len(self.rows)} rows from {used}; {len(self.notes)} notes>"

    @property
    def left_out(self) -> dict[str, str]:
        """Why each scan that has no part was left out."""
        return {scan.name: scan.left_out for scan in self.scans if scan.left_out}

    @property
    def methods(self) -> tuple[str, list[str]]:
        """Sentences for a manuscript, and the references that they cite."""
        text = self.design.methods(self.options.statistic, sum(np.isfinite(row["p"]) for row in self.rows))
        if self.left_out:
            text += f" Of {len(self.scans)} scans, {len(self.left_out)} did not enter the comparison."
        return numbered(f"{text} The statistics were computed by cestkit {__version__} with SciPy.")

    def row(self, region: str, map: str, group: str | None = None, level: str = "") -> Row:
        """One of the `rows`: by default that of the first group after the reference."""
        wanted = region, level, map, group or self.design.tested[0]
        for row in self.rows:
            if (row["region"], row["level"], row["map"], row["group"]) == wanted:
                return row
        raise CestError(f"No row is about {map} in {region}{f' for {group}' if group else ''} at this level.")

    def values(self, region: str, map: str, level: str = "") -> dict[str, dict[str, float]]:
        """By group and subject, the values that were compared."""
        self.row(region, map, level=level)
        found: dict[str, dict[str, float]] = {group: {} for group in self.design.groups}
        for sample, value in zip(self.design.samples, self.by_sample[region, MapKey(level, map)].tolist(), strict=True):
            if np.isfinite(value):
                found[sample.group][sample.subject] = value
        return found

    @cached_property
    def all_spectra(self) -> dict[tuple[str, str], dict[str, GroupSpectrum]]:
        """By region and level, each group's spectrum."""
        return group_spectra(self.design, [region for region, _ in self.by_sample])

    def spectra(self, region: str, level: str = "") -> dict[str, GroupSpectrum]:
        """By group, the `mean` and `sd` of Z over its subjects, at the `offsets_ppm`."""
        if (region, level) not in self.all_spectra:
            raise CestError(f"There are no spectra of {region} at the level '{level}'.")
        return self.all_spectra[region, level]

    def maps(self, map: str, level: str = "") -> GroupMaps | None:
        """The groups' `means` and `differences` on the template, if all scans share one and have this map there."""
        return group_maps(self.design, MapKey(level, map)) if self.has_template else None
