"""Command-line flags made from the options that the steps declare."""

import inspect
from collections.abc import Callable, Iterator
from pathlib import Path
from textwrap import wrap
from typing import Annotated, Any, get_origin

from cyclopts import Group, Parameter
from pydantic.fields import FieldInfo

from cestkit.data.errors import as_flags
from cestkit.data.options import OneToAFlag, Options, described
from cestkit.jobs.settings import typed_items

Command = Callable[..., Any]
HELP_ALL, _MOST_USED = "--help-all", "Most used"
FIRST_OF_A_RUN = (
    *("offsets", "m0", "larmor_mhz", "b1_ut", "saturation_s", "mask"),
    *("brain", "rois", "b0_map", "b1_map", "analysis", "denoiser"),
)
_GENERAL = Group("General", sort_key=0)
Inputs = Annotated[
    str,
    Parameter(
        name="INPUT",
        help="The scan: a DICOM or ParaVision folder, a NIfTI, PAR/REC, MATLAB or NumPy file, k-space, or a "
        "table of spectra. FILE.mat::NAME picks a variable.",
    ),
]
Output = Annotated[Path, Parameter(name=("--output", "-o"), group=_GENERAL, help="The results folder.")]
Config = Annotated[
    Path | None,
    Parameter(
        group=_GENERAL,
        help="A TOML file of options, such as the settings.toml of an earlier run. Options on the command line "
        "override it.",
    ),
]
Threads = Annotated[int | None, Parameter(group=_GENERAL, help="The number of threads. By default, one for each core.")]
Overwrite = Annotated[
    bool,
    Parameter(group=_GENERAL, negative=(), show_default=False, help="Replace earlier results in the output folder."),
]


def declared(*models: type[Options]) -> Iterator[tuple[str, str, FieldInfo]]:
    """The title of the class that declares each option, its name, and its declaration."""
    seen = {"inputs"}  # those are positional
    for owner in (base for model in models for base in reversed(model.__mro__) if issubclass(base, Options)):
        for name in inspect.get_annotations(owner):
            if name in owner.model_fields and name not in seen:
                seen.add(name)
                yield str(owner.__doc__), name, owner.model_fields[name]


def flag_of(name: str, field: FieldInfo) -> str:
    """The flag of an option. Of a switch's two flags, the one that changes its default."""
    return as_flags(f"`{name}=False`" if field.default is True else f"`{name}`")


def help_of(field: FieldInfo) -> str:
    text = as_flags(described(field))
    if field.default is True:
        return f"Do not {text[0].lower()}{text[1:]}"
    if field.default in (None, ()) or field.default is False:
        return text
    return f"{text} Default: {field.default}."


def with_options(
    *models: type[Options], without: tuple[str, ...] = (), method: str = "", first: tuple[str, ...] = ()
) -> Callable[[Command], Command]:
    """Give a command's `**options` a flag for each option. It receives only those that were typed.

    They arrive as text, so that the options' own checks judge a flag and a settings file alike.
    `method` is the option that `--method` stands for. `--help` explains those that come `first`, and names the rest.
    """

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        groups: dict[str, Group] = {}
        parameters = [p for p in signature.parameters.values() if p.kind is not p.VAR_KEYWORD]
        fields = {name: (title, field) for title, name, field in declared(*models) if name not in without}
        fields = {name: (_MOST_USED, fields[name][1]) for name in first if name in fields} | {
            name: declaration for name, declaration in fields.items() if name not in first
        }
        for name, (title, field) in fields.items():
            group = groups.setdefault(title, Group(title, sort_key=len(groups) + 1))
            aliases = ["--method"] if name == method else []
            parameters.append(_keyword(name, field, group, aliases))

        def call(*arguments: Any, **given: Any) -> Any:
            options = {name: _value(given[name], field) for name, (_, field) in fields.items() if name in given}
            return command(*arguments, **given | options)

        call.__name__, call.__doc__ = command.__name__, command.__doc__
        call.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return call

    return decorate


class ShortHelp:
    """Prints one help page. Groups that follow the most used options get one line each, with only their flags."""

    def __init__(self) -> None:
        self._is_past_most_used = False

    def render_usage(self, console: Any, options: Any, usage: Any) -> None:
        console.print("Usage:", usage)

    def __call__(self, console: Any, options: Any, panel: Any) -> None:
        from cyclopts.help import DefaultFormatter

        if self._is_past_most_used:
            line = f"{panel.title}: {' '.join(entry.names[0] for entry in panel.entries)}"
            lines = wrap(line, console.width, initial_indent="  ", subsequent_indent="      ", break_on_hyphens=False)
            console.print("\n".join(lines), highlight=False)
            return
        DefaultFormatter()(console, options, panel)
        if panel.title == _MOST_USED:
            self._is_past_most_used = True
            console.print(f"Further options, which {HELP_ALL} explains:", highlight=False)


def _keyword(name: str, field: FieldInfo, group: Group, aliases: list[str]) -> inspect.Parameter:
    """The parameter from which Cyclopts makes an option's flag."""
    flag = Parameter(
        name=[flag_of(name, field), *aliases],
        help=help_of(field),
        group=group,
        negative=as_flags(f"`{name}={field.default}`") if field.annotation is bool else (),
        allow_leading_hyphen=field.annotation is not bool,
        show_default=False,
    )
    annotation = Annotated[_typed_as(field) | None, flag]  # type: ignore[valid-type]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _typed_as(field: FieldInfo) -> Any:
    """A switch, a flag that may be repeated, or one text."""
    if field.annotation is bool:
        return bool
    return list[str] if get_origin(field.annotation) is tuple else str


def _value(typed: Any, field: FieldInfo) -> Any:
    """An option's value from what was typed. The flag of one that is on by default switches it off."""
    if isinstance(typed, list) and OneToAFlag not in field.metadata:
        return [item for text in typed for item in typed_items(text)]
    return not typed if field.default is True else typed
