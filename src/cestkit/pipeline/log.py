"""The record of a run: which steps ran, which were left out and why, and how long each took."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from cestkit.data.errors import UnsupportedError

StepProgress = Callable[[str, float], None]
"""Called with a step's name and the share of it that is done."""


@dataclass
class Step:
    """`notes` are sentences for the user. `facts` are the numbers and choices that the provenance records."""

    name: str
    ran: bool = True
    seconds: float = 0.0
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)

    def note(self, *sentences: str) -> None:
        self.notes += [sentence for sentence in dict.fromkeys(sentences) if sentence not in self.notes]


class Log:
    """Steps by name, in the order of their first use. One that runs for each B1 level has one entry."""

    def __init__(self, progress: StepProgress | None = None) -> None:
        self.steps: dict[str, Step] = {}
        self._report, self._current = progress or (lambda name, done: None), ""

    @contextmanager
    def step(self, name: str, *, required: bool = False) -> Iterator[Step]:
        """Run the enclosed step. If the scan cannot carry it and it is not `required`, the run goes on without it."""
        step, start = self.steps.setdefault(name, Step(name, ran=False)), time.perf_counter()
        self._current = name
        self.progress(0)
        try:
            yield step
            step.ran = True
        except UnsupportedError as error:
            if required:
                raise UnsupportedError(
                    f"{name[0].upper()}{name[1:]} cannot run: {str(error)[0].lower()}{str(error)[1:]}"
                ) from None
            step.note(str(error))
        step.seconds += time.perf_counter() - start
        self.progress(1)

    def progress(self, done: float) -> None:
        """The `Progress` of the step that is running."""
        self._report(self._current, done)

    def leave_out(self, name: str, reason: str) -> None:
        self.steps.setdefault(name, Step(name, ran=False)).note(reason)
