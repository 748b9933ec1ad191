"""One rule for matching what a user typed to the names that are present."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError, UnknownNameError, listing
from probestore.common.spellings import metric_name
from probestore.core.resources.languages import resolve_language
from probestore.core.resources.models import resolve_model

SPLITS = ("train", "dev", "test")
SCORED = ("dev", "test")
SPLIT_SPELLINGS = {
    "train": "train",
    "training": "train",
    "dev": "dev",
    "val": "dev",
    "valid": "dev",
    "validation": "dev",
    "development": "dev",
    "test": "test",
    "devtest": "test",
}
# In the names of files, as CoNLL-2002 and 2003 have them; and in a column, as SentEval has.
SPLIT_NAMES = SPLIT_SPELLINGS | {"testa": "dev", "testb": "test"}
SPLIT_VALUES = SPLIT_NAMES | {"tr": "train", "va": "dev", "te": "test"}
SKIP = "_"  # In `--columns`.
COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".xz": "xz", ".zip": "zip"}  # By fsspec's names.


def uncompressed(path: Path) -> Path:
    return path.with_suffix("") if path.suffix.lower() in COMPRESSIONS else path


def resolve(kind: str, name: Any, present: Sequence[Any]) -> Any:
    if name in present:
        return name
    if kind == "language":
        return resolve_language(str(name), present)
    if kind == "model":
        return resolve_model(str(name), present)
    if kind == "metric":
        name = next((candidate for candidate in present if metric_name(candidate) == metric_name(name)), name)
    typed = str(name).strip().casefold()
    typed = SPLIT_SPELLINGS.get(typed, typed) if kind == "split" else typed
    matches = []
    for candidate in dict.fromkeys(present):
        if str(candidate).casefold() == typed or (isinstance(candidate, float) and str(candidate) == f"{typed}.0"):
            matches.append(candidate)
    if not matches:
        raise UnknownNameError.among(kind, name, present)
    if len(set(map(str, matches))) > 1:
        raise ProbestoreError(f"The {kind} '{name}' could be any of {listing(matches)}. Give it as it is spelt there.")
    return matches[0]
