"""The YAML of Pulseq-CEST's spin systems, as nested dictionaries of text."""

import re
from pathlib import Path

import yaml

from cestkit.data.errors import CestError
from cestkit.io.numbers import comma_meaning, tidy, to_number
from cestkit.io.text import key_name, read_text, reading, without_version

Entries = dict[str, "str | Entries"]
MAX_CHARACTERS = 100_000  # thirty pools with their comments take a tenth of this
_MAX_ENTRIES, _MAX_DEPTH = 500, 3
_MERGE = "<<"


def read_entries(path: Path) -> Entries:
    """Keys are in lower case. Values stay text, because YAML 1.1 takes 1e-3 for a word."""
    text = read_text(path)
    with reading(path, "YAML"):
        if len(text) > MAX_CHARACTERS:
            raise CestError(f"It has over {MAX_CHARACTERS:,} characters, too many for a spin system.")
        try:
            root = yaml.compose(text, yaml.BaseLoader)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            raise CestError(f"Its line {line} is not valid YAML: {error.problem}.") from None
        if not isinstance(root, yaml.MappingNode):
            raise CestError("It must hold keys with values, such as water_pool: {t1: 1.3, t2: 0.08}.")
        return without_version(_entries(root, depth=1, seen=[]))


def _entries(mapping: yaml.MappingNode, depth: int, seen: list[str]) -> Entries:
    """Aliases can make a small file stand for a huge tree, so the entries are counted in `seen`."""
    own: Entries = {}
    inherited: Entries = {}
    for key, node in mapping.value:
        line = key.start_mark.line + 1
        if isinstance(node, yaml.SequenceNode) and len(node.value) == 1:  # a dictionary's range of one value
            node = node.value[0]
        if not isinstance(key, yaml.ScalarNode) or isinstance(node, yaml.SequenceNode):
            raise CestError(f"Its line {line} holds a list, where a name with one value or with keys is needed.")
        name = key_name(key.value)
        seen.append(name)
        if len(seen) > _MAX_ENTRIES or depth > _MAX_DEPTH:
            raise CestError(f"At line {line} it has more entries or levels than a spin system can have.")
        if name in own:
            raise CestError(f"'{key.value[:40]}' is given twice, the second time in line {line}.")
        if isinstance(node, yaml.ScalarNode):
            own[name] = node.value
        elif name == _MERGE:
            inherited |= _entries(node, depth, seen)
        else:
            own[name] = _entries(node, depth + 1, seen)
    return inherited | own


def arithmetic(text: str) -> float | None:
    """A number, or a product or quotient such as `72e-3 / 111`, which Pulseq-CEST's files use for fractions."""
    first, *rest = re.split(r"([*/])", text)
    comma = comma_meaning(map(tidy, (first, *rest)))
    value = to_number(first, comma)
    for sign, word in zip(rest[::2], rest[1::2], strict=True):
        number = to_number(word, comma)
        if value is None or not number:
            return None
        value = value * number if sign == "*" else value / number
    return value
