"""Accept data and models that a caller of the Python API gives as objects, and not as names or paths.

`as_data` and `as_models` validate the `data=` and `models=` settings, so they raise ValueError, which pydantic reports.
A Dataset, a network or a tokenizer is recognised by its attributes, so that datasets and torch need not be imported.

A *network* is a loaded torch model, and a *Dataset* is one of the Hugging Face datasets library.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.common.spellings import as_list

UNNAMED = "in-memory"  # The name that data or a model is stored under if it was given none.


class LoadedData:
    """A corpus that was given as DataFrames or Hugging Face Datasets.

    `splits` has a table under the name of each split, or a single table under "". `origin` names the object in
    messages, as in "the DataFrame".
    """

    def __init__(self, splits: Mapping[str, Any], origin: str) -> None:
        self.splits = splits
        self.origin = origin

    def __repr__(self) -> str:
        return f"<{self.origin}>"


@dataclass(frozen=True, eq=False, repr=False)
class LoadedModel:
    """A transformers model and its tokenizer that the user has already loaded, with the name to store them under."""

    name: str
    network: Any
    tokenizer: Any

    def __repr__(self) -> str:
        return self.name


def _is_table(value: Any) -> bool:
    """Return whether a value is a DataFrame or a Hugging Face Dataset."""
    return isinstance(value, pd.DataFrame) or all(hasattr(value, name) for name in ("features", "num_rows", "to_dict"))


def as_data(value: Any) -> Any:
    """Convert a `data=` setting: a name or a path to a string, and a table or a mapping of tables to `LoadedData`."""
    if value is None or isinstance(value, str | LoadedData):
        return value
    if isinstance(value, Path | int):
        return str(value)
    origin = f"the {type(value).__name__}"
    if _is_table(value):
        return LoadedData({"": value}, origin)
    if isinstance(value, Mapping) and value and all(map(_is_table, value.values())):
        return LoadedData({str(name): table for name, table in value.items()}, origin)
    raise ValueError("give a name, a path, a DataFrame or a Dataset. For columns or rows, give pandas.DataFrame(…)")


def _is_network(value: Any) -> bool:
    return hasattr(value, "state_dict")


def _is_tokenizer(value: Any) -> bool:
    return hasattr(value, "convert_tokens_to_ids")


def _includes_network(value: Any) -> bool:
    """Return whether a value is a network, or a sequence with one in it."""
    return any(map(_is_network, as_list(value)))


def holds_networks(value: Any) -> bool:
    """Return whether a value maps names to loaded models, and not to tables of settings such as `[model.NAME]`."""
    return isinstance(value, Mapping) and any(map(_includes_network, value.values()))


def as_models(value: Any) -> list[str | LoadedModel]:
    """Convert a `models=` setting to a list of strings and `LoadedModel`s, without repeats.

    The value can be a name, a path or a `(network, tokenizer)` pair, a sequence of these, or a mapping from names to
    these.
    """
    if isinstance(value, Mapping):
        return [_name_model(str(name).strip(), model) for name, model in value.items()]
    if isinstance(value, LoadedModel):
        return [value]
    if isinstance(value, str | Path | int):
        return [str(value).strip()]
    items = as_list(value)
    if any(map(_is_network, items)):
        return [_name_model(UNNAMED, items)]
    if value is not None and items == [value]:  # It is a single object, of none of the types above.
        raise ValueError("give names, paths or (network, tokenizer) pairs")
    models: list[str | LoadedModel] = []
    for item in items:
        models += as_models(item)
    return list(dict.fromkeys(models))


def _name_model(name: str, model: Any) -> str | LoadedModel:
    """Return NAME=PATH for a name or a path, and a `LoadedModel` for a network and a tokenizer in either order."""
    if not name or "=" in name:
        raise ValueError(f"'{name}' is not a valid name for a model; give one that has no =")
    if isinstance(model, str | Path):
        return f"{name}={model}"
    network_first = sorted(as_list(model), key=_is_network, reverse=True)
    if len(network_first) == 2:
        network, tokenizer = network_first
        if _is_network(network) and _is_tokenizer(tokenizer):
            return LoadedModel(name, network, tokenizer)
    raise ValueError(f'give a loaded model with its transformers tokenizer, as {{"{name}": (network, tokenizer)}}')
