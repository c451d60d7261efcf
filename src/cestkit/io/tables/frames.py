"""Tables with a row for each frame: what the columns beside the offsets hold, and which rows form one spectrum."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from cestkit.data.errors import CestError
from cestkit.io.numbers import is_counting, is_number
from cestkit.io.stored import Protocol
from cestkit.io.tables.conditions import condition_named
from cestkit.io.tables.layout import FEWEST_OFFSETS, Block
from cestkit.io.text import key_name
from cestkit.io.units import unit_named, without_unit

_OF_FRAMES = ("b1_ut", "saturation_s", "recovery_s")
_OWN_SETTINGS = (*_OF_FRAMES, "larmor_mhz", "is_m0")
_BESIDE_Z = ("signal", "count", "sd", "se")


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns of a block by what they hold.

    Attributes
    ----------
    spectra, labels : the indices of those with values, and of those that tell spectra below each other apart.
    settings : (row,) for each of `_OWN_SETTINGS` that has a column.
    normalized : whether the columns are those that cestkit writes beside Z.
    """

    spectra: list[int]
    labels: list[int]
    settings: dict[str, np.ndarray]
    normalized: bool

    def protocol(self, rows: np.ndarray) -> Protocol:
        """What the table says of the frames in these rows."""
        known: dict[str, Any] = {name: values[rows] for name, values in self.settings.items()}
        m0_frames = tuple(np.flatnonzero(known.pop("is_m0", [])).tolist())
        if "larmor_mhz" in known:
            known["larmor_mhz"] = float(known["larmor_mhz"][0])
        return Protocol(m0_frames=m0_frames or None, normalized=self.normalized or None, **known)


def columns_of(block: Block) -> Columns:
    body, numbers = block.cells[block.first :], block.numbers[block.first :]
    keys = [_key(name) for name in block.names]
    settings, others = {}, []
    for i, name in enumerate(block.names):
        if setting := _setting_named(name):
            if np.isnan(numbers[:, i]).any():
                raise CestError(f"The column {name[:40]} needs a number in each row.")
            settings[setting[0]] = numbers[:, i] * setting[1]
        elif i != block.axis and not _describes_frames(name, numbers[:, i]):
            others.append(i)
    spectra = [i for i in others if np.isfinite(numbers[:, i]).any()]
    is_of_regions = {"count", "sd"} <= set(keys)
    named_z = [i for i in spectra if keys[i] == "z" or (keys[i] == "mean" and is_of_regions)]
    if len(named_z) == 1:
        spectra = [i for i in spectra if keys[i] not in _BESIDE_Z]
        others = [i for i in others if keys[i] not in _BESIDE_Z]
    # A label is the same for a whole spectrum, so it has few different values.
    few = [i for i in others if len({row[i] for row in body}) <= len(body) / FEWEST_OFFSETS]
    labels = [i for i in few if all(row[i] for row in body) and (i not in spectra or (named_z and i not in named_z))]
    if not _are_stacked(body, numbers[:, block.axis], labels):
        labels = [i for i in labels if len({row[i] for row in body}) == 1]
    normalized = len(named_z) == 1 and (is_of_regions or {"is_m0", "signal"} <= set(keys))
    return Columns([i for i in spectra if i not in labels], labels, settings, normalized)


def stacked_spectra(block: Block, labels: list[int]) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    """The texts of the `labels` columns of each spectrum, and its rows below the header."""
    rows_of: dict[tuple[str, ...], list[int]] = {}
    for number, row in enumerate(block.cells[block.first :]):
        rows_of.setdefault(tuple(row[i] for i in labels), []).append(number)
    return ((texts, np.array(rows)) for texts, rows in rows_of.items())


def _are_stacked(body: list[list[str]], offsets: np.ndarray, labels: list[int]) -> bool:
    """Whether the labels start the offsets anew. Remarks, such as "M0" beside a few frames, do not."""
    groups = [tuple(row[i] for i in labels) for row in body]
    return len(set(zip(groups, offsets, strict=True))) >= len(set(offsets)) + FEWEST_OFFSETS


def _key(name: str) -> str:
    """A column's name without a unit in brackets."""
    return key_name(re.sub(r"[(\[]\D*[)\]]\s*$", "", name))


def _setting_named(name: str) -> tuple[str, float] | None:
    """The setting that a column holds, and the factor to its unit. "B1 2uT" names a spectrum."""
    if (key := _key(name)) in _OWN_SETTINGS:
        return key, 1.0
    found = condition_named(name)
    return found if found and found[0] in _OF_FRAMES and not re.search(r"(?<![bB])\d", name) else None


def _describes_frames(name: str, values: np.ndarray) -> bool:
    """Whether a column beside the offsets is no spectrum: row numbers, or a quantity in ppm or Hz such as B0.

    A spectrum may be named for its B1 in Hz, but then the name has a number of its own.
    """
    has_number = any(map(is_number, re.split(r"[\s=_()]+", without_unit(name))))
    return is_counting(values) or (not has_number and (bool(unit_named(name)) or "offset" in name.lower()))
