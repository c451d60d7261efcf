"""What it takes to trace and repeat a result: settings, versions, input hashes, steps and timings."""

import hashlib
import platform
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import tomli_w

from cestkit.data.account import Verdict
from cestkit.data.errors import as_flags
from cestkit.data.options import FORMAT_VERSION, Options
from cestkit.pipeline.log import Step

_LIBRARIES = ("numpy", "scipy", "numba", "nibabel")


def settings_values(settings: Options) -> dict[str, Any]:
    """Every setting that has a value, defaults included, so that a later default cannot change the result."""
    return {name: value for name, value in settings.model_dump(mode="json").items() if value not in (None, [])}


def write_settings(path: Path, settings: Options) -> None:
    path.write_text(_as_toml(settings_values(settings)), encoding="utf-8")


def are_recorded_settings(path: Path, provenance: Mapping[str, Any]) -> bool:
    """Whether a settings file is still, to the letter, the one that was written with this provenance."""
    is_listed = path.name in provenance.get("files", ())
    return is_listed and path.read_text(encoding="utf-8") == _as_toml(provenance.get("settings", {}))


def _as_toml(values: Mapping[str, Any]) -> str:
    return tomli_w.dumps({"format_version": FORMAT_VERSION, **values})


def hashes(paths: Iterable[Path]) -> list[dict[str, str]]:
    """The SHA-256 of each file, or of a folder's files in the order of their names."""

    def digest(path: Path) -> str:
        if path.is_dir():
            parts = (
                f"{file.relative_to(path).as_posix()} {digest(file)}"
                for file in sorted(path.rglob("*"))
                if file.is_file()
            )
            return hashlib.sha256("\n".join(parts).encode(errors="replace")).hexdigest()
        with path.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()

    return [{"name": path.name, "sha256": digest(path)} for path in paths]


def quality(verdicts: Iterable[Verdict]) -> list[dict[str, Any]]:
    return [asdict(verdict) | {"advice": as_flags(verdict.advice)} for verdict in verdicts]


def record(steps: Mapping[str, Step]) -> dict[str, Any]:
    denoising = steps["denoising"].facts if "denoising" in steps else {}
    return {
        "versions": {"python": platform.python_version()} | {name: version(name) for name in _LIBRARIES},
        "rank": denoising.get("rank"),
        "noise_level": denoising.get("noise_level"),
        "steps": [_entry(step) for step in steps.values()],
    }


def _entry(step: Step) -> dict[str, Any]:
    notes = [as_flags(note) for note in step.notes]
    return {"name": step.name, "ran": step.ran, "seconds": round(step.seconds, 3), "notes": notes, "facts": step.facts}
