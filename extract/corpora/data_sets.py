"""Turn the tables of a Hugging Face data set, or a user's DataFrames, into pieces: one for each split."""

from collections.abc import Mapping

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.spellings import find_column
from probestore.core.resources.names import EVALUATION_NAMES, SPLIT_NAMES, SPLIT_VALUES, find_split_of_evaluation
from probestore.extract.corpora.columns import Table
from probestore.extract.corpora.pieces import Piece
from probestore.extract.corpora.readers import text_tables
from probestore.extract.corpora.request import ReadRequest
from probestore.store.records import IN_MEMORY


def read_data_set(
    origin: object, language: str, tables: Mapping[str, Table], request: ReadRequest
) -> tuple[list[Piece], list[str]]:
    """Return a piece for each split, and a description of each table that is left out.

    `tables` are keyed by the data set's own names for its splits, or by "" if it has no splits.
    """
    if request.settings.columns:
        raise ProbestoreError(f"{origin} names its own columns. Leave out --columns.")
    table_names = _find_splits(tables)
    if not table_names:
        raise ProbestoreError(f"{origin} has the splits {join_names(tables)}. Name them train, dev and test.")

    pieces = []
    for split, name in table_names.items():
        parsed = text_tables.parse_table(tables[name], origin, request)
        detail = name if request.settings.source == IN_MEMORY else f"{language} {split or 'all'}"
        full_origin = f"{origin} ({detail})" if detail else str(origin)
        pieces.append(Piece(full_origin, name or str(origin), language, split, parsed))
    return pieces, [f"{language}'s split {name}" for name in tables if name not in table_names.values()]


def _find_splits(tables: Mapping[str, Table]) -> dict[str | None, str]:
    """Return the name of each split's table, with None for a table that is the whole corpus."""
    # The library calls the only table of a data set "train", even if a column divides it.
    if list(tables) == ["train"] and _has_column_of_splits(tables["train"]):
        return {None: "train"}
    table_names: dict[str | None, str] = {}
    for name in tables:
        if not name:
            table_names[None] = name
        elif name.lower() in SPLIT_NAMES:
            table_names[SPLIT_NAMES[name.lower()]] = name
    for name in tables:
        split = find_split_of_evaluation(table_names)
        if name.lower() in EVALUATION_NAMES and split:
            table_names[split] = name
    return table_names


def _has_column_of_splits(table: Table) -> bool:
    column = find_column(table.columns, "split")
    return column is not None and all(str(cell).lower() in SPLIT_VALUES for cell in table.columns[column])
