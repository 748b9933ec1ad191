"""Choose the rows of a table that is too long for the terminal.

A *series* is the checkpoints of one training run. A cut never hides its best step or its last.
"""

from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from probestore.reports.terminal.printing import MAX_TABLE_LINES
from probestore.reports.terminal.short_tables import ShortTable


def find_rows_to_keep(scores: pd.DataFrame) -> set[int]:
    """Return the rows of a table that no cut may hide: its best score, and each series's best and last step.

    `scores` has a line for each main score in the table. It gives the score's `row`, its `merit` (higher is better),
    its `series` and `step` if it has them, and its `place`: whatever else sets it apart, such as its language.
    """
    scores = scores.dropna(subset="merit").reset_index(drop=True)
    if scores.empty:
        return set()
    kept = [scores["merit"].idxmax()]
    checkpoints = scores[(scores["series"] != "") & scores["step"].notna()]
    for _, of_series in checkpoints.groupby(["series", "place"]):
        kept += [of_series["merit"].idxmax(), of_series["step"].idxmax()]
    return set(scores.loc[kept, "row"])


def choose_rows(table: ShortTable, kept: Collection[int], width: int) -> list[int]:
    """Return the `kept` rows, and as many others as fit, evenly spread over the table."""
    others = [row for row in range(table.row_count) if row not in kept]
    for count in range(min(len(others), MAX_TABLE_LINES), 0, -1):
        rows = sorted([*kept, *_spread(others, count)])
        if len(table.body(rows, width)) <= MAX_TABLE_LINES:
            return rows
    return sorted(kept)


def _spread(rows: Sequence[int], count: int) -> list[int]:
    return [rows[position] for position in np.linspace(0, len(rows) - 1, count).round().astype(int)]
