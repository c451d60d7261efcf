"""Motion, normalization, averaging, and the B0 and B1 corrections."""
