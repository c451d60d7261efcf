"""How a scan was understood, in words."""

import numpy as np

from cestkit.data.geometry import voxel_size
from cestkit.data.kspace import KSpace
from cestkit.data.series import OffsetImages, Series
from cestkit.fitting.pools import default_model, load_model
from cestkit.fitting.support import protocol_problem


def describe(scan: OffsetImages | KSpace) -> dict[str, str]:
    """Labels and texts for `cestkit info` and the report. Nothing in them identifies a person."""

    def known(value: float | np.ndarray | None, unit: str) -> str:
        return "unknown" if value is None else f"{', '.join(f'{v:g}' for v in np.unique(value))} {unit}"

    shape = scan.data.shape
    offsets = scan.offsets_ppm[scan.saturated] if isinstance(scan, OffsetImages) else scan.offsets_ppm
    text = {
        "Data": _kind(scan),
        "Grid": " x ".join(map(str, shape[:3])),
        "Voxel": "unknown"
        if scan.affine is None
        else " x ".join(f"{mm:.3g}" for mm in voxel_size(scan.affine)) + " mm",
        "Frames": str(shape[3]),
        "Offsets": f"{len(np.unique(offsets))} from {offsets.min():g} to {offsets.max():g} ppm"
        if len(offsets)
        else "none",
        "Order": " ".join(f"{offset:.4g}" for offset in scan.offsets_ppm),
        "Nucleus": scan.nucleus,
        "Frequency": "unknown" if scan.larmor_mhz is None else f"{scan.larmor_mhz:.9g} MHz",
        "B1": known(scan.b1_ut, "µT"),
        "Pulse": known(scan.pulse_s, "s"),
    }
    if isinstance(scan, Series):
        choice = scan.m0_choice
        text["M0"] = "none found: give --m0, --m0-frames or --normalized" if choice is None else choice.rule
        if choice and choice.frames:
            text["M0"] += f" ({', '.join(map(str, choice.frames))})"
    if scan.nucleus == "1H":
        model = load_model(default_model(scan.larmor_mhz))
        problem = protocol_problem(model, offsets)
        text["Default model"] = f"none. {problem}" if problem else model.name
    return text | ({"Notes": " ".join(scan.notes)} if scan.notes else {})


def _kind(scan: OffsetImages | KSpace) -> str:
    if isinstance(scan, KSpace):
        return f"k-space of {scan.data.shape[4]} coil(s), {scan.sampled.mean():.0%} of its lines sampled"
    if isinstance(scan, Series):
        return "raw signal, complex" if np.iscomplexobj(scan.data) else "raw signal"
    return "normalized Z-spectra"
