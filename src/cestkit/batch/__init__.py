"""Cohorts on Dask."""
