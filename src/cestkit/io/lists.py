"""Lists of numbers, such as offsets, from typed text or a text file.

    list   = {heading line} (column of a table | [name "="] ["["] items ["]"])
    items  = one a line | all on one line | wrapped, with three or more a line | "row number, item" on each line
    item   = (number | start ":" [step ":"] stop) [unit]

Semicolons, tabs, spaces or commas separate items; `_commas_are_decimal` tells a comma's two uses apart. Whatever
else a text holds is refused, since a wrong list gives a plausible map.
"""

import csv
import re
from itertools import product

import numpy as np

from cestkit.data.errors import CestError
from cestkit.io.numbers import (
    DECIMAL_COMMA,
    THOUSANDS,
    is_counting,
    is_number,
    may_be_numbered,
    plain_typography,
    tidy,
    to_number,
)
from cestkit.io.units import offset_columns, unit_named, unit_of_name, without_unit

_MOST_NUMBERS = 100_000
_FEWEST_ON_A_WRAPPED_LINE = 3
_COMMENT = re.compile("[#%].*")
_STARTS_A_NUMBER = re.compile(r"""[\s,;"'(\[{]*[+-]?\s*[.,]?\d""")
_WORD = re.compile(r"(?<![\w.,])[^\W\d_]{3}")
_LABEL = re.compile(r"""[^=:,;\t\[]*[^\W\d][^=:,;\t\[]*?(\[[^\d\]]*\]\s*)?(=|:|[,;\s]+)(?=[\s"'(\[{]*[+-]?\.?\d)""")
"""A name before numbers on their line, as in `offsets =` or `Offset [ppm]:`."""
_BRACKETED = re.compile(r"\s*(?:\[(.*)\]|\{(.*)\}|\((.*[\s,;:].*)\))['\s;]*", re.DOTALL)
"""A whole list in brackets. Round ones count only around several items, since (4.5) may be negative."""
_COUNTER_NAME = re.compile(r"\W*(frame|index|row|number|no|nr|n|dynamic|volume|image)s?\W*(number|no|nr)?\W*", re.I)
_MOST_TITLE_LINES = 20


def parse_numbers(text: str) -> tuple[np.ndarray, str | None]:
    """The numbers of a list, and the unit "ppm" or "hz" if the list or the line above it names one."""
    if text.count("\n") > _MOST_NUMBERS or len(text) > 40 * _MOST_NUMBERS:
        raise CestError("It is far too long for a list of offsets.")
    lines = [line for line in plain_typography(text).splitlines() if line.strip(',; \t"')]
    heading, body = offset_column(lines) or _heading_and_body(lines)
    rows = _rows(body)
    values: list[float] = []
    for item in _in_reading_order(rows, is_one_line=bool(_BRACKETED.fullmatch(body)) or "..." in body):
        values += _expanded(item)
        if len(values) > _MOST_NUMBERS:
            raise CestError(f"The list has more than {_MOST_NUMBERS:,} numbers.")
    if _COUNTER_NAME.fullmatch(heading) and is_counting(np.array(values)):
        raise CestError(f"Its column {heading.strip()} only counts the frames: add their offsets.")
    if "ppm" in body.lower() and "hz" in body.lower():
        raise CestError("It has numbers in both ppm and Hz: use one unit.")
    return np.array(values), unit_named(body) or unit_of_name(heading)


def _heading_and_body(lines: list[str]) -> tuple[str, str]:
    """The name or the line that stands right before the numbers, and all from the first number on."""
    plain = [_COMMENT.sub("", line) for line in lines]
    for index, line in enumerate(plain):
        rest = [line for line in plain[index + 1 :] if line.strip()]
        if line.strip() in ("[", "{") or (_STARTS_A_NUMBER.match(line) and not _is_title(line, rest)):
            return lines[index - 1] if index else "", "\n".join([line, *rest])
        if re.search(r"=\s*[\[{][\s.]*$", line):
            name, _, bracket = line.rpartition("=")
            return name, "\n".join([bracket, *rest])
        label = _LABEL.match(line[:200])
        if label and _is_labeled_list(line[label.end() :], rest):
            return label[0], "\n".join([line[label.end() :], *rest])
    raise CestError(f"There is no list of numbers in {' '.join(lines)[:60]!r}.")


def _is_title(line: str, rest: list[str]) -> bool:
    """Such as "3 T protocol". With a sign in front, it is rather a number with a remark."""
    return bool(rest and line.lstrip()[0].isdigit() and _WORD.search(without_unit(line)))


def _is_labeled_list(after_label: str, rest: list[str]) -> bool:
    """ "offsets = -1 0 1" is a list, and "Scan 7" above one is a title."""
    text = without_unit(after_label)
    if re.search(r"[^\d\s.,;:+\-eE\"'()\[\]{}]", text) or re.search(r"\d-\d|\d\.\d+\.\d", text):  # words, or a date
        return False
    if rest:
        return text.startswith(("-", "[", "{"))
    has_two_numbers = re.search(r"\d[\"'\s]*[\s,;:]\D*\d", text)
    return bool(has_two_numbers)


def _rows(body: str) -> list[list[str]]:
    """The items of each line, with decimal points."""
    if bracketed := _BRACKETED.fullmatch(body):
        body = next(inside for inside in bracketed.groups() if inside is not None)
    has_comma_in_quotes = re.search(r'"[^"]*,[^"]*"', re.sub(r'"[^",]*"', "", body))
    if has_comma_in_quotes:  # so a comma outside of quotes separates
        body = re.sub(r'("[^"]*")|,', lambda found: found[1] or ";", body)
    rows = [fields for line in body.replace("...", " ").replace('"', "").splitlines() if (fields := _fields(line))]
    if not rows:
        raise CestError("There is no list of numbers in it.")
    if _commas_are_decimal(rows):
        return [[field.replace(",", ".") for field in row] for row in rows]
    return [[item for field in row for item in field.split(",")] for row in rows]


def _fields(line: str) -> list[str]:
    """A line cut at each separator, except at a comma that has no space beside it."""
    line = re.sub(r" *: *", ":", without_unit(line).strip(",; \t"))
    if re.search(r"[,;]\s*[,;]", line):
        raise CestError(f"A number is missing between two separators in the line {line[:60]!r}.")
    if ";" in line or "\t" in line:  # then a space is no separator, as in "1 500"
        return [field.strip(" ,") for field in re.split(r"\s*[;\t]\s*", line)]
    return [field for field in re.split(r"\s*,\s+|\s+,?", line) if field]


def _commas_are_decimal(rows: list[list[str]]) -> bool:
    """They are if each one can be, and something else separates. Where both uses fit, the list is refused."""
    fields = [field for row in rows for field in row]
    parts = [part for field in fields for part in field.split(":")]
    with_comma = [part for part in parts if "," in part]
    with_point = [part for part in parts if "." in part]
    if not with_comma or (len(fields) == 1 and with_point and len(parts) > 1):
        return False
    if not all(map(is_number, with_comma)):
        return False
    if all(map(THOUSANDS.fullmatch, with_comma)):
        raise CestError(
            f"The comma in '{with_comma[0]}' may mark decimals or thousands, or separate: "
            "write decimal points, no thousands, and a space after a comma that separates."
        )
    if with_point:
        decimal = next(part for part in with_comma if not THOUSANDS.fullmatch(part))
        raise CestError(f"'{decimal}' and '{with_point[0]}' mix decimal commas and points: use one of them.")
    if len(parts) == 1:  # a list has more than one number
        return False
    is_lone_range = len(fields) == 1 and not (len(parts) == 3 and "," in parts[1])
    is_column_of_pairs = len(fields) == len(rows) and all(map(DECIMAL_COMMA.fullmatch, parts))
    if is_lone_range or (is_column_of_pairs and may_be_numbered(parts)):
        raise CestError(f"The comma in '{with_comma[0]}' may mark decimals or separate: write decimal points.")
    return True


def _in_reading_order(rows: list[list[str]], *, is_one_line: bool) -> list[str]:
    items = [item for row in rows for item in row]
    for row in rows:
        for item in row:
            _check_item(item, row)
    lengths = [len(row) for row in rows]
    if len(rows) == 1 or max(lengths) == 1 or is_one_line or any(":" in item for item in items):
        return items
    if set(lengths) == {2} and is_counting(np.array([to_number(row[0]) for row in rows])):
        return items[1::2]
    if len(set(lengths)) > 1 and min(lengths[:-1]) >= _FEWEST_ON_A_WRAPPED_LINE:
        return items
    raise CestError(
        f"Its lines hold up to {max(lengths)} numbers, which may be columns: "
        "write one a line or all on one line, or name the columns."
    )


def _check_item(item: str, row: list[str]) -> None:
    if re.fullmatch(r"\([\d.,]+\)|[\d.,]+-", item):
        raise CestError(f"{item!r} may be a negative number: write it with a minus sign in front.")
    parts = item.split(":")
    if len(parts) > 3 or any(to_number(part) is None for part in parts):
        raise CestError(f"{item[:40]!r} in the line {' '.join(row)[:60]!r} is not a number.")


def _expanded(item: str) -> list[float]:
    parts = [to_number(part) or 0.0 for part in item.split(":")]
    if len(parts) == 1:
        return parts
    start, step, stop = parts if len(parts) == 3 else (parts[0], 1.0, parts[1])
    if step == 0 or not 0 <= (stop - start) / step <= _MOST_NUMBERS:
        raise CestError(f"The range {item} is empty or endless: write it as start:step:stop.")
    return [round(start + i * step, 10) for i in range(int((stop - start) / step + 1e-9) + 1)]


def offset_column(lines: list[str]) -> tuple[str, str] | None:
    """The column's name, and its cells as lines. None if these lines are no table with a header."""
    lines = [line[:1000].replace("\0", "") for line in lines if not line.startswith("#")]
    for top, delimiter in product(range(min(len(lines) - 2, _MOST_TITLE_LINES)), "\t;,"):
        header, *rows = (next(csv.reader([line], delimiter=delimiter)) for line in lines[top : top + 3])
        if not _heads_a_table(header, rows):
            continue
        rows = [next(csv.reader([line], delimiter=delimiter)) for line in lines[top + 1 :]]
        named = offset_columns(header)
        if delimiter == "," and _may_be_decimals(lines[top + 1 :], named):
            raise CestError(f"The comma in {lines[top + 1]!r} may mark decimals or columns: remove the line above it.")
        if len(named) != 1:
            raise CestError(f"It has the columns {', '.join(header)[:80]}: keep only the one with the offsets.")
        name, cells = header[named[0]], ["".join(row[named[0] : named[0] + 1]) for row in rows]
        for row, cell in zip(rows, cells, strict=True):
            if any(row[len(header) :]):
                raise CestError(f"The row {delimiter.join(row)[:60]!r} has more cells than the header.")
            if not is_number(without_unit(cell)):
                raise CestError(f"{cell[:40]!r} in the column {name[:40]} is not a number.")
        return name, "\n".join(map(tidy, cells))
    return None


def _heads_a_table(header: list[str], rows: list[list[str]]) -> bool:
    """It has several names and no number. pandas leaves out the name of its first column."""
    names = sum(bool(name.strip()) for name in header)
    has_index = len(header) == 2 and not header[0] and all(row[0].isdigit() for row in rows)
    if (names < 2 and not has_index) or any(len(row) != len(header) for row in rows):
        return False
    if any(is_number(without_unit(cell)) for cell in header):
        return False
    return any(is_number(without_unit(cell)) for cell in rows[0])


def _may_be_decimals(lines: list[str], named: list[int]) -> bool:
    """A title with a comma, above numbers with decimal commas, looks like a table of two columns."""
    if not all(DECIMAL_COMMA.fullmatch(tidy(line)) or is_number(line) for line in lines):
        return False
    return not (named == [1] and may_be_numbered(map(tidy, lines)))
