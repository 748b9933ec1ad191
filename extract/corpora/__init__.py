"""Turn `--data` into tables of words and sentences, for each language and split.

Start at `loading.py`, which calls the other steps in order:

1. `sources.py` and `folders.py` find the files or data sets, and `readers/` parses each. Where a file does not say what
   its columns hold, `detection/` works that out.
2. `pieces.py` divides what was read by language and split, and `label_preparation.py` finds each task's labels.
3. `splitting/` makes any dev or test split that is missing.
4. `summary.py` tells the user how the corpus was read.
"""
