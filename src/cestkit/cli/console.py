"""Progress and summaries: bars on a terminal, plain lines otherwise."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from cestkit.data.errors import as_flags
from cestkit.denoising.options import COLUMNS_EXPLAINED

if TYPE_CHECKING:
    from cestkit.pipeline.results import Results, TableResults


def say(text: str = "") -> None:
    """Print a line. If its reader has left, as `head` does, the work goes on in silence."""
    try:
        print(as_flags(text), flush=True)  # noqa: T201
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def progress_display() -> Iterator[Callable[[str, float], None]]:
    if not sys.stdout.isatty():
        started: set[str] = set()

        def line(step: str, done: float) -> None:
            if step not in started:
                started.add(step)
                say(f"{step} ...")

        yield line
        return
    from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn

    tasks: dict[str, TaskID] = {}
    with Progress(TextColumn("{task.description}"), BarColumn(), TaskProgressColumn()) as bars:

        def bar(step: str, done: float) -> None:
            if step not in tasks:
                tasks[step] = bars.add_task(step, total=1)
            bars.update(tasks[step], completed=done)

        yield bar


def show_pairs(pairs: Iterable[tuple[str, str]]) -> None:
    pairs = list(pairs)
    width = max((len(label) for label, _ in pairs), default=0)
    for label, text in pairs:
        say(f"  {label:{width}}  {text}")


def _show_table(rows: list[Mapping[str, object]]) -> None:
    for cells in (rows[0], *(row.values() for row in rows)):
        say("".join(f"{cell:17.2f}" if isinstance(cell, float) else f"{cell!s:>17}" for cell in cells))


def summarize(results: "Results | TableResults", folder: Path) -> None:
    from cestkit.pipeline.quality import verdicts
    from cestkit.pipeline.results import Results

    say()
    lines = []
    for step in results.steps.values():
        sentences = step.notes if step.ran else ["Left out.", *step.notes]
        if sentences:
            lines.append((step.name, " ".join(sentences)))
    show_pairs(lines)
    if doubts := [verdict for verdict in verdicts(results) if verdict.grade != "good"]:
        say()
        show_pairs((f"{v.topic} ({v.grade})", f"{v.figure}. {v.advice}") for v in doubts)
    if isinstance(results, Results) and results.check:
        say(f"\nThe share of a peak at {results.settings.check_ppm:g} ppm that denoising keeps:")
        _show_table([peak.row for peak in results.check])
        say(COLUMNS_EXPLAINED)
    to_open = [folder / name for name in ("report.html", "fit.csv") if (folder / name).exists()]
    advice = f": open {to_open[0]}" if to_open else ""
    say(f"\nThe results are in {folder}{advice}")
