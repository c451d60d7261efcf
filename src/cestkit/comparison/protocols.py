"""Whether scans were made and analyzed alike. If not, a map's name does not mean the same in all of them."""

import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import PureWindowsPath
from typing import Any

import numpy as np

from cestkit.analyses.registry import OptionsOfAnalyses
from cestkit.comparison.cohort import Scan
from cestkit.comparison.columns import some_of
from cestkit.data.account import listed
from cestkit.data.errors import CestError
from cestkit.io.text import read_json
from cestkit.pipeline.settings import Settings

_ACQUISITION = {
    "nucleus": ("nucleus", ""),
    "larmor_mhz": ("frequency", " MHz"),
    "b1_ut": ("B1", " µT"),
    "saturation_s": ("saturation time", " s"),
    "recovery_s": ("recovery time", " s"),
    "pulse_s": ("pulse length", " s"),
}
_DEFINING = {*OptionsOfAnalyses.model_fields, "b1_target_ut"} - {"pool_values"}  # a subject may have its own T1
"""The settings that say what a map is. The others only say how it was reached."""
_TOLERANCE, _TOLERANCE_PPM = 0.01, 0.02
"""Headers round their values, and offsets that are played in Hz move with the day's frequency."""
_OFFSETS_IN_A_NOTE = re.compile(r"\bat ([-\d.]+(?:, [-\d.]+)*) ppm")


@dataclass(frozen=True, eq=False)
class Protocol:
    """`acquisition` has the distinct values of all levels. `lost_ppm` are the offsets of corrupt frames."""

    acquisition: Mapping[str, list[Any]]
    offsets_ppm: np.ndarray
    lost_ppm: np.ndarray

    @classmethod
    def of(cls, scan: Scan) -> "Protocol":
        paths = [scan.folder / name for name in scan.provenance["files"] if name.rpartition("/")[2] == "z.json"]
        levels = [read_json(path) for path in paths if path.is_file()]
        acquisition = {
            key: np.unique(np.hstack(stated)).tolist()
            for key in _ACQUISITION
            if (stated := [level[key] for level in levels if key in level])
        }
        notes = (note for step in scan.provenance["steps"] for note in step["notes"] if "corrupt" in note)
        lost = [ppm for note in notes if (match := _OFFSETS_IN_A_NOTE.search(note)) for ppm in match[1].split(",")]
        offsets = np.unique([ppm for level in levels for ppm in level["offsets_ppm"]])
        return cls(acquisition, offsets, np.array(lost, float))

    def has_offsets_of(self, other: "Protocol") -> bool:
        return bool(same_offsets(other.offsets_ppm, np.r_[self.offsets_ppm, self.lost_ppm]).any(1).all())


def same_offsets(some: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(some, others) whether two offsets are one. Far from water, a small change of the frequency moves them most."""
    return abs(some[:, None] - others) <= _TOLERANCE_PPM * np.maximum(1, abs(others) / 100)


def check_protocols(scans: Sequence[Scan], mixed: bool) -> list[str]:
    """Refuse scans of different protocols, unless they may be `mixed`. Returns notes on what differs or is unknown."""
    protocols = {scan.name: Protocol.of(scan) for scan in scans}
    differences = list(_differences(scans, protocols))
    if differences and not mixed:
        raise CestError(
            f"The scans differ in {differences[0]}, which would show as an effect: leave some out with `exclude` or "
            "`where`, or give `mixed_protocols=True`."
        )
    notes = [f"The scans differ in {text}. That alone may cause a difference." for text in differences]
    for key, (title, _) in _ACQUISITION.items():
        unknown = [name for name, protocol in protocols.items() if key not in protocol.acquisition]
        if 0 < len(unknown) < len(scans):
            notes.append(f"The {title} is not stated for {some_of(unknown)}, so it could not be checked.")
        elif unknown and key == "b1_ut":
            notes.append("No scan states its B1, so it could not be checked that all had the same.")
    processing = {"the release of cestkit": {scan.name: scan.provenance["cestkit"] for scan in scans}}
    processing |= _settings(scans, Settings.model_fields.keys() - _DEFINING - {"b1_ut", "same_patient"})
    return notes + [f"The scans differ in {text}." for text in _where_unlike(processing)]


def _differences(scans: Sequence[Scan], protocols: Mapping[str, Protocol]) -> Iterator[str]:
    for key, (title, unit) in _ACQUISITION.items():
        stated = {name: one.acquisition[key] for name, one in protocols.items() if key in one.acquisition}
        if len(kinds := _kinds(stated, _are_close)) > 1:
            yield _contrasted(title, [(listed(map(_text, values)) + unit, names) for values, names in kinds])
    known = {name: one for name, one in protocols.items() if len(one.offsets_ppm)}
    if len(kinds := _kinds(known, lambda a, b: a.has_offsets_of(b) and b.has_offsets_of(a))) > 1:
        yield _contrasted("their offsets", [(_span(one.offsets_ppm), names) for one, names in kinds])
    models: dict[str, dict[str, str]] = {}
    for scan in scans:
        for step in scan.provenance["steps"]:
            if "model" in step["facts"]:
                models.setdefault(f"the model of the {step['name']}", {})[scan.name] = str(step["facts"]["model"])
    yield from _where_unlike(models | _settings(scans, _DEFINING))


def _settings(scans: Sequence[Scan], names: set[str]) -> dict[str, dict[str, str]]:
    """For each setting, every scan's value. A file counts by its name, since a study may have been moved."""

    def text(value: Any) -> str:
        return PureWindowsPath(value).name if isinstance(value, str) else str(value)

    return {
        f"the setting {name}": {scan.name: text(scan.provenance["settings"].get(name, "the default")) for scan in scans}
        for name in sorted(names)
    }


def _where_unlike(by_title: Mapping[str, Mapping[str, str]]) -> Iterator[str]:
    for title, by_scan in by_title.items():
        if len(kinds := _kinds(by_scan, str.__eq__)) > 1:
            yield _contrasted(title, kinds)


def _kinds(by_scan: Mapping[str, Any], are_alike: Callable[[Any, Any], bool]) -> list[tuple[Any, list[str]]]:
    """Each different value, with the scans that have it."""
    kinds: list[tuple[Any, list[str]]] = []
    for name, value in by_scan.items():
        if (names := next((names for first, names in kinds if are_alike(first, value)), None)) is None:
            kinds.append((value, [name]))
        else:
            names.append(name)
    return kinds


def _are_close(some: Sequence[Any], others: Sequence[Any]) -> bool:
    if len(some) != len(others) or isinstance(some[0], str):
        return some == others
    return all(math.isclose(a, b, rel_tol=_TOLERANCE) for a, b in zip(some, others, strict=True))


def _contrasted(title: str, kinds: Sequence[tuple[str, list[str]]]) -> str:
    first, second, *more = (f"{value} in {some_of(names)}" for value, names in kinds)
    return f"{title} ({first}; {second}{f'; {len(more)} other value(s)' if more else ''})"


def _text(value: str | float) -> str:
    return value if isinstance(value, str) else f"{value:.4g}"


def _span(offsets_ppm: np.ndarray) -> str:
    return f"{len(offsets_ppm)} from {offsets_ppm[0]:g} to {offsets_ppm[-1]:g} ppm"
