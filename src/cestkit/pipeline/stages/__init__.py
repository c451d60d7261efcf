"""The four stages of a run. Each is frozen, and a function of the one before."""
