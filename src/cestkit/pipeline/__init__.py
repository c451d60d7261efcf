"""The settings and the order of steps: one scan in, results out, in memory."""
