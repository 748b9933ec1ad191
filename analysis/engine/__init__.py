"""Runs analyses: finds what to work on and which results are missing, and computes them here or on Dask workers."""
