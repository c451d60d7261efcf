"""The offsets that a user names, or that lie beside the images: typed text, or a file in any format for lists."""

from pathlib import Path

import numpy as np

from cestkit.data.errors import CestError
from cestkit.io.cells import WORKBOOK_SUFFIXES, read_sheet
from cestkit.io.lists import parse_numbers
from cestkit.io.pulseq.frames import read_pulseq
from cestkit.io.sidecar import read_sidecar
from cestkit.io.sources import ARRAY_SUFFIXES, Source, first_path, is_file, listing, read_stored, split_source
from cestkit.io.stored import Protocol
from cestkit.io.text import blaming, read_text


def protocol_beside(source: Source) -> Protocol:
    """The LIST.txt or the one .seq file in a folder of images."""
    files = listing(first_path(source))
    found = [file for file in files if file.name.lower() == "list.txt" or file.suffix.lower() == ".seq"]
    if len(found) > 1:
        raise CestError(f"Both {found[0].name} and {found[1].name} may hold the offsets: pick one with `offsets`.")
    if not found:
        return Protocol()
    return Protocol(origin=f"The offsets are from {found[0].name}.").over(read_protocol(str(found[0])))


def read_protocol(given: str | tuple[float, ...] | None) -> Protocol:
    """Numbers, typed text, or a text, Pulseq, JSON, Excel, MATLAB or NumPy file, as a protocol's `offsets`."""
    if not isinstance(given, str):
        return Protocol(None if given is None else np.array(given))
    if not is_file(given):
        has_a_suffix = Path(given.partition("::")[0]).suffix[1:2].isalpha()
        if has_a_suffix and not given.rstrip()[-1].isdigit():  # 1.e3 is a number
            raise CestError(f"{given} does not exist.")
        return Protocol(*parse_numbers(given))
    path, sheet = split_source(given)
    suffix = path.suffix.lower()
    if suffix == ".seq":
        return read_pulseq(path)
    if suffix == ".json":
        return read_sidecar(path)
    with blaming(path):
        if suffix in WORKBOOK_SUFFIXES:
            rows = read_sheet(path, sheet)
            return Protocol(*parse_numbers("\n".join(map("\t".join, rows))))
        if suffix not in ARRAY_SUFFIXES:
            return Protocol(*parse_numbers(read_text(path)))
        values = read_stored(given).data
        if values.size != max(values.shape, default=1) or np.iscomplexobj(values):
            raise CestError(f"A list of real numbers is needed, not an array of {values.shape}.")
        return Protocol(values.astype(float).ravel())
