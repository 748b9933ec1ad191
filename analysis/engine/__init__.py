"""What to work on, which cells are missing, and running them in this process or on Dask."""
