"""A simulated spectrum and its asymmetry."""

from itertools import cycle

import numpy as np
from matplotlib.figure import Figure

from cestkit.plot.style import POOL_COLORS
from cestkit.simulation.spectrum import SimulatedSpectrum

_FEWEST_OFFSETS = 3


def spectrum_figure(spectrum: SimulatedSpectrum) -> Figure:
    """A curve for each level of saturation. A sequence that sweeps no offsets is drawn readout by readout."""
    figure = Figure(figsize=(7, 5.5), layout="constrained")
    shown = ~spectrum.is_m0
    settings = np.column_stack([spectrum.b1_ut, spectrum.saturation_s]).round(3)
    levels = [shown & (settings == row).all(1) for row in np.unique(settings[shown], axis=0)]
    if min((len(np.unique(spectrum.offset_ppm[level])) for level in levels), default=0) < _FEWEST_OFFSETS:
        figure.subplots().set(xlabel="Readout", ylabel="Signal (fraction of equilibrium)")
        figure.axes[0].plot(spectrum.signal, marker=".", color=POOL_COLORS[0])
        return figure
    upper, lower = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    for level, color in zip(levels, cycle(POOL_COLORS)):
        order = np.flatnonzero(level)[np.argsort(spectrum.offset_ppm[level], kind="stable")]
        ppm, z = spectrum.offset_ppm[order], spectrum.z[order]
        upper.plot(ppm, z, marker=".", color=color, label="{:.3g} µT for {:.3g} s".format(*settings[order[0]]))
        mirrored = np.interp(-ppm, ppm, z, left=np.nan, right=np.nan)
        lower.plot(ppm[ppm >= 0], (mirrored - z)[ppm >= 0], marker=".", color=color)
    upper.set(ylabel="Z (fraction of M0)")
    upper.legend(frameon=False, fontsize="small")
    lower.axhline(0, color="0.7", linewidth=0.8)
    lower.set(xlabel="Offset (ppm)", ylabel="MTRasym")
    lower.invert_xaxis()
    return figure
