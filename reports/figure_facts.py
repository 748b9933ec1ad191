"""Describe in a line what a figure or a table shows: its task, corpus, layers, pooling, size of train and the like.

Reports call such a line the figure's *facts*. It is worked out from the rows of results that the figure is made from,
so that a figure that is saved on its own still says what it is.

A *declaration* is an analysis's description of its own metrics and dimensions (the columns that tell its results
apart). The dimension `OF` holds the probing task that an analysis is about, and `GROUP` a named set of languages.
"""

from collections.abc import Iterable, Iterator
from typing import Any

import pandas as pd

from probestore.common.errors import join_names
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import CORPUS, FOLDS, GROUP, LANGUAGE, LAYER, MODEL, OF, TRAIN_SAMPLE, Dimension
from probestore.reports.formats.column_widths import shows_intervals
from probestore.reports.labels import display_name_of, format_ranges, label_for
from probestore.store.query import FOLD_LAYERS

SEPARATOR = " · "
_MAX_VALUES = 4  # Named for one dimension.
_SELF_EXPLANATORY = (CORPUS.name, MODEL.name, LANGUAGE.name, GROUP.name)  # Their values need no label before them.


def describe_rows(rows: pd.DataFrame, declaration: Declaration, analysed: pd.DataFrame | None = None) -> str:
    """Return the whole line, such as "Part of speech · MasakhaPOS · pooling: first · layers 0–12".

    `analysed` is from `list_analysed_layers`. With it, rows that are each at one chosen layer are said to be so, as in
    "best layers 4, 6 (of 0–12)".
    """
    return SEPARATOR.join([describe_task(rows, declaration), *describe_conditions(rows, declaration, analysed)])


def list_analysed_layers(results: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
    """Return a row for each model, language, layer and so on that the results have, without the scores."""
    # A second layer, such as the one that a layer is compared with, is chosen together with the first.
    columns = [dimension.name for dimension in declaration.dimensions if dimension.beside != LAYER.name]
    return results.filter(columns).drop_duplicates()


def describe_task(rows: pd.DataFrame, declaration: Declaration) -> str:
    """Return the analysis's title, followed by any probing task that it is about, as in "Erasure of pos"."""
    tasks = _distinct_values(rows, OF.name)
    return f"{declaration.title} of {join_names(tasks)}" if tasks else declaration.title


def describe_conditions(
    rows: pd.DataFrame, declaration: Declaration, analysed: pd.DataFrame | None = None
) -> Iterator[str]:
    """Yield a phrase for each dimension of the rows, and one for the size of train.

    A model or a language is named only if there is just one. Otherwise the figure itself tells them apart. The probing
    task is left to `describe_task`, and a second model or language is left out if it always equals the first.
    """
    # A `variant` dimension is one that the report offers in menus, such as the pooling. It is named even if it has
    # several values.
    for dimension in declaration.sorted_dimensions:
        values = _distinct_values(rows, dimension.name)
        if not values or dimension.name in (OF.name, TRAIN_SAMPLE.name) or _repeats_first_of_pair(rows, dimension):
            continue
        if dimension.name == LAYER.name:
            yield _describe_layers(rows, values, analysed)
        elif dimension.name == FOLDS.name and (rows[FOLDS.name] == "").any():
            yield f"with and without {join_names(values)} folds"
        elif dimension.variant or len(values) == 1:
            yield _describe_values(dimension, values, declaration)

    sizes = _distinct_values(rows, "train_sentences")
    if sizes:
        smallest = int(min(sizes))
        largest = int(max(sizes))
        count = f"{smallest:,}" if smallest == largest else f"{smallest:,} to {largest:,}"
        yield f"{count} training sentences"


def _distinct_values(rows: pd.DataFrame, column: str) -> list[Any]:
    """List a column's distinct values that are not blank. There are none if the rows lack the column."""
    if column not in rows:
        return []
    return [value for value in rows[column].unique() if pd.notna(value) and value != ""]


def _repeats_first_of_pair(rows: pd.DataFrame, dimension: Dimension) -> bool:
    """Return whether a dimension such as `other_model` equals its partner, which `beside` names, in every row."""
    return dimension.beside in rows and rows[dimension.name].equals(rows[dimension.beside])


def _describe_values(dimension: Dimension, values: list[Any], declaration: Declaration) -> str:
    """Return a phrase such as "Swahili" or "pooling: first, mean"."""
    kind = dimension.holds or dimension.name  # `holds` is "model", "language", "task" or "".
    names = join_names([display_name_of(kind, str(value)) for value in values], _MAX_VALUES)
    if dimension.name in _SELF_EXPLANATORY:
        return names
    return f"{label_for(dimension.name, declaration).lower()}: {names}"


def _describe_layers(rows: pd.DataFrame, layers: list[Any], analysed: pd.DataFrame | None) -> str:
    """Return a phrase such as "layers 0–4, 8" or, if they were chosen among others, "best layer 4 (of 0–12)".

    Under cross-validation each fold may have its own best layer. The column `FOLD_LAYERS` lists those, as in "4,4,8",
    and they are included.
    """
    numbers = {int(layer) for layer in layers}
    for fold_layers in _distinct_values(rows, FOLD_LAYERS):
        numbers.update(int(layer) for layer in str(fold_layers).split(","))
    noun = "layers" if len(numbers) > 1 else "layer"
    phrase = f"{noun} {_format_layers(numbers)}"
    if analysed is None:
        return phrase

    # A curve is the results that differ only in their layer. Each size of train has its own best layer.
    curve_keys = [name for name in analysed if name in rows and name not in (LAYER.name, TRAIN_SAMPLE.name)]
    shown = rows.filter([*curve_keys, TRAIN_SAMPLE.name, LAYER.name]).drop_duplicates()
    if not curve_keys or shown.drop(columns=LAYER.name).duplicated().any():  # They are curves, not a layer of each.
        return phrase
    candidates = analysed.merge(shown, on=curve_keys, suffixes=("", "_shown")).dropna(
        subset=[LAYER.name, "layer_shown"]
    )
    if (candidates[LAYER.name] == candidates["layer_shown"]).all():
        return phrase
    # Some analyses show the last layer whatever it scores, and a picture with no scores can be of any layer.
    if "metric" in rows and (candidates[LAYER.name] > candidates["layer_shown"]).any():
        phrase = f"best {phrase}"
    return f"{phrase} (of {_format_layers(candidates[LAYER.name].unique())})"


def _format_layers(layers: Iterable[int]) -> str:
    return format_ranges(map(int, layers), dash="–", comma=", ")


def find_only_pooling(rows: pd.DataFrame) -> str:
    """Return the pooling if all the rows have the same one, as their table then has no column for it; else ""."""
    poolings = _distinct_values(rows, "pooling")
    return poolings[0] if len(poolings) == 1 else ""


def describe_scope(results: pd.DataFrame, tables: Iterable[pd.DataFrame]) -> str:
    """Return words to follow a task's title, such as ", test split, with 95% intervals".

    The split is named if the results have only one, and the intervals if any of the `tables` made from them shows some.
    """
    text = ""
    if "split" in results and results["split"].nunique() == 1:
        text += f", {results['split'].iloc[0]} split"
    if any(shows_intervals(table) for table in tables):
        text += ", with 95% intervals"
        if "seeds" in results and (results["seeds"] == 1).any():
            text += " (seeds are not covered where there is only one)"
    return text
