"""Markdown tables, as the docs have them."""

from collections.abc import Iterable


def show(header: str, rows: Iterable[Iterable[object]]) -> None:
    """Print each row as soon as it is there. `header` has the columns' titles between bars."""
    print(f"| {header} |\n|---{'|--:' * header.count('|')}|")
    for row in rows:
        print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row), "|", flush=True)
    print(flush=True)
