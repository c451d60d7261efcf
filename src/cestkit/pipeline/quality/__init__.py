"""The quality checks: each gives a verdict on one thing that can be wrong with a scan."""
