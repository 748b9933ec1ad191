"""Load a corpus through the `datasets` library: from the Hugging Face Hub, or from a folder that it saved.

The loaders return a table for each split, under the data set's own name for it, or under "" if it has no splits.
`datasets` is slow to import, so each function imports it only when it is called.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError, summarise_error
from probestore.common.spellings import find_column
from probestore.extract import libraries
from probestore.extract.corpora.columns import Table, read_dataset_columns


def is_saved_dataset(folder: Path) -> bool:
    """Return whether `folder` was written by the library's `save_to_disk`."""
    return (folder / "dataset_dict.json").is_file() or (folder / "state.json").is_file()


def load_saved(folder: Path) -> dict[str, Table]:
    """Load a data set that `save_to_disk` wrote."""
    from datasets import load_from_disk

    with _explain_failure(folder):
        return _convert_splits(load_from_disk(str(folder)))


def list_configurations(name: str) -> Sequence[str]:
    """Return the names of a Hub data set's configurations, which are usually its languages, or just "default"."""
    from datasets import get_dataset_config_names

    with _explain_failure(name):
        return get_dataset_config_names(name)


def load_from_hub(name: str, configuration: str) -> dict[str, Table]:
    """Load one configuration of a Hub data set."""
    from datasets import load_dataset

    with _explain_failure(name):
        tables = _convert_splits(load_dataset(name, configuration))
    if configuration != "default":
        # The configuration names the language, so a column that names it in another way is dropped.
        for table in tables.values():
            language_column = find_column(table.columns, "language", "lang")
            table.columns.pop(language_column or "", None)
    return tables


def _convert_splits(loaded: Any) -> dict[str, Table]:
    """Return a table for each split of a `DatasetDict`, or the one table of a `Dataset`."""
    datasets_by_split = loaded if isinstance(loaded, dict) else {"": loaded}
    return {str(split): Table(read_dataset_columns(dataset)) for split, dataset in datasets_by_split.items()}


@contextmanager
def _explain_failure(name: object) -> Iterator[None]:
    """Silence the library's logging, and turn its errors into one that names the data set and the remedies."""
    import datasets

    libraries.silence(datasets)
    try:
        yield
    except Exception as error:  # The library has no common base class for its errors.
        raise ProbestoreError(
            f"The data set {name} could not be loaded ({summarise_error(error)}). Check its name and your network, "
            "log in with `hf auth login` if it is gated, or download its files and give their folder to --data."
        ) from None
