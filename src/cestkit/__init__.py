"""CEST MRI from scanner files to maps.

The public names load on first use, so that `import cestkit` stays quick.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "CestError": "data.errors",
    "Series": "data.series",
    "ZSpectra": "data.series",
    "KSpace": "data.kspace",
    "load": "io.load",
    "denoise": "denoising.denoise",
    "correct_motion": "corrections.motion",
    "fit_lorentzian": "fitting.lorentzian",
    "reconstruct": "reconstruction.reconstruct",
    "threads": "numerics.parallel",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cestkit' has no attribute {name!r}")
    return getattr(import_module(f"cestkit.{_HOMES[name]}"), name)
