"""Spin systems, pulse sequences, and the Bloch-McConnell equations that play one on the other."""
