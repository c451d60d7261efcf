"""Signal models on the one least-squares engine."""
