"""Progress and summaries: bars on a terminal, plain lines otherwise."""

import math
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from cestkit.data.errors import as_flags
from cestkit.denoising.options import COLUMNS_EXPLAINED

if TYPE_CHECKING:
    from cestkit.pipeline.results import Results, TableResults

_SECONDS_BETWEEN_LINES = 20


def say(text: str = "") -> None:
    """Print a line. If its reader has left, as `head` does, the work goes on in silence."""
    try:
        print(as_flags(text), flush=True)  # noqa: T201
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


@contextmanager
def progress_display() -> Iterator[Callable[[str, float], None]]:
    if not sys.stdout.isatty():
        started: dict[str, float] = {}
        told = monotonic()

        def line(step: str, done: float) -> None:
            nonlocal told
            if step not in started:
                say(f"{step} ...")
            if step not in started or done in (0, 1):  # a step may run again, as for the next level
                started[step] = told = monotonic()
            elif monotonic() - told > _SECONDS_BETWEEN_LINES:
                told = monotonic()
                say(f"{step}: {done:.0%}, about {(told - started[step]) * (1 - done) / done:.0f} s left")

        yield line
        return
    from rich.progress import BarColumn, Progress, TaskID, TaskProgressColumn, TextColumn, TimeRemainingColumn

    tasks: dict[str, TaskID] = {}
    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeRemainingColumn(True, True)
    with Progress(*columns, speed_estimate_period=math.inf) as bars:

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


def show_table(rows: Sequence[Mapping[str, object]]) -> None:
    """The first column is set left, and the others right."""

    def text(cell: object) -> str:
        return f"{cell:.3g}" if isinstance(cell, float) else "" if cell is None else str(cell)

    lines = [list(rows[0]), *([text(cell) for cell in row.values()] for row in rows)] if rows else []
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for first, *rest in lines:
        say("  ".join([first.ljust(widths[0]), *map(str.rjust, rest, widths[1:])]))


def _maps_written(results: "Results") -> list[tuple[str, str]]:
    names = dict.fromkeys(name for maps in results.maps_by_level().values() for name in maps)
    text = f"{', '.join(names)}." if names else ""
    if results.withheld:
        text += " The report and provenance.json list the maps that were not made, with the reasons."
    return [("maps", text.strip())] if text else []


def summarize(results: "Results | TableResults", folder: Path) -> None:
    from cestkit.analyses.registry import ANALYSES
    from cestkit.pipeline.quality.verdicts import CONTRASTS, verdicts
    from cestkit.pipeline.results import Results

    say()
    lines = []
    unasked = set()
    flagged = [verdict for verdict in verdicts(results) if verdict.grade != "good"]
    lacks_contrasts = any(verdict.topic == CONTRASTS for verdict in flagged)
    if not lacks_contrasts and any(level.outcomes for level in results.levels):  # or else the user needs every reason
        unasked = {kind.title for kind in ANALYSES if not kind.is_asked_for(results.settings)}
    for step in results.steps.values():
        sentences = step.notes if step.ran else ["Left out.", *step.notes]
        if sentences and (step.ran or step.name not in unasked):
            lines.append((step.name, " ".join(sentences)))
    show_pairs([*lines, *_maps_written(results)] if isinstance(results, Results) else lines)
    if flagged:
        say()
        show_pairs((f"{v.topic} ({v.grade})", f"{v.figure[0].upper()}{v.figure[1:]}. {v.advice}") for v in flagged)
    if isinstance(results, Results) and results.check:
        say(
            f"\nThe fraction of a simulated lesion's peak at {results.settings.check_ppm:g} ppm that survives "
            "denoising:"
        )
        show_table([peak.row for peak in results.check])
        say(COLUMNS_EXPLAINED)
    to_open = [folder / name for name in ("report.html", "fit.csv") if (folder / name).exists()]
    advice = f": open {to_open[0]}" if to_open else ""
    say(f"\nThe results are in {folder}{advice}")
