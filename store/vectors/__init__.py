"""Groups of vectors: what describes them, their Zarr arrays, and writing them so that it resumes."""
