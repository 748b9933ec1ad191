"""One reader for each file format. `formats.py` chooses among them."""
