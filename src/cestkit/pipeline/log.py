"""The record of a run: which steps ran, which were left out and why, and how long each took.

A run only writes to it. What one step needs of another is in the other's result.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from textwrap import shorten
from typing import TypeVar

from cestkit.data.account import Account, worst_by_topic
from cestkit.data.errors import UnsupportedError

StepProgress = Callable[[str, float], None]
"""Called with a step's name and the share of it that is done."""
SWITCHED_OFF = "It was switched off."
Result = TypeVar("Result")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Step(Account):
    """A step's `Account`, whether it `ran`, and for how long. The notes of one that was left out say why."""

    name: str
    ran: bool = True
    seconds: float = 0.0

    def __repr__(self) -> str:
        return f"<{'ran' if self.ran else 'left out'}: {shorten(' '.join(self.notes), 100) or self.name}>"

    def then(self, later: "Step") -> "Step":
        """One entry for a step that ran again, as for another level. The first facts and the worst verdicts count."""
        return Step(
            name=self.name,
            ran=self.ran or later.ran,
            seconds=self.seconds + later.seconds,
            notes=list(dict.fromkeys([*self.notes, *later.notes])),
            facts={**later.facts, **self.facts},
            verdicts=worst_by_topic([*self.verdicts, *later.verdicts]),
            methods=self.methods or later.methods,
        )


class Log:
    """Keeps the accounts of the steps."""

    def __init__(self, progress: StepProgress | None = None, earlier: Iterable[Step] = ()) -> None:
        self._steps = {step.name: step for step in earlier}
        self._report, self._current = progress, ""

    @contextmanager
    def step(self, name: str, *, optional: bool = False) -> Iterator[None]:
        """Time the enclosed step, and report its progress.

        If the scan does not support it, an `optional` one is left out with the reason, and any other ends the run.
        """
        outer, self._current, start = self._current, name, time.perf_counter()
        self.progress(0)
        try:
            yield
            self._add(Step(name=name, seconds=time.perf_counter() - start))
        except UnsupportedError as error:
            reason = str(error)
            if not optional:
                message = f"{name[0].upper()}{name[1:]} cannot run: {reason[0].lower()}{reason[1:]}"
                raise UnsupportedError(message) from None
            self.leave_out(name, reason)
        self.progress(1)
        self._current = outer

    def keep(self, found: tuple[Result, Account]) -> Result:
        """A result of the step that is running, whose account is kept."""
        result, account = found
        self.add(self._current, account)
        return result

    def add(self, name: str, account: Account) -> None:
        """Keep an account under the name of a step."""
        notes = list(dict.fromkeys(account.notes))
        self._add(Step(name=name, notes=notes, facts=account.facts, verdicts=account.verdicts, methods=account.methods))

    def leave_out(self, name: str, reason: str) -> None:
        self._add(Step(name=name, ran=False, notes=[reason]))

    def progress(self, done: float) -> None:
        """The `Progress` of the step that is running."""
        if self._report is not None:
            self._report(self._current, done)

    def record(self) -> dict[str, Step]:
        """For the results: the steps by name, in the order of their first use."""
        return dict(self._steps)

    def _add(self, step: Step) -> None:
        earlier = self._steps.get(step.name)
        self._steps[step.name] = step if earlier is None else earlier.then(step)
