"""The types that the Python calls accept for their keywords. Most take one value or many."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

Location = str | Path
Text = str | Path | int
Names = str | Path | Iterable[str | Path]
Numbers = float | str | Iterable[float | str]
Sizes = str | int | Iterable[int | str]
Layers = int | str | Iterable[int | str]
Table = Mapping[str, Any]  # As a table of a study file gives it.

# Naming these types exactly would mean importing pandas, torch or the analyses, which is slow.
Data = Any  # A name or a path; a DataFrame or a Dataset; or a mapping of those two by split.
Models = Any  # Names, paths or (network, tokenizer) pairs: one, many, or a mapping of them by name.
Tasks = Any  # Names or `probestore.Analysis` objects, one or many.
