"""One file for each analysis. A new file here is found by itself."""
