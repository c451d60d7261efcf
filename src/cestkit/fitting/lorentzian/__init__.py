"""Z-spectra as sums of Lorentzian lines."""
