"""How cells and column names say that they hold offsets, and in which unit."""

import re
from collections.abc import Sequence

from cestkit.data.errors import CestError
from cestkit.io.numbers import is_number, tidy

_UNIT = re.compile(r"(?<![a-z])(ppm|hz)(?![a-z])", re.IGNORECASE)
_OTHER_UNIT = re.compile(r"(?<![a-z])(khz|rad/s|ppb)(?![a-z])", re.IGNORECASE)
_OFFSET_WORD = re.compile(r"offset|freq|ω|omega|chemical.shift|^\W*d?w(?![a-z\d])", re.IGNORECASE)
_OTHER_QUANTITY = re.compile(r"b[0₀](?!\d)|larmor|mhz|width|fwhm|^\W*b[1₁](?!.*[\\/])", re.IGNORECASE)
"""What else is measured in ppm or Hz. In a corner cell such as B1\\ppm, the unit is the offsets'."""


def unit_named(text: str) -> str | None:
    """The unit "ppm" or "hz", if the text names just one of them."""
    units = {unit.lower() for unit in _UNIT.findall(text)}
    return units.pop() if len(units) == 1 else None


def unit_of_name(name: str) -> str | None:
    """The unit in the name of a list or column of offsets. One that would pass for ppm unnoticed is refused."""
    if other := _OTHER_UNIT.search(name):
        raise CestError(f"Its offsets are marked as {other[0]}: write them in ppm or Hz.")
    return unit_named(name)


def without_unit(cell: str) -> str:
    return _UNIT.sub("", tidy(cell)).strip()


def names_another_quantity(name: str) -> bool:
    """Whether this is the name of B0, B1, a line width or the scanner's frequency."""
    return bool(_OTHER_QUANTITY.search(name))


def offset_columns(names: Sequence[str]) -> list[int]:
    """The columns named for offsets: by a word such as "offset" or, failing that, by a unit. Of both units, ppm."""
    eligible = [
        i for i, name in enumerate(names) if not (names_another_quantity(name) or is_number(without_unit(name)))
    ]
    named = [i for i in eligible if _OFFSET_WORD.search(names[i])] or [i for i in eligible if _UNIT.search(names[i])]
    return [i for i in named if unit_named(names[i]) != "hz"] or named
