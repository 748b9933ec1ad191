"""Lay scores out as the table that an analysis stores: a row for each split and metric."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import pandas as pd

from probestore.analysis.inputs import score_context
from probestore.core.tasks.estimates import Estimate
from probestore.declarations import score_warnings
from probestore.declarations.score_warnings import ScoreWarning
from probestore.store.records import Group

Row = dict[str, Any]


def to_rows(estimates: Mapping[str, Estimate], **columns: Any) -> list[Row]:
    """Return a row for each metric, with its value, its interval and any further `columns`."""
    return [estimate.row(metric, **columns) for metric, estimate in estimates.items()]


def tabulate_split(rows: Sequence[Row], split: str, warnings: Iterable[ScoreWarning]) -> pd.DataFrame:
    """Return one split's rows as a table, with the warnings beside each row."""
    return pd.DataFrame(rows).assign(split=split, warning=score_warnings.encode(warnings))


def join_splits(tables: Sequence[pd.DataFrame], group: Group) -> pd.DataFrame:
    """Join the splits' tables, and add columns about the model that gave `group`, one split's stored vectors.

    The columns give the model's kind, whether it was trained on the language, and the number of its last layer
    (`depth`). That is one less than `group.depth`, which counts layer 0 too.
    """
    return pd.concat(tables).assign(**score_context.training_facts(group), depth=group.depth - 1)
