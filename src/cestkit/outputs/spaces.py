"""The contrasts on the grid of the anatomy or the template, with the transforms."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from cestkit.io.map_sidecar import write_map_sidecar
from cestkit.io.nifti import write_nifti
from cestkit.pipeline.results import Results


def space_writers(results: Results) -> Iterator[tuple[Path, Callable[[Path], None]]]:
    """One for each folder, so that only one map of that size is in memory at a time."""
    for name, registration in results.registrations.items():
        if not registration.has_failed:
            yield Path(name), partial(_write_space, results, name)


def _write_space(results: Results, name: str, folder: Path) -> None:
    registration = results.registrations[name]
    folder.mkdir()
    # ITK resamples an image with the transform that goes the other way.
    registration.transform.inverse().write(folder / f"scan_to_{name}.h5")
    registration.transform.write(folder / f"{name}_to_scan.h5")
    contrasts = {
        f"{level}/{one.name}".lstrip("/"): one
        for level, maps in results.maps_by_level().items()
        for one in maps.values()
        if one.quantity.place in ("contrasts", "analysis")
    }
    for key, values in registration.maps_on_image({key: one.values for key, one in contrasts.items()}):
        path = folder / f"{key}.nii.gz"
        path.parent.mkdir(exist_ok=True)
        write_nifti(path, values, registration.grid.affine)
        write_map_sidecar(path, contrasts[key].label, contrasts[key].quantity.unit)
