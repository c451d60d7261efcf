"""The errors that cestkit raises on purpose, and how a sentence names the option that settles it.

Errors, notes and advice name an option in backticks, as the library spells it: `mask`, `denoiser='pca'`,
`normalized=True`, `b0_correction=False`. The command shows them through `as_flags`.
Advice offers options in a clause of its own, right after the word "give", so that `with_offers` can withdraw them.
"""

import re
from collections.abc import Callable
from typing import Self

_OPTION = re.compile(r"`(?P<name>[a-z][a-z0-9_]*)(?:=(?P<value>[^`]+))?`")
_OFFER = re.compile(r"(?<=\b[Gg]ive )`[^`]+`(?:(?:, |(?P<last> or | and ))`[^`]+`)*")
_BETWEEN_CLAUSES = re.compile(r"(?<=[.:;]) ")


class CestError(ValueError):
    """Bad or ambiguous input. The message is one sentence that names the cause and the options that settle it."""

    @property
    def options(self) -> tuple[str, ...]:
        """The names of the options that settle this error."""
        return options_in(str(self))

    def renamed(self, **names: str) -> Self:
        """This error for a caller whose options have other names, as in ``renamed(offsets="wasabi_offsets")``."""

        def rename(option: re.Match[str]) -> str:
            name = option["name"]
            return option[0].replace(name, names.get(name, name), 1)

        return type(self)(_OPTION.sub(rename, str(self)))


class UnsupportedError(CestError):
    """The input is valid, but this step cannot run on it. A whole run leaves the step out and says why."""


def options_in(sentence: str) -> tuple[str, ...]:
    """The names of the options that a sentence mentions, each once."""
    return tuple(dict.fromkeys(option["name"] for option in _OPTION.finditer(sentence)))


def with_offers(text: str, is_open: Callable[[str, str | None], bool]) -> str:
    """The text, offering only those options whose name and value `is_open`. A clause with none left is removed."""
    kept: list[str] = []
    for clause in _BETWEEN_CLAUSES.split(text):
        if offer := _OFFER.search(clause):
            options = [one[0] for one in _OPTION.finditer(offer[0]) if is_open(one["name"], _unquoted(one["value"]))]
            if not options:
                if kept and kept[-1].endswith((":", ";")):  # the sentence now ends as that clause did
                    kept[-1] = kept[-1][:-1] + clause[-1]
                continue
            *first, last = options
            clause = clause.replace(offer[0], f"{', '.join(first)}{offer['last']}{last}" if first else last)
        kept.append(clause)
    return " ".join(kept)


def _unquoted(value: str | None) -> str | None:
    return value and value.strip("'\"")


def as_flags(sentence: str) -> str:
    """The sentence with its options spelled for the command line."""
    return _OPTION.sub(_flag, sentence)


def _flag(option: re.Match[str]) -> str:
    name, value = option["name"].replace("_", "-"), option["value"]
    if value is None or value == "True":
        return f"--{name}"
    if value == "False":
        return f"--no-{name}"
    return f"--{name} {_unquoted(value)}"
