"""CEST contrasts from spectra and fits."""
