"""A reader for each file format. `file_names.py` finds the data files, and `formats.py` chooses each one's reader."""
