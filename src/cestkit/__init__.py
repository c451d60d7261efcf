"""CEST MRI from scanner files to maps.

The public names load on first use, so that `import cestkit` stays quick.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_MODULES = {
    "data.errors": "CestError UnsupportedError",
    "data.series": "Series ZSpectra RecoverySeries",
    "data.kspace": "KSpace",
    "data.geometry": "Volume",
    "io.load": "load load_kspace load_tables load_recovery",
    "io.maps": "load_map load_b0_map load_b1_map load_t1_map",
    "io.write": "write_series write_kspace",
    "pipeline.run": "run",
    "pipeline.tables": "fit_tables",
    "pipeline.regions": "region_table",
    "outputs.save": "save",
    "batch.run": "run_batch",
    "corrections.motion": "correct_motion correct_motion_jointly",
    "corrections.normalization": "normalize",
    "corrections.repeats": "average_repeats",
    "corrections.b0": "with_b0 correct_b0",
    "corrections.b1": "correct_b1",
    "segmentation.foreground": "foreground",
    "segmentation.brain": "brain_mask",
    "segmentation.tissue": "label_tissue",
    "denoising.denoise": "denoise denoise_jointly",
    "denoising.check": "check_denoising",
    "fitting.pools": "load_model",
    "fitting.lorentzian": "fit_lorentzian",
    "fitting.water_line": "fit_water_line",
    "fitting.wasabi": "fit_wasabi",
    "fitting.recovery": "fit_t1",
    "contrasts.asymmetry": "mtr_asym",
    "contrasts.pools": "mtr_ld mtr_rex arex",
    "contrasts.hypercest": "analyze_agents",
    "contrasts.snr": "snr",
    "reconstruction.reconstruct": "reconstruct",
    "reconstruction.design": "flip_angles_deg signal_per_line acquisition_table",
    "numerics.sampling": "sampling_pattern",
    "simulation.brain": "simulate_brain make_head",
    "simulation.xenon": "simulate_xenon",
    "numerics.parallel": "threads",
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names.split()}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'cestkit' has no attribute {name!r}")
    return getattr(import_module(f"cestkit.{_HOMES[name]}"), name)
