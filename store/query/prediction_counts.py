"""Summing up stored predictions in Arrow, since a large study's come to hundreds of millions of rows."""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from probestore.store import checksums
from probestore.store.results.result import StoredResult

_LABELS = ["gold", "predicted"]


def _read(fit: StoredResult, split: str, columns: list[str]) -> pa.Table:
    table = checksums.read_arrow(fit.path(fit.result.part), ["split", *columns])
    return table.filter(pc.equal(table["split"], split))


def read_confusion(fits: Sequence[StoredResult], split: str) -> pd.DataFrame:
    """The `count` of each pair of `gold` and `predicted`, over all the fits."""
    table = pa.concat_tables(_read(fit, split, _LABELS) for fit in fits)
    counts = table.group_by(_LABELS, use_threads=False).aggregate([([], "count_all")])
    return counts.to_pandas().rename(columns={"count_all": "count"})


def read_pairs(fit: StoredResult, split: str) -> pd.DataFrame:
    """`gold` and `predicted`, for each example."""
    return _read(fit, split, _LABELS).to_pandas()


def read_split(fit: StoredResult, split: str) -> pd.DataFrame:
    table = fit.read(fit.result.part)
    return table[table["split"] == split]


def read_errors(fit: StoredResult, split: str) -> pd.DataFrame:
    """The examples that a fit got wrong: `row`, `text`, `gold`, `predicted` and any `head_word` or `seen`."""
    table = _read(fit, split, ["row", "text", "head_word", "seen", *_LABELS])
    return table.filter(pc.not_equal(table["gold"], table["predicted"])).to_pandas()
