"""Read and count probes' stored predictions, for the confusion matrices and examples of errors in a report.

A "fit" is not a model, but the stored predictions of one trained probe: a table with each example's `gold` and
`predicted` label. The work is done in Arrow rather than pandas, since a large study's predictions come to hundreds of
millions of rows.
"""

from collections.abc import Sequence

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from probestore.store import checksums
from probestore.store.items import CONTEXT_COLUMNS
from probestore.store.results.result import StoredResult

_LABELS = ["gold", "predicted"]


def _read_columns(fit: StoredResult, split: str, columns: list[str]) -> pa.Table:
    """Read one split's predictions, with the column `split` and those of `columns` that the fit has."""
    # A fit's main table is named after its part (its kind of result), such as "predictions".
    table = checksums.read_arrow(fit.path(fit.result.part), ["split", *columns])
    return table.filter(pc.equal(table["split"], split))


def read_confusion(fits: Sequence[StoredResult], split: str) -> pd.DataFrame:
    """Return the `count` of each pair of `gold` and `predicted` labels in one split, summed over the fits."""
    table = pa.concat_tables(_read_columns(fit, split, _LABELS) for fit in fits)
    counts = table.group_by(_LABELS, use_threads=False).aggregate([([], "count_all")])
    return counts.to_pandas().rename(columns={"count_all": "count"})


def read_pairs(fit: StoredResult, split: str) -> pd.DataFrame:
    """Return `gold` and `predicted` for each example of one split."""
    return _read_columns(fit, split, _LABELS).to_pandas()


def read_split(fit: StoredResult, split: str) -> pd.DataFrame:
    """Return one split's predictions with all their columns."""
    table = fit.read(fit.result.part)
    return table[table["split"] == split]


def read_errors(fit: StoredResult, split: str) -> pd.DataFrame:
    """Return the examples that a fit got wrong: `row`, `text`, `gold`, `predicted` and any `head_word` or `seen`.

    `head_word` is the word's head in a dependency arc, and `seen` says whether the example's text is in train. A pair
    also has its second text, and a target word the rest of its sentence.
    """
    table = _read_columns(fit, split, ["row", "text", *CONTEXT_COLUMNS, "head_word", "seen", *_LABELS])
    return table.filter(pc.not_equal(table["gold"], table["predicted"])).to_pandas()
