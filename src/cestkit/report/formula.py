"""A curve's function as data that the viewer evaluates, so that the page needs no copy of any model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from cestkit.data.curves import Curve

OPERATIONS = (
    *("add", "subtract", "multiply", "divide", "power", "negative", "absolute", "square", "sqrt", "exp", "log"),
    *("sin", "cos", "maximum", "minimum", "greater", "greater_equal", "less", "less_equal"),
    *("bitwise_and", "bitwise_or", "logical_and", "logical_or"),
)
"""The NumPy functions that formula.js knows."""


class _Symbol(NDArrayOperatorsMixin):
    """Stands for a number, and records what is done with it as a `tree`."""

    def __init__(self, tree: Any) -> None:
        self.tree = tree

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> "_Symbol":
        if method != "__call__" or ufunc.__name__ not in OPERATIONS:
            raise TypeError(f"A curve cannot use {ufunc.__name__}, only {', '.join(OPERATIONS)}.")
        return _Symbol([ufunc.__name__, *map(_tree_of, operands)])

    def __bool__(self) -> bool:
        raise TypeError("A curve cannot branch on its offset or its parameters.")


def formula_of(curve: Curve, columns: Mapping[str, Any]) -> Any:
    """A number, "offset", {"column": place} for a parameter, or [operation, *formulas].

    `columns` are the places of the curve's parameters among the values that the viewer has for a voxel.
    """
    parameters = {name: _Symbol({"column": column}) for name, column in columns.items()}
    return _tree_of(curve.function(_Symbol("offset"), parameters))


def _tree_of(value: Any) -> Any:
    return value.tree if isinstance(value, _Symbol) else float(value)
