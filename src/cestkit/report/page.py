"""HTML pages that need no network and no server."""

import base64
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from isal import isal_zlib
from jinja2 import Environment, PackageLoader, StrictUndefined

from cestkit import __version__
from cestkit.data.errors import as_flags

REGION_COLORS = (
    *("#E8590C", "#1C7ED6", "#C2255C", "#2B8A3E", "#7048E8", "#8C510A"),
    *("#0C8599", "#F783AC", "#343A40", "#B8A000", "#1B3A8C", "#74B816"),
)
"""For regions and groups. They are dark enough for lines on white."""
_IMPORT = re.compile(r'^import .* from "(\w+)";$', re.MULTILINE)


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
    environment.globals |= {"modules": _modules, "plotly_script": _plotly_script}
    return environment


def _cell(value: object) -> object:
    if isinstance(value, float):
        return f"{value:.4g}"
    return "" if value is None else value


def write_page(path: Path, template: str, **content: Any) -> None:
    """Piece by piece, since the whole would take twice its size in memory."""
    with path.open("w", encoding="utf-8") as page:
        page.writelines(_environment().get_template(template).generate(version=__version__, **content))


def _modules(entries: Iterable[str]) -> dict[str, str]:
    """For an import map: the scripts of these names and all that they import, each as a URL that holds it."""
    urls: dict[str, str] = {}
    wanted = list(entries)
    while wanted:
        name = wanted.pop()
        if name not in urls:
            source = (files("cestkit.report") / f"scripts/{name}.js").read_text(encoding="utf-8")
            named = f"{source}//# sourceURL={name}.js"  # for a debugger
            urls[name] = "data:text/javascript;base64," + base64.b64encode(named.encode()).decode()
            wanted += _IMPORT.findall(source)
    return urls


@cache
def _plotly_script() -> str:
    """Deflated and in base 64. It is from the installed package, which is found without importing it."""
    package = find_spec("plotly")
    assert package is not None and package.origin is not None
    source = (Path(package.origin).parent / "package_data/plotly.min.js").read_bytes()
    return base64.b64encode(isal_zlib.compress(source)).decode()
