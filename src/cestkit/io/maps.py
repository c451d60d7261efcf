"""Field maps, masks and label images, with their units settled."""

from pathlib import Path

import numpy as np

from cestkit.data.errors import CestError
from cestkit.data.geometry import Volume
from cestkit.io.cells import read_cells
from cestkit.io.numbers import to_number
from cestkit.io.options import B0Unit, B1Unit, T1Unit
from cestkit.io.sources import read_stored, split_source
from cestkit.io.text import blaming


def load_map(source: str | Path) -> Volume:
    """A mask, label image or map as it is stored."""
    stored = read_stored(source)
    with blaming(split_source(source)[0]):
        if stored.data.dtype.kind not in "buif":
            raise CestError(f"A map or mask must hold real numbers, not {stored.data.dtype}.")
        return Volume(stored.data, stored.affine)


def load_b0_map(
    source: str | Path, *, unit: B0Unit | None = None, larmor_mhz: float | None = None, delta_te_ms: float | None = None
) -> Volume:
    """ΔB0 in ppm. A "raw" map is a phase difference over `delta_te_ms`, with -π to π stored as 0 to 4095."""
    volume = load_map(source)
    values = _values(volume)
    typical = float(np.percentile(abs(values), 90)) if values.size else 0.0
    with blaming(split_source(source)[0]):
        # A shimmed field lies on both sides of 0; one that does not may be a raw phase.
        physical = {"ppm": typical <= 2.5, "hz": 5 <= typical <= 900 and values.min() < 0 < values.max(), "raw": False}
        chosen = unit or _only(physical, typical, "--b0-unit")
        ppm: np.ndarray = volume.data.astype(np.float32)
        if chosen == "raw":
            if not delta_te_ms or values.min(initial=0) < 0 or values.max(initial=0) > 4096:
                raise CestError("A raw B0 map must run from 0 to 4095, and needs --b0-delta-te-ms.")
            ppm = (ppm / 4096 - 0.5) * 1000 / delta_te_ms
        if chosen != "ppm":
            if not larmor_mhz:
                raise CestError(
                    f"The B0 map's unit is {chosen}, and the scanner's frequency is unknown: give --larmor-mhz."
                )
            ppm /= larmor_mhz
        elif typical > 10:
            raise CestError(f"Values around {typical:.4g} cannot be in ppm: check --b0-unit.")
    return Volume(ppm, volume.affine, _said("B0", chosen, unit))


def load_b1_map(source: str | Path, *, unit: B1Unit | None = None) -> Volume:
    """B1 over its nominal value; NaN where the map is not positive."""
    return _positive_map(source, "B1", unit, {"relative": 1, "percent": 100}, (0.3, 1.7))


def load_t1_map(source: str | Path, *, unit: T1Unit | None = None) -> Volume:
    """T1 in seconds; NaN where the map is not positive."""
    return _positive_map(source, "T1", unit, {"s": 1, "ms": 1000}, (0.05, 10))


def _positive_map(
    source: str | Path, name: str, unit: str | None, per_unit: dict[str, int], usual: tuple[float, float]
) -> Volume:
    volume, flag = load_map(source), f"--{name.lower()}-unit"
    values = _values(volume)
    with blaming(split_source(source)[0]):
        if not (values > 0).any():
            raise CestError(f"The {name} map has no positive value.")
        typical = float(np.median(values[values > 0]))
        chosen = unit or _only({u: usual[0] <= typical / per <= usual[1] for u, per in per_unit.items()}, typical, flag)
        if not usual[0] / 3 <= typical / per_unit[chosen] <= usual[1] * 3:
            raise CestError(f"Values around {typical:.4g} cannot be {chosen} for {name}: check {flag}.")
    data = np.where(np.isfinite(volume.data) & (volume.data > 0), volume.data / per_unit[chosen], np.nan)
    return Volume(data.astype(np.float32), volume.affine, _said(name, chosen, unit))


def _values(volume: Volume) -> np.ndarray:
    return volume.data[np.isfinite(volume.data) & (volume.data != 0)].astype(float)


def _only(physical: dict[str, bool], typical: float, flag: str) -> str:
    fitting = [unit for unit, fits in physical.items() if fits]
    if len(fitting) != 1:
        raise CestError(f"Values around {typical:.4g} do not tell the unit: give {flag} {' or '.join(physical)}.")
    return fitting[0]


def _said(name: str, chosen: str, given: str | None) -> tuple[str, ...]:
    return () if given else (f"The unit of the {name} map was taken from its values: {chosen.replace('hz', 'Hz')}.",)


def load_region_names(path: str | Path) -> dict[int, str]:
    """Rows of a label and its name, in either order, under any header. A space may stand for the delimiter."""
    with blaming(path):
        grid = next(iter(read_cells(Path(path)).values()), [])
        rows = [
            cells for row in grid if len(cells := list(filter(None, row if len(row) > 1 else row[0].split(maxsplit=1))))
        ]
        while rows and len(rows[0]) == 1 and to_number(rows[0][0]) is None:  # a title
            rows.pop(0)
        names: dict[int, str] = {}
        for index, row in enumerate(rows):
            label, name, *_ = *(row if to_number(row[0]) is not None else row[1::-1]), ""
            number = to_number(label)
            if number is None and index == 0:
                continue
            if number is None or number % 1 or not name or int(number) in names:
                raise CestError(f"The row {' '.join(row)[:60]!r} is not a new whole number and a name.")
            names[int(number)] = name
        if not names:
            raise CestError("It has no row with a label and a name.")
    return names
