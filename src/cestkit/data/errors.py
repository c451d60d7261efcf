"""The errors that cestkit raises on purpose."""


class CestError(ValueError):
    """Bad or ambiguous input. The message is one sentence that names the cause and what settles it."""


class UnsupportedError(CestError):
    """The input is sound but cannot carry this step. A whole run leaves the step out and says why."""
