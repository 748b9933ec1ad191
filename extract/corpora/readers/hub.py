"""Corpora that load through the `datasets` library."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError, first_line
from probestore.common.spellings import find_column
from probestore.extract import libraries
from probestore.extract.corpora.columns import Columns, dataset_columns


def is_saved_dataset(folder: Path) -> bool:
    return (folder / "dataset_dict.json").is_file() or (folder / "state.json").is_file()


def _by_split(loaded: Any) -> dict[str, Columns]:
    """Under the data set's own names for its splits, or under "" if it has none."""
    splits = loaded if isinstance(loaded, dict) else {"": loaded}
    return {str(name): dataset_columns(data) for name, data in splits.items()}


@contextmanager
def _explained(name: object) -> Iterator[None]:
    import datasets

    libraries.quiet(datasets)
    try:
        yield
    except Exception as error:  # The library has no common base for its errors.
        raise ProbestoreError(
            f"The data set {name} could not be loaded ({first_line(error)}). Check its name and your network, "
            "log in with `hf auth login` if it is gated, or download its files and give their folder to --data."
        ) from None


def load_saved(folder: Path) -> dict[str, Columns]:
    from datasets import load_from_disk

    with _explained(folder):
        return _by_split(load_from_disk(str(folder)))


def configurations(name: str) -> Sequence[str]:
    from datasets import get_dataset_config_names

    with _explained(name):
        return get_dataset_config_names(name)


def load(name: str, configuration: str) -> dict[str, Columns]:
    from datasets import load_dataset

    with _explained(name):
        splits = _by_split(load_dataset(name, configuration))
    if configuration != "default":
        # The configuration names the language, whatever a column calls it.
        for columns in splits.values():
            columns.pop(find_column(columns, "language", "lang") or "", None)
    return splits
