"""Prints the lower bounds of pyproject.toml as exact versions, for `make test-lowest`."""

import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text(encoding="utf-8"))["project"]
extras = project["optional-dependencies"]
requirements = project["dependencies"] + extras["cluster"] + extras["registration"]
sys.stdout.write(" ".join(requirement.partition(",<")[0].replace(">=", "==") for requirement in requirements))
