"""Numbers as people type them and spreadsheets save them."""

import math
import re
from collections.abc import Iterable
from typing import Literal

import numpy as np

from cestkit.data.errors import CestError

Comma = Literal["decimal", "thousands"]
_PLAIN = re.compile(r"[+-]?(\d{1,30}(\.\d{0,40})?|\.\d{1,40})(e[+-]?\d{1,3})?", re.ASCII | re.IGNORECASE)
DECIMAL_COMMA = re.compile(r"[+-]?\d{1,30},\d{1,40}(e[+-]?\d{1,3})?", re.ASCII | re.IGNORECASE)
THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3}){1,5}(\.\d{1,40})?", re.ASCII)
_TYPOGRAPHY = str.maketrans("−–‒—﹣－\u00a0\u202f\ufeff０１２３４５６７８９．", "------   0123456789.")


def plain_typography(text: str) -> str:
    """Typographic minus signs, spaces and digits as plain ones."""
    return text.translate(_TYPOGRAPHY).replace("…", "...")


def tidy(text: str) -> str:
    """Plain typography, and no quotes or padding around the text."""
    return plain_typography(text).strip().strip("\"'").strip()


def comma_meaning(cells: Iterable[str]) -> Comma:
    """What a comma inside a number means in these cells. Refuses where both readings fit, or neither."""
    cells = list(cells)
    commas = [cell for cell in cells if "," in cell and (DECIMAL_COMMA.fullmatch(cell) or THOUSANDS.fullmatch(cell))]
    points = [cell for cell in cells if "." in cell and (_PLAIN.fullmatch(cell) or THOUSANDS.fullmatch(cell))]
    decimals = [cell for cell in commas if not THOUSANDS.fullmatch(cell)]
    if decimals and points:
        raise CestError(f"'{decimals[0]}' and '{points[0]}' mix decimal commas and points: use one of them.")
    if commas and not decimals and not points:
        raise CestError(f"The comma in '{commas[0]}' may mark decimals or thousands: save it with decimal points only.")
    return "decimal" if decimals else "thousands"


def to_number(cell: str, comma: Comma = "decimal") -> float | None:
    """The finite value of a cell, or None."""
    cell = tidy(cell)
    if "," in cell and (DECIMAL_COMMA if comma == "decimal" else THOUSANDS).fullmatch(cell):
        cell = cell.replace(",", "." if comma == "decimal" else "")
    return float(cell) if _PLAIN.fullmatch(cell) and math.isfinite(float(cell)) else None


def is_number(cell: str) -> bool:
    """Whether a cell is a number with either meaning of a comma."""
    return to_number(cell) is not None or to_number(cell, "thousands") is not None


def is_counting(values: np.ndarray) -> bool:
    """Whether these are row numbers."""
    return len(values) > 2 and values[0] in (0, 1) and bool((np.diff(values) == 1).all())


def may_be_numbered(lines: Iterable[str]) -> bool:
    """Whether lines such as 1,3 and 2,4 could be row numbers with their values. Those would not all be equal."""
    before, after = zip(*(line.partition(",")[::2] for line in lines), strict=True)
    return is_counting(np.array(before, float)) and len(set(after)) > 1
