"""Data and models that are given as Python objects. They are told by what they can do, so no library need load."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.common.spellings import as_list

UNNAMED = "in-memory"  # In the store, for data or a model that was given no name.


class LoadedData:
    """A table for each split, under its own name or under "" if there are no splits."""

    def __init__(self, splits: Mapping[str, Any], origin: str) -> None:
        self.splits, self.origin = splits, origin

    def __repr__(self) -> str:
        return f"<{self.origin}>"


@dataclass(frozen=True, eq=False, repr=False)
class LoadedModel:
    name: str
    network: Any
    tokenizer: Any

    def __repr__(self) -> str:
        return self.name


def _is_table(value: Any) -> bool:
    return isinstance(value, pd.DataFrame) or all(hasattr(value, name) for name in ("features", "num_rows", "to_dict"))


def as_data(value: Any) -> Any:
    """A name or a path as text, and tables as `LoadedData`."""
    if value is None or isinstance(value, str | LoadedData):
        return value
    if isinstance(value, Path | int):
        return str(value)
    if _is_table(value):
        return LoadedData({"": value}, f"the {type(value).__name__}")
    if isinstance(value, Mapping) and value and all(map(_is_table, value.values())):
        return LoadedData({str(name): table for name, table in value.items()}, f"the {type(value).__name__}")
    raise ValueError("give a name, a path, a DataFrame or a Dataset. For columns or rows, give pandas.DataFrame(…)")


def _is_network(value: Any) -> bool:
    return hasattr(value, "state_dict")


def holds_networks(value: Any) -> bool:
    """Whether a mapping gives loaded models by name, rather than a table of facts about each."""
    return isinstance(value, Mapping) and any(_is_network(part) for own in value.values() for part in as_list(own))


def as_models(value: Any) -> list[str | LoadedModel]:
    """From names, paths and `(network, tokenizer)` pairs; one or many, or a mapping of them by name."""
    if isinstance(value, Mapping):
        return [_named(str(name).strip(), own) for name, own in value.items()]
    if isinstance(value, str | Path | int | LoadedModel):
        return [value if isinstance(value, LoadedModel) else str(value).strip()]
    if any(map(_is_network, items := as_list(value))):
        return [_named(UNNAMED, items)]
    if value is not None and items == [value]:
        raise ValueError("give names, paths or (network, tokenizer) pairs")
    return list(dict.fromkeys(model for item in items for model in as_models(item)))


def _named(name: str, value: Any) -> str | LoadedModel:
    if not name or "=" in name:
        raise ValueError(f"'{name}' is no name for a model; give one that has no =")
    if isinstance(value, str | Path):
        return f"{name}={value}"
    parts = sorted(as_list(value), key=_is_network, reverse=True)
    if len(parts) != 2 or not _is_network(parts[0]) or not hasattr(parts[1], "convert_tokens_to_ids"):
        raise ValueError(f'give a loaded model with its transformers tokenizer, as {{"{name}": (network, tokenizer)}}')
    return LoadedModel(name, *parts)
