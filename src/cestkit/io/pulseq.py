"""The [DEFINITIONS] of Pulseq-CEST protocol files, versions 1.3 to 1.5."""

import re
from pathlib import Path

import numpy as np

from cestkit.data.errors import CestError
from cestkit.io.numbers import to_number
from cestkit.io.stored import Protocol
from cestkit.io.text import blaming, read_text


def read_pulseq(path: Path) -> Protocol:
    with blaming(path):
        return parse_pulseq(read_text(path))


def parse_pulseq(text: str) -> Protocol:
    section = re.search(r"^[ \t]*\[DEFINITIONS\](.*?)^[ \t]*\[", text, re.DOTALL | re.MULTILINE | re.IGNORECASE)
    if not section:
        raise CestError("It has no complete [DEFINITIONS] section, so it is no Pulseq-CEST protocol.")
    lines = (line.split("#")[0].split() for line in section[1].splitlines())
    definitions = {words[0].lower(): words[1:] for words in lines if len(words) > 1}

    def numbers(key: str) -> np.ndarray | None:
        if key not in definitions:
            return None
        values = [to_number(word) for word in definitions[key]]
        if None in values:
            raise CestError(f"Its {key} holds {definitions[key][values.index(None)][:40]!r}, which is not a number.")
        return np.array(values)

    def single(key: str) -> float | None:
        values = numbers(key)
        return float(values[0]) if values is not None and len(set(values)) == 1 and values[0] > 0 else None

    offsets, m0_offset, recovery, delays = map(numbers, ("offsets_ppm", "m0_offset", "trec", "ti"))
    if offsets is None:
        raise CestError("Its [DEFINITIONS] have no offsets_ppm: give the offsets as a list.")
    m0_frames = np.flatnonzero(np.isin(offsets, [] if m0_offset is None else m0_offset))
    return Protocol(
        offsets,
        "ppm",
        design_mhz=single("freq"),
        b1_ut=single("b1") or single("b1rms") or single("b1cwpe"),  # B1pa is not the amplitude in every file
        pulse_s=single("tp"),
        m0_frames=tuple(m0_frames.tolist()) or None,
        delays_s=delays if not offsets.any() else None,
        recovery_varies=recovery is not None and len(set(recovery[1:])) > 1,
    )
