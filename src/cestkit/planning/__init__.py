"""Which maps a protocol can give, by simulation and without a scan."""
