"""A simulated spectrum as a table and a plot."""

from dataclasses import asdict
from pathlib import Path

from cestkit.io.cells import write_rows
from cestkit.outputs.folder import replacing
from cestkit.physics.options import SpectrumOptions
from cestkit.plot.simulated import spectrum_figure
from cestkit.simulation.spectrum import simulate_spectrum


def write_spectrum(folder: Path, options: SpectrumOptions, *, overwrite: bool) -> tuple[str, ...]:
    """Returns notes for the user."""
    spectrum = simulate_spectrum(options)
    columns = {name: values.astype(float).tolist() for name, values in asdict(spectrum).items() if name != "notes"}
    rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    provenance = {"command": "simulate spectrum", "settings": options.model_dump(), "notes": spectrum.notes}
    with replacing(folder, provenance, overwrite=overwrite) as stage:
        write_rows(stage / "spectrum.csv", rows)
        spectrum_figure(spectrum).savefig(stage / "spectrum.png", dpi=130)
    return spectrum.notes
