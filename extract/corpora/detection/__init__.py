"""Work out what each column of a file holds, from its name (`headers.py`) or its values (`guessing.py`)."""
