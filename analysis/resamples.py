"""Keeping a cell's estimates, so that any two cells on the same sentences can be compared in pairs later."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from probestore.core.tasks.metrics import Estimate
from probestore.core.tasks.uncertainty import Spread
from probestore.store.records import SCORES, StoredResult

DRAWS, BY_SEED = "draws", "by_seed"


def tables(by_split: Mapping[str, Mapping[str, Estimate | float]]) -> dict[str, pd.DataFrame]:
    """The tables for `Analysis.output`, from each split's scores by metric. Those with no resamples are left out."""
    draws, seeds = [], []
    for split, scores in by_split.items():
        kept = {name: own for name, own in scores.items() if isinstance(own, Estimate) and own.is_resampled}
        columns = {name: pd.Series(own.draws, dtype=np.float32) for name, own in kept.items()}
        draws.append(pd.DataFrame(columns).assign(split=split))
        for name, own in kept.items():
            about = {"split": split, "metric": name, "n": own.n, "clusters": own.clusters, "kind": own.kind}
            about |= {"unmet_in_classes": own.unmet_in_classes, "evenness": float(own.evenness)}
            seeds += [about | {"seed": seed, "value": value} for seed, value in enumerate(own.by_seed)]
    return {DRAWS: pd.concat(draws), BY_SEED: pd.DataFrame(seeds).astype({"clusters": "Int64"})} if seeds else {}


def read(entry: StoredResult, split: str, prefix: str = "") -> dict[str, Estimate]:
    """The estimates that a cell kept for a split, by metric. `prefix` is that of its tables' names."""
    if prefix + DRAWS not in entry.tables:
        return {}
    draws = _of_split(entry, prefix + DRAWS, split)
    if prefix + BY_SEED not in entry.tables:
        return _without_seeds(entry, draws, split)
    found = {}
    for metric, rows in _of_split(entry, prefix + BY_SEED, split).groupby("metric", sort=False):
        about = rows.iloc[0]
        clusters = None if pd.isna(about["clusters"]) else int(about["clusters"])
        own = draws[metric].to_numpy(float)
        by_seed, unmet = rows["value"].to_numpy(), float(about["unmet_in_classes"])
        estimate = Estimate(by_seed, own, int(about["n"]), clusters, about["kind"], unmet_in_classes=unmet)
        found[str(metric)] = replace(estimate, evenness=float(about.get("evenness", 1)))
    return found


def _of_split(entry: StoredResult, table: str, split: str) -> pd.DataFrame:
    rows = entry.read(table)
    return rows[rows["split"] == split]


def _without_seeds(entry: StoredResult, draws: pd.DataFrame, split: str) -> dict[str, Estimate]:
    """Build the estimates of a result that has no table of seeds, from their standard deviation."""
    found = {}
    for row in _of_split(entry, SCORES, split).itertuples():
        if row.metric in draws:
            spread = Spread() if pd.isna(row.seed_sd) else Spread.of_mean(row.seed_sd, row.seeds)
            found[row.metric] = Estimate(np.array([row.value]), draws[row.metric].to_numpy(), row.n, unpaired=spread)
    return found
