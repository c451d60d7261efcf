"""Numerical building blocks: least squares, interpolation, FFT, sampling patterns and threads."""
