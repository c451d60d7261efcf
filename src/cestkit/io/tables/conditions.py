"""What a table says about how its spectra were measured: in settings above it, in label columns, or in column names."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from cestkit.data.options import PulseShape
from cestkit.io.cells import Grid
from cestkit.io.numbers import THOUSANDS, Comma, tidy, to_number

_MICROTESLA = r"[uµμ]t\b"
_NAMES = {  # a name counts only with its unit, which for times is added below
    "b1_ut": rf"(b1|power|amplitude).*{_MICROTESLA}",
    "saturation_s": r"sat(uration)?[\s_]*(time|duration|length)|t[\s_]?sat",
    "recovery_s": r"recovery[\s_]*(time|delay)|t[\s_]?rec",
    "t1_s": r"t1(?!\s*(rho|ρ))",
    "pulses": r"^(n|no\.?|number)[\s_]*(of)?[\s_]*pulses",
    "duty_cycle": r"^(dc|dcsat|duty[\s_-]*cycle)\b",
    "pulse_s": r"^pulse[\s_]*(length|duration)",
}
_SHAPE_SETTING = re.compile(r"^(pulse|rf)[\s_]*shape", re.IGNORECASE)
_SHAPES: dict[PulseShape, str] = {
    "spin-lock": r"spin.?lock",
    "sinc-gauss": r"sinc.?gauss(ian)?",
    "gauss": r"(seq.?)?gauss(ian)?",
    "hann": r"hann(ing)?",
    "block": r"block|rect(angular)?|cw|bp\d*",
}
_SECONDS = {r"(?<![a-z])(s|sec|seconds)\W*$": 1.0, r"(?<![a-z])(ms|msec)\W*$": 1e-3}
_B1_IN_NAME = re.compile(rf"(?:b1[\s=:_-]*)?(?<![\d.,])(\d+(?:[.,p]\d+)?)[\s_]*{_MICROTESLA}", re.IGNORECASE)
"""Protocols write 0.5 µT as 0p5uT."""
_SPECTRUM_NAMES = ("column", "row", "level")
Labels = Mapping[str, Sequence[str]]


def condition_named(name: str) -> tuple[str, float] | None:
    """The condition that a setting or a column holds, and the factor to its unit."""
    text = tidy(name).lower()
    condition = next((condition for condition, pattern in _NAMES.items() if re.search(pattern, text)), None)
    if condition is None:
        return None
    if not condition.endswith("_s"):
        return condition, 1.0
    return next(((condition, factor) for unit, factor in _SECONDS.items() if re.search(unit, text)), None)


def conditions_of(above: Grid, labels: Labels, comma: Comma = "decimal") -> dict[str, np.ndarray]:
    """(spectrum,) for each of the `_NAMES` that is given for them all.

    `comma` is what a comma means in the table's spectra.
    """
    count = len(next(iter(labels.values())))
    settings = {row[0]: [row[1]] * count for row in above if len(row) > 1}
    columns = settings | dict(labels)
    if "column" in labels:
        in_names = [_B1_IN_NAME.search(name) for name in labels.get("level", labels["column"])]
        is_headed = any(condition_named(cell) == ("b1_ut", 1.0) for row in above[-1:] for cell in row[1:])
        if all(in_names):
            columns["B1 (µT)"] = [match[1].lower().replace("p", ".") for match in in_names if match]
        elif is_headed:
            columns["B1 (µT)"] = labels["column"]
    conditions = {}
    for name, texts in columns.items():
        found, values = condition_named(name), [_value(text.removesuffix("%"), comma) for text in texts]
        if found and all(value is not None and value > 0 for value in values):
            conditions[found[0]] = np.array(values) * found[1]
    if "duty_cycle" in conditions and conditions["duty_cycle"].max() > 1:  # in percent
        conditions["duty_cycle"] /= 100
    return conditions


def shape_named(text: str) -> PulseShape | None:
    """None for a shape that cestkit does not have."""
    return next((shape for shape, name in _SHAPES.items() if re.fullmatch(name, tidy(text).lower().strip("'"))), None)


def shape_above(above: Grid) -> PulseShape | None:
    """The shape of the pulses, if a setting above the table names it."""
    return next((shape_named(row[1]) for row in above if len(row) > 1 and _SHAPE_SETTING.match(tidy(row[0]))), None)


def _value(text: str, comma: Comma) -> float | None:
    """A number such as 6,000 is read as the spectra are. In 0,5 the comma can only be decimal."""
    if THOUSANDS.fullmatch(tidy(text)):
        return to_number(text, comma)
    return to_number(text)


def _is_about_saturation(name: str) -> bool:
    found = condition_named(name)
    return found is not None and found[0] != "t1_s"


def sample_labels(labels: Labels) -> dict[str, tuple[str, ...]]:
    """The labels without what they say of the saturation. Spectra that agree in these are of one sample."""
    kept = {}
    for name, texts in labels.items():
        if name in _SPECTRUM_NAMES:
            rest = [_B1_IN_NAME.sub("", text).strip(" _,;()[]") for text in texts]
            if not all(to_number(text) is not None or not text for text in rest):
                kept[name] = tuple(rest)
        elif not _is_about_saturation(name):
            kept[name] = tuple(texts)
    return kept
