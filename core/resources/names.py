"""Match a name that a user typed to the names in a corpus, or in a store (the folder of vectors and results).

The constants here give the names that reading, extraction and analysis must agree on: those of splits and of compressed
files.
"""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError, UnknownNameError, join_names
from probestore.common.spellings import normalise_metric_name
from probestore.core.resources.language_codes import resolve_language
from probestore.core.resources.models import resolve_model

SPLITS = ("train", "dev", "test")
SCORED_SPLITS = ("dev", "test")  # The splits that a probe is scored on.
# The split that each name stands for, wherever a user may name one.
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
# The same, with further names that files have, as in CoNLL-2002 and CoNLL-2003.
SPLIT_NAMES = SPLIT_SPELLINGS | {"testa": "dev", "testb": "test", "testing": "test"}
# The same again, with the further values that a `split` column has in SentEval.
SPLIT_VALUES = SPLIT_NAMES | {"tr": "train", "va": "dev", "te": "test"}
EVALUATION_NAMES = ("eval", "evaluation")  # These mean dev in some corpora, and test in others.
SKIP_COLUMN = "_"  # In `--columns`, this stands for a column that is not read.
_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zip")


def strip_compression(path: Path) -> Path:
    """Return `path` without the extension of a compression, such as `a.csv` for `a.csv.gz`."""
    if path.suffix.lower() in _COMPRESSED_SUFFIXES:
        return path.with_suffix("")
    return path


def find_split_of_evaluation(other_splits: Collection[str | None]) -> str | None:
    """Return the split that a part named `eval` is: dev or else test, whichever the corpus's other parts lack."""
    return next((split for split in SCORED_SPLITS if split not in other_splits), None)


def resolve_name(kind: str, name: Any, present: Sequence[Any]) -> Any:
    """Return the item of `present` that a user means by `name`. Raise if none matches, or several do.

    Parameters
    ----------
    kind
        What is being named, for messages. A "language", "model", "metric" or "split" may be given in any of its usual
        spellings. Any other kind is matched as text, in any letter case.
    name
        What the user typed, or passed from Python.
    present
        The values to choose from, which may be numbers.
    """
    if name in present:
        return name
    if kind == "language":
        return resolve_language(str(name), present)
    if kind == "model":
        return resolve_model(str(name), present)
    if kind == "metric":
        name = _respell_metric(name, present)
    typed = str(name).strip().casefold()
    if kind == "split":
        typed = SPLIT_SPELLINGS.get(typed, typed)
    matches = [candidate for candidate in dict.fromkeys(present) if _is_written_as(candidate, typed)]
    if not matches:
        raise UnknownNameError.with_choices(kind, name, present)
    if len(set(map(str, matches))) > 1:
        raise ProbestoreError(
            f"The {kind} '{name}' could be any of {join_names(matches)}. Give it as it is spelt there."
        )
    return matches[0]


def _respell_metric(name: Any, metrics: Sequence[Any]) -> Any:
    """Return the first of `metrics` that differs from `name` only in case, spaces or hyphens, or else `name`."""
    for metric in metrics:
        if normalise_metric_name(metric) == normalise_metric_name(name):
            return metric
    return name


def _is_written_as(value: Any, typed: str) -> bool:
    """Return whether the lower-case text `typed` spells `value`. The float 1.0 may be typed as `1`."""
    if str(value).casefold() == typed:
        return True
    return isinstance(value, float) and str(value) == f"{typed}.0"
