"""Simulated scans as files, with their truth beside them."""

from pathlib import Path
from typing import Any

import numpy as np

from cestkit.io.cells import write_rows
from cestkit.io.nifti import write_nifti
from cestkit.io.write import write_kspace, write_series
from cestkit.outputs.folder import replacing
from cestkit.simulation.brain import make_head, simulate_brain
from cestkit.simulation.head import SATURATION_S, Head
from cestkit.simulation.options import BrainOptions
from cestkit.simulation.xenon import simulate_xenon

_DEMO_LEVELS_UT = {"low": 0.6, "high": 0.9}


def write_brain(folder: Path, options: dict[str, Any], *, overwrite: bool) -> None:
    given = BrainOptions.checked(**options)
    settings = given.model_dump(exclude_unset=given.sequence is not None)  # a sequence has defaults of its own
    with replacing(folder, {"command": "simulate brain", "settings": settings}, overwrite=overwrite) as stage:
        scan = simulate_brain(**options)
        write_series(stage / "cest.nii.gz", scan.series)
        _write_truth(stage / "truth", scan.head)
        write_series(stage / "truth/z.nii.gz", scan.z)
        np.save(stage / "truth/transforms.npy", scan.transforms)


def write_xenon(folder: Path, options: dict[str, Any], *, overwrite: bool) -> None:
    with replacing(folder, {"command": "simulate xenon", "settings": options}, overwrite=overwrite) as stage:
        scan = simulate_xenon(**options)
        write_kspace(stage / "kspace.cfl", scan.kspace)
        (stage / "truth").mkdir()
        regions = (scan.inner + 2 * scan.outer + 3 * scan.background).astype(np.uint8)
        for name, values in {"images": scan.truth, "regions": regions}.items():
            write_nifti(stage / f"truth/{name}.nii.gz", values, None)


def write_demo_inputs(folder: Path, *, overwrite: bool) -> dict[str, Any]:
    """Breitling's experiment: two B1 levels of a moving head, and a B1 map. Returns the settings that process it."""
    with replacing(folder, {"command": "demo"}, overwrite=overwrite) as stage:
        head = make_head()
        for seed, (name, b1_ut) in enumerate(_DEMO_LEVELS_UT.items()):
            write_series(stage / f"{name}.nii.gz", head.scan(b1_ut, seed=seed).series)
        _write_truth(stage / "truth", head)
    files = {"b1_map": "b1.nii.gz", "rois": "lesions.nii.gz", "roi_names": "lesions.csv"}
    inputs = [folder / f"{name}.nii.gz" for name in _DEMO_LEVELS_UT]
    settings = {"inputs": inputs, "brain": True, "saturation_s": SATURATION_S}
    return settings | {option: folder / "truth" / name for option, name in files.items()}


def _write_truth(folder: Path, head: Head) -> None:
    folder.mkdir()
    maps = {
        "b0": head.b0_ppm,
        "b1": head.b1_rel,
        "t1": 1 / head.properties["r1_hz"],
        "tissue": head.tissue,
        "lesions": head.lesions,
    }
    for name, values in maps.items():
        write_nifti(folder / f"{name}.nii.gz", values, head.affine)
    write_rows(
        folder / "lesions.csv",
        [{"label": n, "name": f"{size} lesion"} for n, size in enumerate(("large", "medium", "small"), 1)],
    )
