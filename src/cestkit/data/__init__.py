"""The data types that every step shares. No I/O and no algorithms."""
