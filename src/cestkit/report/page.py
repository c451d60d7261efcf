"""HTML pages that need no network and no server."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from cestkit import __version__
from cestkit.data.errors import as_flags


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("cestkit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"cell": _cell, "flags": as_flags}
    return environment


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else value


def render(template: str, **content: Any) -> str:
    return _environment().get_template(template).render(version=__version__, **content)


def plotly_script() -> str:
    """From the installed package, found without importing it."""
    package = find_spec("plotly")
    assert package is not None and package.origin is not None
    return (Path(package.origin).parent / "package_data/plotly.min.js").read_text(encoding="utf-8")
