"""How results show in a notebook: as a line or a table, and not as their arrays."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from html import escape
from textwrap import shorten
from typing import Any

import numpy as np

_LONGEST_VALUE, _MOST_ROWS_SHOWN = 60, 60


class Brief:
    """For a ``dataclass(repr=False)``: shows the fields that have a value, with arrays by their shape."""

    def __repr__(self) -> str:
        assert is_dataclass(self)
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.repr}
        shown = [f"{name}={_summary(value)}" for name, value in values.items() if not _is_empty(value)]
        return f"{type(self).__name__}({', '.join(shown)})"


class Table(list[dict[str, Any]]):
    """A list of rows, each a dict by column, with None for no value. `pandas.DataFrame` takes it as it is."""

    def _repr_html_(self) -> str:
        def line(tag: str, cells: Iterable[Any]) -> str:
            texts = ("" if cell is None else f"{cell:.4g}" if isinstance(cell, float) else str(cell) for cell in cells)
            return "<tr>" + "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts) + "</tr>"

        columns, shown = dict.fromkeys(column for row in self for column in row), self[:_MOST_ROWS_SHOWN]
        lines = [line("th", columns), *(line("td", map(row.get, columns)) for row in shown)]
        rest = f"<p>{len(shown)} of {len(self)} rows</p>" if len(self) > len(shown) else ""
        return f"<table>{''.join(lines)}</table>{rest}"


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, Sequence | Mapping) and not value)


def _summary(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"<{' x '.join(map(str, value.shape))}>"
    if isinstance(value, float):
        return f"{value:.6g}"
    if isinstance(value, Mapping):
        return f"{{{shorten(', '.join(map(str, value)), _LONGEST_VALUE)}}}"
    text = repr(value)
    if len(text) <= _LONGEST_VALUE:
        return text
    if isinstance(value, list | tuple):
        return f"<{len(value)} items>"
    return f"<{type(value).__name__}>"
