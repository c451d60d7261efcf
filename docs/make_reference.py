"""Writes reference.md and cestkit/data/keywords.py from the declared options and the public functions."""

import inspect
import json
from collections.abc import Iterator
from itertools import groupby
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

INTRODUCTION = """# Reference

Made by `python docs/make_reference.py`.

## Commands

| Command | Does |
|---|---|
| `cestkit demo OUT` | Simulates a scan, processes it and writes the report |
| `cestkit plan -o OUT` | [Which maps a protocol gives](support.md#before-the-scan), and how noisy |
| `cestkit info INPUT...` | Shows what was read, and how it was understood |
| `cestkit run INPUT... -o OUT` | The whole chain. Several inputs are B1 levels or repeats |
| `cestkit denoise`, `motion`, `recon`, `fit` | One step, with the same input options |
| `cestkit calibrate TABLE -o OUT` | A pH calibration from spectra of known pH |
| `cestkit design -o OUT` | The lines and flip angles of a sub-sampled scan |
| `cestkit simulate brain`, `xenon` | A simulated scan and its truth |
| `cestkit simulate spectrum` | The spectrum that a sequence gives with a spin system |
| `cestkit batch SOURCE -o OUT` | A cohort, from a table or a folder |
| `cestkit compare COHORT --by COLUMN -o OUT` | [Groups, visits or a regression](comparisons.md) |
| `cestkit export RESULTS --dicom SOURCE -o OUT` | [Maps as DICOM](export.md), in the source's study |

`--overwrite` replaces earlier results, and `--threads` limits the cores.
`--config FILE.toml` takes options from a file.
Its keys are the flags' names, as in `larmor_mhz = 298` or `motion = false`, and its paths count from its own folder.
Flags win over a preset, and a preset over the file. Each switch has two flags, such as `--brain` and `--no-brain`, and
an empty name, as in `--mask ""`, takes a file away. When a flag replaces a file, the options that held for that file
alone go with it: the M0 and series number of a scan, the names of regions, and the unit of a map.
`cestkit COMMAND --help` lists the options of each command.
"""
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
    Path(__file__).with_name("reference.md").write_text(reference(), encoding="utf-8")
    (Path(__file__).parents[1] / "src/cestkit/data/keywords.py").write_text(keywords(), encoding="utf-8")
