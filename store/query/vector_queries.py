"""Work out which stored vectors a user's query means, for `Store.words`, `Store.frame` and their like.

A group is the vectors of one model × corpus × language × split × unit (word or sentence) × pooling, and a `Repository`
finds the groups in a store. A "pruned" layer is one whose vectors were deleted to save space. A query may leave out any
name for which only one value is stored, and the pooling has a default. `labels` filters the rows, as {"Number": "Plur"}
does. `lazy.py` then makes the array or the frame. It is imported inside the functions here, since Dask and xarray take
long to import.
"""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError, UnknownNameError, join_names
from probestore.common.spellings import as_list
from probestore.store.name_lookup import Where, accepted_values
from probestore.store.query.labelled_arrays import labelled_array
from probestore.store.repository import Repository
from probestore.store.vectors.groups import Group, shared_layers, warn_of_outdated

if TYPE_CHECKING:
    import dask.dataframe as dd
    import xarray as xr

# Poolings in order of preference. Only a decoder's last subword has seen the rest of the word.
_ENCODER_POOLINGS = ("first", "last", "mean")
_DECODER_POOLINGS = ("last", "mean", "first")


def usual_pooling(stored: Sequence[str], unit: str, is_decoder: bool) -> str:
    """Return the one of the `stored` poolings that a query gets if it names none."""
    if unit == "sentence" and "mean" in stored:
        return "mean"
    preferred = _DECODER_POOLINGS if is_decoder else _ENCODER_POOLINGS
    for pooling in preferred:
        if pooling in stored:
            return pooling
    return stored[0]


def query_array(
    repository: Repository, unit: str, where: Where, pooling: str | None, layer: Any, labels: Mapping[str, Any]
) -> "xr.DataArray":
    """Return the one group that `where` (its model, corpus, language and split) means, as a lazy array."""
    from probestore.store.query import lazy

    groups = repository.groups(unit=unit, **where)
    groups = _prefer_models_to_baselines(groups)
    for dimension in ("model", "corpus", "language", "split"):
        _require_one(repository, dimension, groups)
    groups = _select_pooling(repository, groups, pooling)
    _require_one(repository, "pooling", groups)
    (group,) = groups

    # `known_layers` has the pruned layers too, and `group.layers` only those that are still stored.
    layers = [repository.resolve("layer", number, group.known_layers) for number in accepted_values("layer", layer)]
    if not layers:
        # If every layer has been pruned, asking for those gives the error that says how to compute them again.
        layers = sorted(group.layers) or group.pruned
    lazy.require_layers(repository.path, group, layers)
    warn_of_outdated([group])  # Warns if an earlier version of extraction made the vectors.
    (table,) = _select_rows(repository, [group], labels)
    return lazy.data_array(repository.path, group, layers, table)


def query_frame(
    repository: Repository, unit: str | None, where: Where, pooling: str | None, layer: Any, labels: Mapping[str, Any]
) -> "dd.DataFrame":
    """Return one layer of one model, over all the corpora, languages and splits in `where`, as a lazy frame."""
    from probestore.store.query import lazy

    groups = _prefer_models_to_baselines(repository.groups(**where))
    _require_one(repository, "model", groups)
    if not unit:
        has_words = any(group.unit == "word" for group in groups)
        unit = "word" if has_words else "sentence"
    # `narrow` keeps those that meet the condition, and uses `vars` to get each group's fields.
    groups = repository.narrow(groups, vars, {"unit": unit})
    groups = _select_pooling(repository, groups, pooling)

    common_layers = shared_layers(groups)
    requested_layers = accepted_values("layer", layer) or common_layers
    if len(requested_layers) != 1:
        raise ProbestoreError(f"Say which layer: pass layer= one of {join_names(common_layers)}.")
    layer_number = repository.resolve("layer", requested_layers[0], common_layers)
    for group in groups:
        lazy.require_layers(repository.path, group, [layer_number])
    warn_of_outdated(groups)
    tables = _select_rows(repository, groups, labels)
    return lazy.data_frame(repository.path, layer_number, list(zip(groups, tables, strict=True)))


def query_language_vectors(repository: Repository, where: Where, pooling: str | None, layer: Any) -> "xr.DataArray":
    """Return the mean sentence vector of each language in `where`, in the shape (layer, language, dim)."""
    from probestore.store.query import lazy

    groups = _prefer_models_to_baselines(repository.groups(unit="sentence", **where))
    _require_one(repository, "model", groups)
    _require_one(repository, "corpus", groups)
    if not where["split"]:
        groups = [group for group in groups if group.split == "train"] or groups
    _require_one(repository, "split", groups)
    groups = _select_pooling(repository, groups, pooling)
    _require_one(repository, "pooling", groups)

    layers = [repository.resolve("layer", number, shared_layers(groups)) for number in accepted_values("layer", layer)]
    layers = layers or [number for number in shared_layers(groups) if all(number in group.layers for group in groups)]
    for group in groups:
        lazy.require_layers(repository.path, group, layers or group.known_layers)
    if not layers:
        raise ProbestoreError("These languages have no layer in common. Name fewer with language=, or extract more.")
    warn_of_outdated(groups)
    means = [[mean_vector(repository.path, group, number) for group in groups] for number in layers]
    sizes = [group.rows - len(group.empty_rows) for group in groups]
    table = pd.DataFrame({"sentences": sizes}, index=[group.language for group in groups])
    attributes = {name: getattr(groups[0], name) for name in ("model", "corpus", "split", "pooling")}
    return labelled_array(np.array(means), "language", layers, table, attributes)


def mean_vector(root: Path, group: Group, layer: int, rows: Sequence[int] | None = None) -> NDArray[np.float32]:
    """Return the mean of a group's vectors at one layer, or of some `rows` of it. Rows with no token are left out."""
    from probestore.store.vectors.arrays import empty_mask, read_block  # Zarr takes long to import.

    is_counted = ~empty_mask(group)
    if rows is not None:
        is_counted &= np.isin(np.arange(group.rows), rows)
    if not is_counted.any():
        raise ProbestoreError(f"No sentence gave a token, for {group.describe()}. Check the text and the tokenizer.")
    total = np.zeros(group.dim)
    for block in group.blocks:
        total += read_block(root, group, layer, block)[is_counted[group.block(block)]].sum(axis=0, dtype=np.float64)
    return (total / is_counted.sum()).astype(np.float32)


def _prefer_models_to_baselines(groups: list[Group]) -> list[Group]:
    """Drop the groups of untrained baselines, unless there are no others, as when the query names a baseline."""
    return [group for group in groups if not group.provenance.baseline] or groups


def _require_one(repository: Repository, dimension: str, groups: list[Group]) -> None:
    """Raise unless there are groups, and all have the same value in one dimension, such as "language"."""
    values = {getattr(group, dimension) for group in groups}
    if not values:
        raise ProbestoreError(f"{repository.path} holds no vectors. Run `probestore extract` first.")
    if len(values) > 1:
        raise ProbestoreError(f"Say which {dimension}: pass {dimension}= one of {join_names(sorted(values))}.")


def _select_pooling(repository: Repository, groups: list[Group], pooling: str | None) -> list[Group]:
    """Return the groups of one model and unit that have this pooling, or the usual one if none is named."""
    first = groups[0]
    default = usual_pooling([group.pooling for group in groups], first.unit, first.provenance.model_info.decoder)
    return repository.narrow(groups, vars, {"pooling": as_list(pooling) or default})


def _select_rows(repository: Repository, groups: Iterable[Group], labels: Mapping[str, Any]) -> list[pd.DataFrame]:
    """Return each group's words or sentences that have these labels. Raise for a column that no group has."""
    from probestore.store.query import lazy

    values_by_column = {column: as_list(values) for column, values in labels.items()}
    tables = [lazy.labelled_rows(repository.path, group, values_by_column) for group in groups]
    stored_columns: list[str] = []
    for table in tables:
        stored_columns.extend(table.columns)
    for column in values_by_column:
        if column not in stored_columns:
            raise UnknownNameError.with_choices("label column", column, stored_columns)
    return tables
