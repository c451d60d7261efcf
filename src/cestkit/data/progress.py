"""How a long step tells its caller how far it is."""

from collections.abc import Callable

Progress = Callable[[float], None]
"""Called with the share of the step that is done, from 0 to 1."""


def silent(done: float) -> None:
    """The default `Progress`."""


def portion(progress: Progress, start: float, stop: float) -> Progress:
    """A `Progress` for a stage that takes the step from `start` to `stop`."""
    return lambda done: progress(start + (stop - start) * done)
