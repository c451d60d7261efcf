"""Who is compared with whom: from scans and their columns to samples, and the test that suits them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from cestkit.comparison import statistics
from cestkit.comparison.cohort import Scan
from cestkit.comparison.columns import (
    SUBJECT_COLUMNS,
    Column,
    column_named,
    columns_of,
    first_among,
    folded,
    groups_in,
    holds_numbers,
    numbers_in,
    some_of,
)
from cestkit.comparison.options import CompareOptions
from cestkit.comparison.statistics import Estimate
from cestkit.data.account import GRADES, listed
from cestkit.data.errors import CestError, UnsupportedError
from cestkit.data.references import cite

_BENJAMINI = cite(
    "Benjamini Y, Hochberg Y. Controlling the false discovery rate: a practical and powerful approach to multiple "
    "testing. J R Stat Soc B 1995;57:289-300."
)


@dataclass(frozen=True, eq=False)
class Sample:
    """One subject, or in a paired design one visit of a subject. Its `scans` are averaged.

    `group` is empty in a regression. `columns` has its value of each covariate, and of the column to regress on.
    """

    subject: str
    group: str
    scans: Sequence[Scan]
    columns: Mapping[str, Any]


@dataclass(frozen=True, eq=False)
class Design:
    """Unpaired groups, paired visits, or a regression on the column `by`.

    Attributes
    ----------
    groups : the groups or visits, the reference first. A regression has one, without a name.
    """

    by: str
    samples: Sequence[Sample]
    groups: Sequence[str]
    paired: bool = False
    covariates: Sequence[str] = ()

    @property
    def is_regression(self) -> bool:
        return len(self.groups) == 1

    @property
    def tested(self) -> Sequence[str]:
        """The groups that each get a test."""
        return self.groups[1:] or self.groups

    @property
    def scans(self) -> list[Scan]:
        return [scan for sample in self.samples for scan in sample.scans]

    @cached_property
    def members(self) -> dict[str, np.ndarray]:
        """(sample,) for each group: whether a sample is in it."""
        return {group: np.array([sample.group == group for sample in self.samples]) for group in self.groups}

    @property
    def sizes(self) -> list[str]:
        return [f"{group} (n = {members.sum()})" for group, members in self.members.items()]

    @cached_property
    def pairs(self) -> dict[str, np.ndarray]:
        """(subject, 2) for each later visit: the indices of a subject's samples at the reference and at that visit."""
        index = {(sample.subject, sample.group): i for i, sample in enumerate(self.samples)}
        first = {subject: i for (subject, group), i in index.items() if group == self.groups[0]}
        return {
            visit: np.array([(i, index[s, visit]) for s, i in first.items() if (s, visit) in index], int).reshape(-1, 2)
            for visit in self.tested
        }

    def terms(self, column: str) -> list[np.ndarray]:
        """(sample,) its numbers, or else for each of its categories whether a sample has it."""
        cells = np.array([sample.columns[column] for sample in self.samples])
        return [cells] if cells.dtype.kind == "f" else [(cells == one).astype(float) for one in np.unique(cells)]

    @cached_property
    def _covariate_terms(self) -> list[np.ndarray]:
        return [term for column in self.covariates for term in self.terms(column)]

    def averaged(self, of_scan: Callable[[Scan], Any]) -> np.ndarray:
        """(sample, ...) the mean over each sample's scans that have a value."""
        return np.array([mean_of(map(of_scan, sample.scans)) for sample in self.samples])

    def compared(self, values: np.ndarray, group: str) -> tuple[np.ndarray, np.ndarray]:
        """The indices of the samples that enter a group's test: those of the reference, and its own."""
        known = np.isfinite(values)
        if self.paired:
            reference, own = self.pairs[group][known[self.pairs[group]].all(1)].T
            return reference, own
        own = np.flatnonzero(known & self.members[group])
        return own[:0] if self.is_regression else np.flatnonzero(known & self.members[self.groups[0]]), own

    def entering(self, values: np.ndarray) -> np.ndarray:
        """The `values` (sample,), with NaN for those that enter no test, since their partner has none."""
        indices = np.hstack([side for group in self.tested for side in self.compared(values, group)])
        return np.where(np.isin(np.arange(len(values)), indices), values, np.nan)

    def estimate(self, values: np.ndarray, group: str) -> Estimate:
        """A group's difference from the reference, or the slope, from `values` (sample,) that may be NaN."""
        reference, own = self.compared(values, group)
        if self.paired:
            changes = values[own] - values[reference]
            if not self.covariates:
                return statistics.paired(changes)
            others = [term[own] - term[reference] for term in self._covariate_terms]
            return statistics.adjusted(changes, np.ones(len(own)), others)
        if self.is_regression:
            others = [np.ones(len(own)), *(term[own] for term in self._covariate_terms)]
            return statistics.adjusted(values[own], self.terms(self.by)[0][own], others, slope=True)
        if not self.covariates or min(len(own), len(reference)) < 2:
            return statistics.unpaired(values[own], values[reference])
        known = np.isfinite(values)
        other_groups = (self.members[one] for one in self.tested if one != group)
        others = [term[known].astype(float) for term in (known, *other_groups, *self._covariate_terms)]
        groups = [members[known] for members in self.members.values()]
        return statistics.adjusted(values[known], self.members[group][known].astype(float), others, groups=groups)

    def summary(self, values: np.ndarray, group: str) -> dict[str, Any]:
        """The count, mean and standard deviation of the values that enter a group's test, and of the reference's."""
        reference, own = (values[indices] for indices in self.compared(values, group))

        def described(some: np.ndarray, suffix: str) -> dict[str, Any]:
            mean = float(some.mean()) if len(some) else np.nan
            sd = float(some.std(ddof=1)) if len(some) > 1 else np.nan
            return {f"n{suffix}": len(some), f"mean{suffix}": mean, f"sd{suffix}": sd}

        names = {"group": group, "reference": self.groups[0]}
        return names | described(own, "") | ({} if self.is_regression else described(reference, "_reference"))

    @property
    def effect_measure(self) -> str:
        if self.is_regression:
            return "partial r" if self.covariates else "r"
        return "Hedges' g_z" if self.paired else "Hedges' g"

    def methods(self, statistic: str, tests: int) -> str:
        """Sentences for a manuscript, with references from `cite`."""
        covariates = [f"{one} (categorical)" if len(self.terms(one)) > 1 else one for one in self.covariates]
        adjusted = f", adjusted for {listed(covariates)}" if covariates else ""
        if self.is_regression:
            test = f"was regressed linearly on {self.by} (n = {len(self.samples)}){adjusted}"
        else:
            name = (
                "a linear model with a variance for each group (Welch-Satterthwaite)"
                if self.covariates
                else "Welch's t-test"
            )
            if self.paired:
                name = "a linear model of each subject's change" if self.covariates else "a paired t-test"
            test = f"was compared by {self.by}, {listed(self.sizes[1:])} against {self.sizes[0]}, by {name}{adjusted}"
        value = "contrast of the mean spectrum before denoising" if statistic == "measured" else statistic
        averaged = ", averaged over repeated scans," if len(self.scans) > len(self.samples) else ""
        text = (
            f"Each subject's {value} in a region{averaged} {test}. Tests were two-sided, intervals are "
            f"{statistics.CONFIDENCE:.0%} confidence intervals, and the effect size is {self.effect_measure}."
        )
        if tests > 1:
            text += f" P values were corrected for the false discovery rate over all {tests} tests {_BENJAMINI}."
        return text


def mean_of(values: Iterable[Any]) -> Any:
    """The mean of those numbers, or at each place of those arrays, that are not NaN."""
    first, *others = values
    if not others:
        return first
    return np.ma.masked_invalid([first, *others]).mean(0, keepdims=True).filled(np.nan)[0]


def design_of(
    scans: Sequence[Scan], by: str, options: CompareOptions, numeric: Sequence[str] = ()
) -> tuple[Design, list[Scan]]:
    """The design, and all scans with the reason why any is not in it. The `numeric` columns never hold groups."""
    by = column_named(by, scans)
    covariates = list(dict.fromkeys(column_named(name, scans) for name in options.covariate))
    if by in covariates:
        raise CestError(f"The column {by} cannot be both `by` and a `covariate`.")
    subjects = _subjects(scans, options)
    scans = _chosen(scans, subjects, options)
    categorical = {column_named(name, scans) for name in (*options.categorical, *([by] if options.paired else []))}
    continuous = {*numeric, *(column_named(name, scans) for name in options.continuous)}
    if both := categorical & continuous:
        raise CestError(f"The column {min(both)} cannot be `continuous`, and also `categorical` or `paired` visits.")
    used, columns = [scan for scan in scans if not scan.left_out], dict[str, Column]()
    for name in (by, *covariates):
        is_number = name in continuous or (name not in categorical and holds_numbers(name, used, subjects))
        # Groups are read from all scans, so that leaving one out does not change which comes first.
        columns[name] = numbers_in(name, used) if is_number else groups_in(name, scans)
    for name, cells in columns.items():
        scans = [scan if scan.name in cells else scan.without(f"Its {name} is not given.") for scan in scans]
    in_groups = {name: cell for name, cell in columns[by].items() if isinstance(cell, str)}
    samples = _samples([scan for scan in scans if not scan.left_out], subjects, in_groups, columns)
    if not samples:
        raise CestError(f"No scan is left to compare. Of {scans[0].name}: {scans[0].left_out}")
    groups = _groups(by, in_groups, samples, options) if in_groups else [""]
    design = Design(by, samples, groups, options.paired, covariates)
    if options.paired:
        design, scans = _only_pairs(design, scans)
    _check(design)
    return design, scans


def _subjects(scans: Sequence[Scan], options: CompareOptions) -> dict[str, str]:
    """Whose each scan is. A scan that does not say is a subject of its own."""
    own = {scan.name: scan.name for scan in scans}
    if options.subject is None:
        return own | groups_in(first_among(SUBJECT_COLUMNS, columns_of(scans)), scans)
    return own if options.subject.lower() == "scan" else own | groups_in(column_named(options.subject, scans), scans)


def _chosen(scans: Sequence[Scan], subjects: Mapping[str, str], options: CompareOptions) -> list[Scan]:
    """The scans, of which those that the options do not want are left out."""
    wanted: dict[str, set[str]] = {}
    for condition in options.where:
        typed, _, value = condition.partition("=")
        cells = groups_in(column := column_named(typed, scans), scans)
        if not (matching := {name for name, cell in cells.items() if folded(cell) == folded(value)}):
            example = f"{column}={next(iter(cells.values()), 'VALUE')}"
            raise CestError(
                f"No scan has '{condition}': `where` takes a column and one of its values, as in {example}."
            )
        wanted.setdefault(column, set()).update(matching)
    excluded = set()
    for typed in options.exclude:
        if not (named := {scan for scan, whose in subjects.items() if folded(typed) in map(folded, (scan, whose))}):
            raise CestError(f"`exclude` names '{typed}', which is none of the scans: {some_of(subjects)}.")
        excluded |= named
    bad_grades = GRADES[GRADES.index(options.exclude_grade) :] if options.exclude_grade else ()

    def reason(scan: Scan) -> str:
        if column := next((column for column, names in wanted.items() if scan.name not in names), ""):
            return f"Its {column} is {scan.labels.get(column, 'not given')}, and `where` asks for another."
        if scan.name in excluded:
            return "It is named by `exclude`."
        return f"Its grade is {scan.grade}, which `exclude_grade` leaves out." if scan.grade in bad_grades else ""

    return [scan.without(reason(scan)) for scan in scans]


def _samples(
    scans: Sequence[Scan], subjects: Mapping[str, str], groups: Mapping[str, str], columns: Mapping[str, Column]
) -> list[Sample]:
    together: dict[tuple[str, str], list[Scan]] = {}
    for scan in scans:
        together.setdefault((subjects[scan.name], groups.get(scan.name, "")), []).append(scan)

    def shared(column: str, own: Sequence[Scan]) -> str | float:
        cells: list[Any] = [columns[column][scan.name] for scan in own]
        if isinstance(cells[0], float):
            return float(np.mean(cells))
        if len(set(cells)) > 1:
            names = some_of(scan.name for scan in own)
            raise CestError(
                f"The scans {names} are one subject's, but differ in {column}: choose among them with `where`."
            )
        return cells[0]

    return [Sample(*whose, own, {column: shared(column, own) for column in columns}) for whose, own in together.items()]


def _groups(by: str, in_groups: Mapping[str, str], samples: Sequence[Sample], options: CompareOptions) -> list[str]:
    present = {sample.group for sample in samples}
    groups = [group for group in dict.fromkeys(in_groups.values()) if group in present]
    if len(groups) < 2:
        raise CestError(f"All scans that are left have the {by} {groups[0]}, so there is nothing to compare.")
    reference = folded(options.reference or groups[0])
    if reference not in map(folded, groups):
        raise CestError(f"`reference` is '{options.reference}', but the {by} is {some_of(groups)}.")
    return sorted(groups, key=lambda group: folded(group) != reference)


def _only_pairs(design: Design, scans: Sequence[Scan]) -> tuple[Design, list[Scan]]:
    kept = {index for pairs in design.pairs.values() for index in pairs.flat}
    if not kept:
        raise CestError(
            f"No subject has a scan at the {design.by} {design.groups[0]} and at another: give `subject` with the "
            "column that identifies the subject."
        )
    reasons: dict[str, str] = {}
    for index, sample in enumerate(design.samples):
        if index not in kept:
            lacking = f"another {design.by}" if sample.group == design.groups[0] else f"{design.by} {design.groups[0]}"
            reasons |= {scan.name: f"Its subject has no scan of {lacking} to pair it with." for scan in sample.scans}
    paired = replace(design, samples=[sample for index, sample in enumerate(design.samples) if index in kept])
    return paired, [scan.without(reasons.get(scan.name, "")) for scan in scans]


def _check(design: Design) -> None:
    """Refuse a design that would count a subject twice, or that allows no test whatever the values are."""
    group_of: dict[str, str] = {}
    for sample in () if design.paired else design.samples:
        if (other := group_of.setdefault(sample.subject, sample.group)) != sample.group:
            raise CestError(
                f"The subject {sample.subject} has the {design.by} {other} and also {sample.group}: give `paired=True` "
                "if these are its visits, or `subject=scan` if every scan is of another subject."
            )
    problems = []
    for group in design.tested:
        try:
            design.estimate(np.sqrt(np.arange(len(design.samples))), group)  # any values that vary
        except UnsupportedError as error:
            problems.append(error)
    if len(problems) == len(design.tested):
        sizes = "" if design.is_regression else f", with {some_of(design.sizes)}"
        raise CestError(f"The scans cannot be compared by {design.by}{sizes}. {problems[0]}")
