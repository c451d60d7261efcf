"""Markdown tables, as the docs have them."""

from collections.abc import Callable, Iterable

import numpy as np


def show(header: str, rows: Iterable[Iterable[object]], number: Callable[[float], str] = "{:.3g}".format) -> None:
    """Print each row as soon as it is there. `header` has the columns' titles between bars; `number` writes floats."""
    print(f"| {header} |\n|---{'|--:' * header.count('|')}|")
    for row in rows:
        print(
            "|",
            " | ".join(number(cell) if isinstance(cell, float | np.floating) else str(cell) for cell in row),
            "|",
            flush=True,
        )
    print(flush=True)
