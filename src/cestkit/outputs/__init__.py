"""The results folder: maps, tables, provenance and report."""
