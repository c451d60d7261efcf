"""Writes the pages commands.md and thresholds.md of the reference, and cestkit/data/keywords.py, from the code."""

import ast
import inspect
import json
import re
from collections.abc import Iterator
from itertools import chain, groupby, pairwise
from pathlib import Path
from typing import Any, get_args

import cestkit as ck
from cestkit.batch.options import ClusterOptions
from cestkit.cli.flags import declared, flag_of, help_of
from cestkit.comparison.options import CompareOptions
from cestkit.data.options import Options, choices_of
from cestkit.jobs.settings import JobSettings
from cestkit.physics.options import SpectrumOptions
from cestkit.pipeline.calibrate_options import CalibrateOptions
from cestkit.planning.options import PlanOptions
from cestkit.reconstruction.options import DesignOptions
from cestkit.simulation.options import BrainOptions, XenonOptions

PACKAGE = Path(ck.__file__).parent
INTRODUCTION = """# Commands, options and functions

This page is made from the code, by `python docs/make_reference.py`.

## Commands

| Command | Does |
|---|---|
| `cestkit demo OUT` | Simulates a scan, processes it and writes the report |
| `cestkit plan -o OUT` | Tells [which maps a protocol gives](../guide/planning.md), and how noisy they are |
| `cestkit info INPUT...` | Shows what was read, and how it was understood |
| `cestkit run INPUT... -o OUT` | Goes from scans to maps. Several inputs are B1 levels or repeats |
| `cestkit denoise`, `motion`, `recon`, `fit` | Each does one step of a run, and reads its input as a run does |
| `cestkit calibrate TABLE -o OUT` | Makes a [pH calibration](../guide/agents.md#ph) from spectra of known pH |
| `cestkit design -o OUT` | Lists the lines and flip angles of a [sub-sampled scan](../guide/xenon.md) |
| `cestkit simulate brain`, `xenon` | Writes a simulated scan and its truth |
| `cestkit simulate spectrum` | Writes the spectrum that a sequence gives with a spin system |
| `cestkit batch SOURCE -o OUT` | Processes [a cohort](../guide/groups.md), from a table or a folder |
| `cestkit compare COHORT --by COLUMN -o OUT` | Compares a cohort's groups or visits |
| `cestkit export RESULTS --dicom SOURCE -o OUT` | Writes [maps as DICOM](export.md), into the source's study |

`--overwrite` replaces earlier results, and `--threads` limits the cores.

`--config FILE.toml` takes options from a file. Its keys are the flags' names, as in `larmor_mhz = 298` or
`motion = false`, and its paths count from its own folder. Flags win over a preset, and a preset over the file. Each
switch has two flags, such as `--brain` and `--no-brain`, and an empty name, as in `--mask ""`, takes a file away. When
a flag replaces a file, the options that held for that file alone go with it: the M0 and series number of a scan, the
names of regions, and the unit of a map.
"""
THRESHOLDS = """# Thresholds

These are the numbers of the [methods](../methods/overview.md) that have a note in the source. They are the same for
every scan, and are not options. Each stands under its file in `src/cestkit`, where you can see how it is used. The
limits of the checks are on the page of [verdicts](verdicts.md).

This page is made from the code, by `python docs/make_reference.py`.
"""
TOPICS = {
    "Offsets and units": ("data/offsets.py", "data/coverage.py", "io/maps.py", "io/protocol.py", "io/units.py"),
    "Reconstruction": ("reconstruction/*.py",),
    "Motion, M0, repeats and B1": ("corrections/*.py",),
    "Masks and tissue classes": ("segmentation/*.py",),
    "Denoising": ("denoising/*.py",),
    "The choice of maps": ("planning/*.py",),
    "Fits": ("fitting/**/*.py",),
    "Contrasts and fat": ("contrasts/*.py", "analyses/**/*.py"),
    "Steps, verdicts and errors": ("pipeline/**/*.py",),
    "Registration": ("registration/*.py",),
    "Comparisons": ("comparison/*.py",),
}
ONLY_FOR_SPEED = re.compile(r"_AT_ONCE|_PER_TASK|DECIMALS|cache")
KEYWORDS = '''"""The functions' options, for editors. Made by `python docs/make_reference.py`."""

from typing import Any, Literal, TypedDict
'''
LIBRARY = """## Library

`import cestkit as ck`. The options above are keywords too: those for reading of `load`, and the rest of `run`, which
takes arrays and series where the command takes files. `help(ck.NAME)` gives shapes and units.

| Name | Does |
|---|---|"""


def options(*models: type[Options]) -> Iterator[str]:
    yield "| Option | Meaning |\n|---|---|"
    for title, group in groupby(declared(*models), lambda entry: entry[0]):
        yield f"| **{title}** | |"
        yield from (f"| `{flag_of(name, field)}` | {help_of(field)} |" for _, name, field in group)
    yield ""


def library() -> Iterator[str]:
    members = {name: getattr(ck, name) for name in ck.__all__ if name != "plot"}
    for name, member in (members | {f"plot.{name}": getattr(ck.plot, name) for name in ck.plot.__all__}).items():
        parameters = (
            ()
            if inspect.isclass(member) and issubclass(member, Exception)
            else inspect.signature(member).parameters.values()
        )
        names = ", ".join({p.VAR_KEYWORD: "**", p.VAR_POSITIONAL: "*"}.get(p.kind, "") + p.name for p in parameters)
        summary = " ".join(inspect.getdoc(member).split("\n\n")[0].split()).replace("|", "\\|")
        yield f"| `{name}({names})` | {summary} |"


def reference() -> str:
    parts = [INTRODUCTION, "## Options of a run\n", *options(JobSettings)]
    for command, model in {
        "plan": PlanOptions,
        "batch": ClusterOptions,
        "compare": CompareOptions,
        "calibrate": CalibrateOptions,
        "design": DesignOptions,
        "simulate brain": BrainOptions,
        "simulate xenon": XenonOptions,
        "simulate spectrum": SpectrumOptions,
    }.items():
        parts += [f"## Options of `{command}`\n", *options(model)]
    return "\n".join([*parts, LIBRARY, *library(), ""])


def is_numeric(value: ast.expr | None) -> bool:
    parts = list(ast.walk(value)) if value else []
    has_number = any(isinstance(part, ast.Constant) and type(part.value) in (int, float) for part in parts)
    return has_number and not any(isinstance(part, ast.Call | ast.Subscript) for part in parts)


def numbers_in(scope: ast.Module | ast.ClassDef, lines: list[str]) -> Iterator[tuple[str, str, str]]:
    """The name, value and note of each constant, and of each field of a class of settings."""
    described = " ".join((ast.get_docstring(scope) or "").replace("\n    ", " ").replace("\n", "|").split())
    for node, following in pairwise([*scope.body, None]):
        if isinstance(node, ast.ClassDef) and node.name.endswith("Settings") and node.decorator_list:
            yield from numbers_in(node, lines)
        if not (isinstance(node, ast.Assign | ast.AnnAssign) and is_numeric(node.value)):
            continue
        name = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target).strip("()")
        if isinstance(following, ast.Expr) and isinstance(following.value, ast.Constant):
            note = following.value.value
        elif attribute := re.search(rf"\|[\w, ]*\b{name}\b[\w, ]* : ([^|]*)", described):
            note = attribute[1]
        else:
            note = lines[node.end_lineno - 1].partition("  # ")[2]
        yield re.sub(r"\b_", "", name), ast.unparse(node.value), " ".join(note.split()).replace("|", "\\|")


def thresholds_of(path: Path) -> Iterator[str]:
    """A row for each number that has a note. Those that share a note share a row."""
    source = path.read_text(encoding="utf-8")
    numbers = numbers_in(ast.parse(source), source.splitlines())
    numbers = [(name, value, note) for name, value, note in numbers if note and not ONLY_FOR_SPEED.search(name + note)]
    if numbers:
        yield f"| **{path.relative_to(PACKAGE).as_posix()}** | |"
    for note, alike in groupby(numbers, lambda number: number[2]):
        yield f"| {'; '.join(f'`{name}` = {value}' for name, value, _ in alike)} | {note} |"


def thresholds() -> str:
    parts = [THRESHOLDS]
    for topic, patterns in TOPICS.items():
        paths = [path for pattern in patterns for path in sorted(PACKAGE.glob(pattern))]
        parts += [f"## {topic}\n\n| Number | Note |\n|---|---|", *chain.from_iterable(map(thresholds_of, paths)), ""]
    return "\n".join(parts)


def type_of(annotation: Any) -> str:
    """Plain numbers, switches and choices. Other options take several forms, such as one value for a list."""
    members, choices = set(get_args(annotation) or [annotation]), choices_of(annotation)
    optional = " | None" if type(None) in members else ""
    for plain in (bool, int, float):
        if members - {type(None)} == {plain}:
            return plain.__name__ + optional
    if choices and members == set(choices):
        return f"Literal[{', '.join(map(json.dumps, choices))}] | str"
    return "Any"


def keywords() -> str:
    """A `TypedDict` for each function with options, which builds on the largest other one that it contains."""
    functions = {name: one.keywords for name in ck.__all__ if hasattr(one := getattr(ck, name), "keywords")}
    classes, made = [KEYWORDS], {"TypedDict": []}
    for name, fields in sorted(functions.items(), key=lambda entry: len(entry[1])):
        lines = [f"    {option}: {type_of(field.annotation)}\n" for option, field in fields.items()]
        base = max((other for other in made if set(made[other]) <= set(lines)), key=lambda other: len(made[other]))
        own, title = [line for line in lines if line not in made[base]], name.title().replace("_", "") + "Keywords"
        classes.append(f"class {title}({base}, total=False):\n" + ("".join(own) or "    pass\n"))
        made[title] = lines
    return "\n\n".join(classes)


if __name__ == "__main__":
    (Path(__file__).parent / "reference/commands.md").write_text(reference(), encoding="utf-8")
    (Path(__file__).parent / "reference/thresholds.md").write_text(thresholds(), encoding="utf-8")
    (Path(__file__).parents[1] / "src/cestkit/data/keywords.py").write_text(keywords(), encoding="utf-8")
