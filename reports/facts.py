"""What a figure or a table shows, in a line: its task, data, layers, pooling, training size and the like."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from probestore.common.errors import listing
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import CORPUS, GROUP, LANGUAGE, LAYER, MODEL, OF, TRAIN_SAMPLE, Dimension
from probestore.reports.labels import name_of, ranges, words
from probestore.store.query import FOLD_LAYERS

SEPARATOR = " · "
_MOST_VALUES = 4


def facts(rows: pd.DataFrame, declaration: Declaration) -> str:
    return SEPARATOR.join([subject(rows, declaration), *conditions(rows, declaration)])


def subject(rows: pd.DataFrame, declaration: Declaration) -> str:
    """The analysis's title, with the task that it is of."""
    tasks = _values(rows, OF.name)
    return f"{declaration.title} of {listing(tasks)}" if tasks else declaration.title


def conditions(rows: pd.DataFrame, declaration: Declaration) -> Iterator[str]:
    """Models and languages are named only where there is one. Otherwise the figure itself tells them apart."""
    for dimension in declaration.nested:
        values = _values(rows, dimension.name)
        if not values or dimension.name in (OF.name, TRAIN_SAMPLE.name) or _is_the_same_side(rows, dimension):
            continue
        if dimension.name == LAYER.name:
            yield _layers(rows, values)
        elif dimension.variant or len(values) == 1:
            names = listing((name_of(dimension.holds or dimension.name, str(own)) for own in values), _MOST_VALUES)
            speaks_for_itself = dimension.name in (CORPUS.name, MODEL.name, LANGUAGE.name, GROUP.name)
            yield names if speaks_for_itself else f"{words(dimension.name, declaration).lower()}: {names}"
    if sizes := _values(rows, "train_sentences"):
        least, most = int(min(sizes)), int(max(sizes))
        yield f"{least:,} training sentences" if least == most else f"{least:,} to {most:,} training sentences"


def _values(rows: pd.DataFrame, column: str) -> list[Any]:
    return [value for value in rows[column].unique() if pd.notna(value) and value != ""] if column in rows else []


def _is_the_same_side(rows: pd.DataFrame, dimension: Dimension) -> bool:
    return dimension.beside in rows and rows[dimension.name].equals(rows[dimension.beside])


def _layers(rows: pd.DataFrame, layers: list[Any]) -> str:
    of_folds = (layer for text in _values(rows, FOLD_LAYERS) for layer in str(text).split(","))
    every = {int(layer) for layer in (*layers, *of_folds)}
    return f"layer{'s' if len(every) > 1 else ''} {ranges(every, '–', ', ')}"


def only_pooling(rows: pd.DataFrame) -> str:
    """Return the pooling that all the rows have, which no column of their table gives, or ""."""
    poolings = _values(rows, "pooling")
    return poolings[0] if len(poolings) == 1 else ""


def seeds_not_covered(results: pd.DataFrame) -> str:
    """Words to follow "95% intervals", if some of these results have a single seed."""
    single = "seeds" in results and (results["seeds"] == 1).any()
    return " (seeds are not covered where there is only one)" if single else ""


def scope(results: pd.DataFrame, best: bool = True) -> str:
    """Words to follow a task's title: its split, if the rows have one or are the `best`, and what its intervals are."""
    names_split = "split" in results and (best or results["split"].nunique() == 1)
    split = f", {results['split'].iloc[0]} split" if names_split else ""
    return split + (f", with 95% intervals{seeds_not_covered(results)}" if results["low"].notna().any() else "")
