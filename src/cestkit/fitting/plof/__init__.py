"""Polynomial and Lorentzian line-shape fitting, PLOF."""
