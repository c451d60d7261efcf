"""Bruker ParaVision scan folders."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from brukerapi.dataset import Dataset
from brukerapi.jcampdx import JCAMPDX

from cestkit.data.errors import CestError
from cestkit.data.identity import patient_of
from cestkit.io.bruker_method import read_method
from cestkit.io.stored import LPS_TO_RAS, Stored, check_complete, check_size
from cestkit.io.text import reading

_SUBJECT = ("VisuSubjectName", "VisuSubjectId")


def read_bruker(scan: Path, images: Path) -> Stored:
    """`images` is a 2dseq file under the `scan` folder's pdata."""
    with reading(images, "a ParaVision scan"), warnings.catch_warnings(action="ignore"):
        visu = JCAMPDX(images.with_name("visu_pars"))
        size = [*visu.get_list("VisuCoreSize"), visu.get_int("VisuCoreFrameCount")]
        bits = int(visu.get_str("VisuCoreWordType").strip("_").split("BIT")[0])
        check_complete(images.stat().st_size, check_size(size) * bits // 8)
        dataset = Dataset(images)
        data, groups = dataset.data, [str(name).strip("<>") for name in dataset.dim_type]  # as brukerapi 0.4.2 has them
        slices = [axis for axis, name in enumerate(groups) if name == "FG_SLICE"]
        frames_are_2d = len(size) == 3
        if frames_are_2d and slices:  # the slices are a frame group, which may come after the offsets
            data = np.moveaxis(data, slices[0], 2)
        elif frames_are_2d:
            data = data[:, :, None]
        elif slices and data.shape[slices[0]] > 1:
            raise CestError("It has several 3-D slabs, which cestkit cannot place on one grid.")
        data = data.reshape((*data.shape[:3], -1), order="F")
        patient = patient_of(*(visu.get_value(key) if key in visu else None for key in _SUBJECT))
        return Stored(data, LPS_TO_RAS @ dataset.affine, replace(read_method(scan, data.shape[3]), patient=patient))
