"""The scans of a cohort, from a table or a folder."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from cestkit.batch.table import read_examinations
from cestkit.comparison.cohort import SUMMARY_FILES, folder_name
from cestkit.data.errors import CestError
from cestkit.io.nifti import images_among
from cestkit.io.sidecar import read_sidecar, sidecar_path
from cestkit.io.text import blaming
from cestkit.jobs.settings import named_sources
from cestkit.outputs.folder import PROVENANCE


@dataclass(frozen=True)
class Member:
    """One examination. `values` are its own settings, and `labels` its other columns, such as a group or an age.

    `protected` are the inputs of any scan that lie in its results folder. `agreed` are settings that the cohort's
    other scans of its protocol decided.
    """

    name: str
    values: dict[str, Any]
    labels: dict[str, str] = field(default_factory=dict)
    protected: tuple[Path, ...] = ()
    agreed: dict[str, str] = field(default_factory=dict)

    @property
    def folder(self) -> str:
        return folder_name(self.name)


def named_files(values: dict[str, Any]) -> list[Path]:
    """The files that these settings name. They have been made absolute, which tells them from typed lists."""
    paths = (Path(text.partition("::")[0]) for text in named_sources(values))
    return [path for path in paths if path.is_absolute()]


def find_members(source: Path, output: Path) -> list[Member]:
    with blaming(source):
        if source.is_dir():
            members = _from_folder(source, output)
        else:
            members = [Member(*examination) for examination in read_examinations(source)]
        taken = dict.fromkeys((PROVENANCE, *SUMMARY_FILES), "")
        for member in members:
            if taken.setdefault(member.folder.lower(), member.name) != member.name:
                raise CestError(f"The name '{member.name}' gives a folder name that is taken: rename it.")
    return members


def _from_folder(folder: Path, output: Path) -> list[Member]:
    """NIfTI files whose sidecar lists offsets, or that are named as CEST. Derived files are passed over."""
    finished = [path.parent for path in folder.rglob("settings.toml") if path.with_name(PROVENANCE).exists()]
    results = {path.resolve() for path in (output, *finished)} - {folder.resolve()}

    def is_derived(path: Path) -> bool:
        parts = path.relative_to(folder).parts
        is_set_aside = any(part in ("derivatives", "truth") or part.startswith(".") for part in parts)
        return is_set_aside or not results.isdisjoint(path.resolve().parents)

    paths = [path for path in images_among(sorted(folder.rglob("*"))) if not is_derived(path) and _is_scan(path)]
    if not paths:
        raise CestError("It holds no NIfTI file with offsets_ppm in a sidecar.")
    names = [sidecar_path(path).stem for path in paths]
    if len(set(names)) < len(names):
        names = [
            "_".join((*path.relative_to(folder).parts[:-1], name)) for path, name in zip(paths, names, strict=True)
        ]
    if len(set(names)) < len(names):
        raise CestError(f"Two files are both named '{max(names, key=names.count)}': remove one.")
    return [Member(name, {"inputs": [str(path.absolute())]}) for name, path in zip(names, paths, strict=True)]


def _is_scan(path: Path) -> bool:
    sidecar = sidecar_path(path)
    if sidecar.stem.lower().endswith("cest"):  # without its sidecar it should fail, not vanish
        return True
    try:
        return sidecar.is_file() and read_sidecar(sidecar).offsets is not None
    except CestError:
        return True
