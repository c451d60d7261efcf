"""Bruker ParaVision scan folders."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from brukerapi.dataset import Dataset
from brukerapi.jcampdx import JCAMPDX

from cestkit.data.errors import CestError
from cestkit.io.stored import LPS_TO_RAS, Protocol, Stored, check_complete, check_size
from cestkit.io.text import reading

_HZ_LISTS = ("MT_Offsets_NoM0", "SatFreqList", "Cest_Offsets", "PVM_MagTransFL")


def read_bruker(scan: Path, images: Path) -> Stored:
    """`images` is a 2dseq file under the `scan` folder's pdata."""
    with reading(images, "a ParaVision scan"), warnings.catch_warnings(action="ignore"):
        visu = JCAMPDX(images.with_name("visu_pars"))
        size = [*visu.get_list("VisuCoreSize"), visu.get_int("VisuCoreFrameCount")]
        bits = int(visu.get_str("VisuCoreWordType").strip("_").split("BIT")[0])
        check_complete(images.stat().st_size, check_size(size) * bits // 8)
        dataset = Dataset(images)
        data, groups = dataset.data, [str(name) for name in dataset.dim_type]
        slices = [axis for axis, name in enumerate(groups) if name == "FG_SLICE"]
        if len(size) == 3:  # 2-D frames: the slices are a frame group, which may come after the offsets
            data = np.moveaxis(data, slices[0], 2) if slices else data[:, :, None]
        elif slices and data.shape[slices[0]] > 1:
            raise CestError("It has several 3-D slabs, which cestkit cannot place on one grid.")
        data = data.reshape((*data.shape[:3], -1), order="F")
        return Stored(data, LPS_TO_RAS @ dataset.affine, _protocol(JCAMPDX(scan / "method"), data.shape[3]))


def _protocol(method: Any, frames: int) -> Protocol:
    def numbers(key: str) -> np.ndarray:
        return np.asarray(method.get_value(key, []), float).ravel()

    def first(*keys: str) -> float | None:
        return next((float(values[0]) for values in map(numbers, keys) if len(values) and values[0] > 0), None)

    def text(key: str) -> str:
        return str(method.get_value(key, "")).lower()

    lists = [
        ("PVM_SatTransFreqValues", "hz" if "hz" in text("PVM_SatTransFreqUnit") else "ppm"),
        *((key, "hz") for key in _HZ_LISTS),
    ]
    # A key may be left over from another protocol.
    live = [(key, unit) for key, unit in lists if len(set(numbers(key))) > 1 and frames % len(numbers(key)) == 0]
    new_module = live[0][0].startswith("PVM_SatTrans") if live else text("PVM_SatTransOnOff") == "on"
    known = Protocol(
        larmor_mhz=first("PVM_FrqWork"),
        nucleus="129Xe" if "129xe" in text("PVM_Nucleus1") else None,
        b1_ut=first(*("PVM_SatTransPulseAmpl_uT", "PVM_MagTransPower")[:: 1 if new_module else -1]),
        hint=f" No list of offsets in its method file fits its {frames} frames.",
    )
    if not live:
        return known
    key, unit = live[0]
    repeats = frames // len(numbers(key))
    if repeats not in (1, first("Number_CESTrepetitions"), first("PVM_NRepetitions")) and frames != first(
        "PVM_NRepetitions"
    ):
        repeats = 1
    note = f"The offsets are {key} of the method file" + (f", repeated {repeats} times." if repeats > 1 else ".")
    return Protocol(np.tile(numbers(key), repeats), unit, notes=(note,)).over(known)
