"""One file for each analysis. `built_in.py` lists them."""
