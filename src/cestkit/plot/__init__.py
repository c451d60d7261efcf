"""Figures from results. Each function draws on the axes `ax`, or on pyplot's current ones, and returns them."""

from cestkit.plot.charts import chart
from cestkit.plot.evidence import convergence, eigenvalues, motion, sampling
from cestkit.plot.images import maps
from cestkit.plot.spectra import fit, spectrum

__all__ = ["chart", "convergence", "eigenvalues", "fit", "maps", "motion", "sampling", "spectrum"]
