"""Stores a result's bootstrap resamples and per-seed scores, and reads them back as `Estimate`s.

With these, any two results on the same sentences can be compared in pairs later, without training anything again. They
are two tables of the result: `draws` has a row for each split and resample, with a column for each metric, and
`by_seed` has a row for each split, metric and seed.

A *result* is a stored folder of tables, such as the scores of one layer. `Estimate` documents the fields that are kept.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from probestore.core.tasks.estimates import Estimate
from probestore.core.tasks.uncertainty import Spread
from probestore.store.records import SCORES, StoredResult

DRAWS = "draws"
BY_SEED = "by_seed"


def as_tables(by_split: Mapping[str, Mapping[str, Estimate | float]]) -> dict[str, pd.DataFrame]:
    """Return the two tables, by name, to pass to `Analysis.output`. `by_split` has each split's scores by metric.

    Scores with no resamples are left out. If that is all of them, there are no tables.
    """
    draw_tables = []
    seed_rows = []
    for split, scores in by_split.items():
        draws_by_metric = {}
        for metric, score in scores.items():
            if isinstance(score, Estimate) and score.is_resampled:
                draws_by_metric[metric] = pd.Series(score.draws, dtype=np.float32)
                seed_rows += _seed_rows(score, split, metric)
        draw_tables.append(pd.DataFrame(draws_by_metric).assign(split=split))
    if not seed_rows:
        return {}
    return {DRAWS: pd.concat(draw_tables), BY_SEED: pd.DataFrame(seed_rows).astype({"clusters": "Int64"})}


def _seed_rows(estimate: Estimate, split: str, metric: str) -> list[dict[str, Any]]:
    """Return an estimate's rows of the table `by_seed`. Each repeats the fields that an interval needs."""
    shared_columns = {
        "split": split,
        "metric": metric,
        "n": estimate.n,
        "clusters": estimate.clusters,
        "kind": estimate.kind,
        "unmet_in_classes": estimate.unmet_in_classes,
        "evenness": float(estimate.evenness),
    }
    return [shared_columns | {"seed": seed, "value": value} for seed, value in enumerate(estimate.by_seed)]


def read_estimates(entry: StoredResult, split: str, prefix: str = "") -> dict[str, Estimate]:
    """Return the estimates that a result stored for a split, by metric. Its tables' names may have a `prefix`."""
    if prefix + DRAWS not in entry.tables:
        return {}
    draws = _read_split(entry, prefix + DRAWS, split)
    if prefix + BY_SEED not in entry.tables:
        return _read_without_seeds(entry, draws, split)

    estimates = {}
    for metric, rows in _read_split(entry, prefix + BY_SEED, split).groupby("metric", sort=False):
        first_row = rows.iloc[0]
        estimates[str(metric)] = Estimate(
            by_seed=rows["value"].to_numpy(),
            draws=draws[metric].to_numpy(float),
            n=int(first_row["n"]),
            clusters=None if pd.isna(first_row["clusters"]) else int(first_row["clusters"]),
            kind=first_row["kind"],
            unmet_in_classes=float(first_row["unmet_in_classes"]),
            evenness=float(first_row.get("evenness", 1)),
        )
    return estimates


def _read_split(entry: StoredResult, table: str, split: str) -> pd.DataFrame:
    rows = entry.read(table)
    return rows[rows["split"] == split]


def _read_without_seeds(entry: StoredResult, draws: pd.DataFrame, split: str) -> dict[str, Estimate]:
    """Return the estimates of a result that has no table `by_seed`, from its seeds' mean and standard deviation.

    With no score for each seed, seeds cannot be paired with another result's, so the spread is kept as `unpaired`.
    """
    estimates = {}
    for row in _read_split(entry, SCORES, split).itertuples():
        if row.metric in draws:
            spread = Spread() if pd.isna(row.seed_sd) else Spread.of_mean(row.seed_sd, row.seeds)
            estimates[row.metric] = Estimate(
                np.array([row.value]), draws[row.metric].to_numpy(), row.n, unpaired=spread
            )
    return estimates
