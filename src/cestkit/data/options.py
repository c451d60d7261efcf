"""The base of every step's options. Imports nothing heavy, so that `--help` stays quick."""

from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from cestkit.data.errors import CestError

FORMAT_VERSION = 1
"""Written into every sidecar, settings and provenance file."""


class Options(BaseModel):
    """Options declared once: a field's name, default and description become its flag, TOML key and help."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """Build the options, or raise `CestError` naming the first bad value."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise CestError(_first_problem(error)) from None


def _first_problem(error: ValidationError) -> str:
    problems = error.errors()
    place = problems[0]["loc"][:1]
    if problems[0]["type"] == "extra_forbidden":
        return f"There is no option named '{problems[0]['loc'][-1]}'."
    # A union reports one problem for each of its members.
    reasons = dict.fromkeys(p["msg"].removeprefix("Value error, ") for p in problems if p["loc"][:1] == place)
    reason = ", or ".join(text[0].lower() + text[1:] for text in reasons).rstrip(".")
    if not place:
        return f"{reason[0].upper()}{reason[1:]}."
    if problems[0]["type"] == "missing":
        return f"'{problems[0]['loc'][-1]}' is missing."
    return f"{problems[0]['input']!r:.80} is not a valid {place[0]}: {reason}."
