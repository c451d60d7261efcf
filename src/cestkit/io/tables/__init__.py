"""Spectrum tables, as CSV files and workbooks."""
