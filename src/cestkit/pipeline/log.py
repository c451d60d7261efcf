"""The record of a run: which steps ran, which were left out and why, and how long each took.

A run only writes to it. What one step needs of another is in the other's result.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from textwrap import shorten
from typing import ParamSpec, TypeVar

from cestkit.data.account import Account, worst_by_topic
from cestkit.data.errors import UnsupportedError

StepProgress = Callable[[str, float], None]
"""Called with a step's name and the share of it that is done."""
SWITCHED_OFF = "It was switched off."
Arguments = ParamSpec("Arguments")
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
    """Calls steps, which return their result and their `Account`, and keeps the accounts."""

    def __init__(self, progress: StepProgress | None = None, earlier: Iterable[Step] = ()) -> None:
        self._steps = {step.name: step for step in earlier}
        self._report, self._current = progress, ""

    def required(
        self,
        name: str,
        step: Callable[Arguments, tuple[Result, Account]],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """The result of a step that the run cannot do without."""
        try:
            return self.call(name, step, *arguments, **keywords)
        except UnsupportedError as error:
            reason = str(error)
            message = f"{name[0].upper()}{name[1:]} cannot run: {reason[0].lower()}{reason[1:]}"
            raise UnsupportedError(message) from None

    def optional(
        self,
        name: str,
        step: Callable[Arguments, tuple[Result, Account]],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result | None:
        """The result of a step, or None if the scan cannot carry it. The log then has the reason."""
        try:
            return self.call(name, step, *arguments, **keywords)
        except UnsupportedError as error:
            self.leave_out(name, str(error))
            return None

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        """Time the enclosed work, which has nothing to say for itself."""
        start = self._begin(name)
        yield
        self._end(name, start, Account())

    def leave_out(self, name: str, reason: str) -> None:
        self._add(Step(name=name, ran=False, notes=[reason]))

    def progress(self, done: float) -> None:
        """The `Progress` of the step that is running."""
        if self._report is not None:
            self._report(self._current, done)

    def record(self) -> dict[str, Step]:
        """For the results: the steps by name, in the order of their first use."""
        return dict(self._steps)

    def call(
        self,
        name: str,
        step: Callable[Arguments, tuple[Result, Account]],
        *arguments: Arguments.args,
        **keywords: Arguments.kwargs,
    ) -> Result:
        """The result of a step. What to do if the scan cannot carry it is left to the caller."""
        start = self._begin(name)
        try:
            result, account = step(*arguments, **keywords)
        except UnsupportedError:
            self.progress(1)
            raise
        self._end(name, start, account)
        return result

    def _begin(self, name: str) -> float:
        self._current = name
        self.progress(0)
        return time.perf_counter()

    def _end(self, name: str, start: float, account: Account) -> None:
        self._add(
            Step(
                name=name,
                seconds=time.perf_counter() - start,
                notes=list(dict.fromkeys(account.notes)),
                facts=account.facts,
                verdicts=account.verdicts,
                methods=account.methods,
            )
        )
        self.progress(1)

    def _add(self, step: Step) -> None:
        earlier = self._steps.get(step.name)
        self._steps[step.name] = step if earlier is None else earlier.then(step)
