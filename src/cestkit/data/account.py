"""What a step says about its own work: notes, verdicts, and a sentence for the methods."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

GRADES = ("good", "check", "poor")


@dataclass(frozen=True)
class Verdict:
    """A grade with its figure and what to do. `severity` is the figure over the limit of "good", to rank scans by."""

    topic: str
    grade: str
    severity: float
    figure: str
    advice: str

    @classmethod
    def of(cls, topic: str, value: float, limits: tuple[float, float], figure: str, advice: str) -> "Verdict":
        """Grade a value that is good up to the first of `limits`, and poor beyond the second or if it is NaN."""
        if value <= limits[0]:
            grade, advice = "good", "Nothing to do."
        elif value <= limits[1]:
            grade = "check"
        else:
            grade = "poor"
        return cls(topic, grade, value / limits[0], figure, advice)

    @classmethod
    def fault(cls, topic: str, grade: str, figure: str, advice: str) -> "Verdict":
        """A fault that has no size. It ranks above most that have one and the same grade."""
        return cls(topic, grade, 10.0 ** GRADES.index(grade), figure, advice)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Account:
    """A step's account of itself. It is for people, and no later step reads it.

    Attributes
    ----------
    notes : sentences for the user, which name options in backticks.
    facts : the numbers and choices that the provenance records.
    methods : a sentence for a manuscript, with references from `cite`.
    """

    notes: Sequence[str] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    verdicts: Sequence[Verdict] = ()
    methods: str = ""


def worst_by_topic(verdicts: Iterable[Verdict]) -> list[Verdict]:
    """One verdict for each topic, where several levels or series were judged."""
    worst: dict[str, Verdict] = {}
    for verdict in verdicts:
        worst[verdict.topic] = max(worst.get(verdict.topic, verdict), verdict, key=_urgency)
    return list(worst.values())


def _urgency(verdict: Verdict) -> tuple[int, float]:
    return GRADES.index(verdict.grade), verdict.severity


def listed(words: Iterable[str]) -> str:
    """The words as "a, b and c"."""
    *first, last = words
    return f"{', '.join(first)} and {last}" if first else last


def methods_of(accounts: Iterable[Account]) -> str:
    return " ".join(account.methods for account in accounts if account.methods)
