"""The base of every step's options. Imports nothing heavy, so that `--help` stays quick."""

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Annotated, Any, Literal, Self, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator
from pydantic.fields import FieldInfo

from cestkit.data.errors import CestError
from cestkit.data.signatures import Function, plain_signature

Nucleus = Literal["1H", "129Xe", "13C"]
PulseShape = Literal["block", "gauss", "hann", "sinc-gauss", "spin-lock"]
FORMAT_VERSION = 1
"""Written into every JSON and TOML file, and checked when one is read."""
_UNION_MEMBER = re.compile(r"[-\[]|^(str|int|float)$")  # pydantic's names for them in an error's location


def _listed(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    return value if isinstance(value, list | tuple) else (value,)


Listed = BeforeValidator(_listed)
"""Lets one value stand for a list of one."""
Numbers = Annotated[tuple[float, ...], Listed]


class OneToAFlag:
    """Marks a list whose items may hold spaces and commas, so that what is typed after its flag is never split."""


Names = Annotated[tuple[str, ...], Listed, OneToAFlag]


class Options(BaseModel):
    """Options declared once: a field's name, default and description become its flag, TOML key and help."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _any_case(cls, values: Any) -> Any:
        """Spell each choice as it is declared, however it was typed."""
        if not isinstance(values, dict):
            return values
        spelled = dict(values)
        for name, value in values.items():
            if isinstance(value, str) and name in cls.model_fields:
                choices = {choice.lower(): choice for choice in choices_of(cls.model_fields[name].annotation)}
                spelled[name] = choices.get(value.strip().lower(), value)
        return spelled

    @classmethod
    def checked(cls, **values: Any) -> Self:
        """Build the options, or raise `CestError` naming the first bad value."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise CestError(_first_problem(error)) from None


def with_keywords(*models: type[Options], without: tuple[str, ...] = ()) -> Callable[[Function], Function]:
    """Show the options that a function takes as ``**options`` in its signature and docstring, for `help`."""

    def decorate(function: Function) -> Function:
        signature = plain_signature(function)
        own = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        hidden = {*without, *signature.parameters}
        fields = {name: field for model in models for name, field in model.model_fields.items() if name not in hidden}
        keywords = [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=field.default)
            for name, field in fields.items()
        ]
        function.__signature__ = signature.replace(parameters=own + keywords)  # type: ignore[attr-defined]
        function.keywords = fields  # type: ignore[attr-defined]
        lines = [f"{name} : {described(field)}" for name, field in fields.items()]
        wrapped = [textwrap.fill(line, 116, subsequent_indent="    ") for line in lines]
        text, heading, examples = (inspect.getdoc(function) or "").partition("\n\nExamples\n")
        function.__doc__ = "\n".join([text, "", "Other Parameters", "-" * 16, *wrapped]) + heading + examples
        return function

    return decorate


def described(field: FieldInfo) -> str:
    """An option's description, with its choices."""
    if choices := choices_of(field.annotation):
        return f"{field.description} Choices: {', '.join(choices)}."
    return str(field.description)


def choices_of(annotation: Any) -> list[str]:
    """The words that a type's `Literal` members allow."""
    if get_origin(annotation) is Literal:
        return [choice for choice in get_args(annotation) if isinstance(choice, str)]
    return [choice for member in get_args(annotation) for choice in choices_of(member)]


def _is_about_an_item(problem: Any) -> bool:
    """Such a problem says more than "it is no string" from another member of a union."""
    return any(isinstance(part, int) for part in problem["loc"])


def _first_problem(error: ValidationError) -> str:
    field = error.errors()[0]["loc"][:1]
    first = max((p for p in error.errors() if p["loc"][:1] == field), key=_is_about_an_item)
    name = ".".join(part for part in first["loc"] if isinstance(part, str) and not _UNION_MEMBER.search(part))
    if first["type"] == "extra_forbidden":
        return f"There is no option named '{name}'."
    if first["type"] == "missing":
        return f"'{name}' is missing."
    # A union reports one problem for each of its members.
    alike = (p for p in error.errors() if p["loc"][:1] == first["loc"][:1] and p["input"] is first["input"])
    reasons = dict.fromkeys(problem["msg"].removeprefix("Value error, ") for problem in alike)
    reason = ", or ".join(text[0].lower() + text[1:] for text in reasons).rstrip(".")
    if not name:  # the options contradict each other
        return f"{reason[0].upper()}{reason[1:]}."
    return f"{name} cannot be {first['input']!r:.80}: {reason}."
