"""Keep the display names that studies gave models, such as "mBERT", for tables and figures.

A study is a run's settings, from a TOML file or flags. The names are kept in the store's folder, `root`, so that a
later command can show them without that file. A "label" here is such a name, and never a class that a probe predicts.
"""

from collections.abc import Mapping
from pathlib import Path

from probestore.store import checksums
from probestore.store.locks import lock

FILE = "probestore-labels.json"


def read(root: Path) -> dict[str, str]:
    """Return each model's label, for the models that have one."""
    record = checksums.read_attributes_if_there(root / FILE)
    return record["labels"] if record else {}


def remember(root: Path, labels: Mapping[str, str]) -> None:
    """Add labels, by model, to the stored ones. An empty label removes the model's stored one."""
    if not labels or _merge_with_stored(root, labels) == read(root):
        return
    with lock(root, FILE):
        # Merged again under the lock, so that what another process wrote meanwhile is not lost.
        checksums.write_json(root / FILE, {"attributes": {"labels": _merge_with_stored(root, labels)}})


def _merge_with_stored(root: Path, labels: Mapping[str, str]) -> dict[str, str]:
    merged = read(root) | dict(labels)
    return {model: label for model, label in merged.items() if label}
