"""The long results table: its columns, its order, and the choice of the best layer."""

from collections.abc import Iterable, Sequence

import pandas as pd
import pyarrow as pa

from probestore.store import files
from probestore.store.cells import StoredCell

KEYS = ["task", "corpus", "model", "language", "layer", "pooling", "probe", "split"]
SCORE = ["metric", "value", "low", "high", "n"]
_NUMBERS = {
    "layer": "Int64",
    "depth": "Int64",
    "seeds": "Int64",
    "n": "Int64",
    "value": "float64",
    "low": "float64",
    "high": "float64",
    "seed_sd": "float64",
}
_NATURAL_ORDER = ["task", "of", "corpus", "group", "model", "source", "language", "pooling", "probe", "layer"]
_SLOT_ORDER = [*_NATURAL_ORDER, "seed"]


def _place(entry: StoredCell) -> list[str]:
    return [str(entry.cell.slot.get(name, "")).rjust(4 if name in ("layer", "seed") else 0) for name in _SLOT_ORDER]


def gather(entries: Iterable[StoredCell], table: str) -> pd.DataFrame:
    """One table from many cells, each row with its cell's slot."""
    parts = []
    for entry in sorted(entries, key=_place):
        if table in entry.tables:
            part = files.read_arrow(entry.path(table))
            for name, value in reversed({"task": entry.cell.task, **entry.cell.slot}.items()):
                if name not in part.column_names:
                    kind = pa.large_string() if isinstance(value, str) else None
                    part = part.add_column(0, name, pa.repeat(pa.scalar(value, kind), part.num_rows))
            parts.append(part)
    return pa.concat_tables(parts, promote_options="permissive").to_pandas() if parts else pd.DataFrame()


def best_cells(entries: Sequence[StoredCell]) -> list[StoredCell]:
    """Among cells that differ only in layer, the one that its analysis ranked highest; the lowest on a tie."""
    best: dict[str, StoredCell] = {}
    for entry in sorted(entries, key=lambda entry: (-entry.notes.get("rank", 0), entry.cell.slot.get("layer", 0))):
        best.setdefault(files.digest({**entry.cell.slot, "layer": None}), entry)
    return list(best.values())


def best_rows(entries: Sequence[StoredCell]) -> pd.DataFrame:
    chosen = best_cells(entries)
    parts = []
    for split in sorted({entry.notes["split"] for entry in chosen}):
        rows = gather([entry for entry in chosen if entry.notes["split"] == split], "scores")
        parts.append(rows[rows["split"] == split] if split else rows)
    return pd.concat(parts, ignore_index=True)


def tidy(rows: pd.DataFrame) -> pd.DataFrame:
    """Put rows and columns in their fixed order, with "" for text that does not apply."""
    columns = [*(name for name in KEYS if name in rows), *sorted(set(rows) - {*KEYS, *SCORE}), *SCORE]
    rows = rows.reindex(columns=columns).astype({name: _NUMBERS.get(name, "str") for name in columns})
    rows = rows.fillna({name: "" for name in columns if name not in _NUMBERS})
    return rows.sort_values([name for name in _NATURAL_ORDER if name in rows], kind="stable", ignore_index=True)
