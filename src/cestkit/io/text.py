"""Text files as editors and spreadsheets save them, and TOML and JSON on top of that."""

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unicodedata import normalize

from cestkit.data.errors import CestError
from cestkit.data.options import FORMAT_VERSION

MAX_TEXT_BYTES = 64 * 2**20


@contextmanager
def blaming(source: Path | str) -> Iterator[None]:
    """Put the name of the file in front of any `CestError` raised inside."""
    try:
        yield
    except CestError as error:
        name = Path(source).name or str(source)
        if name in str(error):
            raise
        raise type(error)(f"{name}: {error}") from None


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a format's library raises on a damaged file into one sentence."""
    if not path.exists():
        raise CestError(f"{path} does not exist.")
    with blaming(path):
        try:
            yield
        except CestError:
            raise
        except Exception as error:
            cause = " ".join(str(error).split())[:200].rstrip(".") or type(error).__name__
            raise CestError(f"{path.name} cannot be read as {kind}: {cause}.") from error


def read_text(path: Path, most_bytes: int = MAX_TEXT_BYTES) -> str:
    with reading(path, "text"):
        if path.stat().st_size > most_bytes:
            raise CestError(f"{path.name} is over {most_bytes >> 20} MB, too large for a text input.")
        try:
            return path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise CestError(f"{path.name} is not UTF-8 text: save it with the encoding UTF-8.") from None


def key_name(key: str) -> str:
    """A key or column name as cestkit spells it: `Larmor-MHz` and `larmor mhz` are `larmor_mhz`."""
    return re.sub(r"[\s-]+", "_", key.strip().lstrip("-")).lower()


def plain_name(name: str) -> str:
    """A typed name with single spaces, and one spelling of each accent, so that names that look alike are equal."""
    return normalize("NFC", " ".join(name.split()))


def read_toml(path: Path) -> dict[str, Any]:
    with reading(path, "TOML"):
        return without_version(_plain_keys(tomllib.loads(read_text(path))))


def read_json(path: Path) -> dict[str, Any]:
    with reading(path, "JSON"):
        content = json.loads(read_text(path))
        if not isinstance(content, dict):
            raise CestError('It must hold one object, such as {"offsets_ppm": [...]}.')
        return without_version(_plain_keys(content))


def write_json(path: Path, content: dict[str, Any]) -> None:
    text = json.dumps({"format_version": FORMAT_VERSION} | content, indent=2, ensure_ascii=False)
    path.write_text(text + "\n", encoding="utf-8")


def _plain_keys(content: dict[str, Any]) -> dict[str, Any]:
    plain: dict[str, Any] = {}
    for key, value in content.items():
        if key_name(key) in plain:
            raise CestError(f"'{key}' is given twice, in different spellings.")
        if isinstance(value, dict):
            value = _plain_keys(value)
        plain[key_name(key)] = value
    return plain


def without_version(content: dict[str, Any]) -> dict[str, Any]:
    """The content without its format_version, which must be one that this release reads."""
    version = content.pop("format_version", FORMAT_VERSION)
    if version not in (FORMAT_VERSION, str(FORMAT_VERSION)):
        raise CestError(f"It has format_version {version!r}, and this cestkit reads {FORMAT_VERSION}: upgrade cestkit.")
    return content
