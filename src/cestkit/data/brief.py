"""Short `repr`s, so that a result shown in a notebook is a line and not its arrays."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from textwrap import shorten
from typing import Any

import numpy as np

_LONGEST_VALUE = 60


class Brief:
    """For a ``dataclass(repr=False)``: shows the fields that have a value, with arrays by their shape."""

    def __repr__(self) -> str:
        assert is_dataclass(self)
        values = {field.name: getattr(self, field.name) for field in fields(self) if field.repr}
        shown = [f"{name}={_summary(value)}" for name, value in values.items() if not _is_empty(value)]
        return f"{type(self).__name__}({', '.join(shown)})"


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
