"""The names that studies gave models for tables and figures, so that a later command needs no study to show them."""

from collections.abc import Mapping
from pathlib import Path

from probestore.store import checksums
from probestore.store.locks import lock

FILE = "probestore-labels.json"


def read(root: Path) -> dict[str, str]:
    record = checksums.read_attributes_if_there(root / FILE)
    return record["labels"] if record else {}


def remember(root: Path, labels: Mapping[str, str]) -> None:
    """An empty label takes the model's away."""

    def merged() -> dict[str, str]:
        return {model: label for model, label in (read(root) | dict(labels)).items() if label}

    if labels and merged() != read(root):
        with lock(root, FILE):
            checksums.write_json(root / FILE, {"attributes": {"labels": merged()}})
