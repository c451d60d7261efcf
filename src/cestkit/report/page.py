"""HTML pages that need no network and no server."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from cestkit import __version__


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("cestkit.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["cell"] = lambda value: (
        "" if value is None else f"{value:.4g}" if isinstance(value, float) else value
    )
    return environment


def render(template: str, **content: Any) -> str:
    return _environment().get_template(template).render(version=__version__, **content)


def plotly_script() -> str:
    """From the installed package, found without importing it."""
    package = find_spec("plotly")
    assert package is not None and package.origin is not None
    return (Path(package.origin).parent / "package_data/plotly.min.js").read_text(encoding="utf-8")
