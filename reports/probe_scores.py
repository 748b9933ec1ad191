"""Look up a probing task's stored scores, to show them beside an analysis that is about that task.

For example, the effect of erasing `pos` at each layer is shown beside the selectivity of the `pos` probe there. The
analysis names the task in its column `of`. The scores are looked up each time that they are shown, rather than stored
with the analysis, so that they are never out of date.

A *declaration* is an analysis's description of its own metrics and dimensions (the columns that tell its results
apart). A `Reader` queries the store, the folder of results.
"""

from dataclasses import dataclass, replace

import pandas as pd

from probestore.common.errors import suppress_unless_unreadable
from probestore.common.messages import quietly
from probestore.declarations.declaration import Declaration, Metric
from probestore.declarations.dimensions import LAYER, OF
from probestore.declarations.views import BesideProbe
from probestore.reports.labels import append_varying_values, label_for
from probestore.store.query import FOLD_LAYERS, Reader

_SCORE_COLUMNS = ["metric", "value", "low", "high", "n"]


@dataclass(frozen=True)
class ProbeScores:
    """A probing task's scores for the models and languages of another analysis.

    Attributes
    ----------
    declaration
        The probing task's declaration.
    rows
        Its results at every layer.
    keys
        The columns, such as the model and the language, that match these rows with the analysis's rows.
    """

    declaration: Declaration
    rows: pd.DataFrame
    keys: list[str]

    @property
    def metrics(self) -> list[str]:
        """The metrics to show: first the probe's lead over its baseline, if it has one, and then its score.

        The baseline is a control task with random labels, or a copy of the model with random weights.
        """
        # `headlines` are the metrics that a summary shows, and `compared` those of them that paired tests use.
        headlines = self.declaration.headlines(list(self.rows["metric"].unique()))
        compared = self.declaration.compared(headlines)
        # Of a probe's metrics, only its leads over a baseline, such as selectivity, are declared with `shows_peak`.
        return sorted(compared, key=lambda name: not self.declaration.metric(name).shows_peak)

    def has_other_train_size(self, analysis_rows: pd.DataFrame) -> bool:
        """Return whether any probe was trained on another number of sentences than the analysis's matching row."""
        if "train_sentences" not in analysis_rows or "train_sentences" not in self.rows:
            return False
        columns = [*self.keys, "train_sentences"]
        analysis_sizes = analysis_rows.reindex(columns=columns, fill_value="").drop_duplicates()
        probe_sizes = self.rows.reindex(columns=columns, fill_value="").drop_duplicates()
        both = analysis_sizes.merge(probe_sizes, on=self.keys, suffixes=("", "_of_probe")).dropna()
        return bool((both["train_sentences"] != both["train_sentences_of_probe"]).any())


def find_probe_scores(store: Reader, rows: pd.DataFrame, declaration: Declaration) -> ProbeScores | None:
    """Find the probe's scores that match an analysis's `rows`, which are all about one task. Return None if none do."""
    task = rows[OF.name].iloc[0]
    tables = [_read_probe_rows(store, task, model) for model in rows["model"].unique()]
    tables = [table for table in tables if len(table)]
    if not tables:
        return None
    probing = store.declaration(task)

    # An optional dimension, such as `folds`, counts as "" on a side that lacks it. A cross-validated probe then matches
    # only a cross-validated analysis.
    optional = [dimension.name for dimension in probing.dimensions if dimension.optional]
    keys = [name for name in probing.dimension_names if name in declaration.dimension_names or name in optional]
    keys.remove(LAYER.name)
    analysis_keys = rows.reindex(columns=keys, fill_value="").drop_duplicates()
    probe_rows = pd.concat(table.assign(**{name: "" for name in keys if name not in table}) for table in tables)
    matching = probe_rows.merge(analysis_keys, on=keys)
    return ProbeScores(probing, matching, keys) if len(matching) else None


def _read_probe_rows(store: Reader, task: str, model: str) -> pd.DataFrame:
    """Read one model's results on a probing task. The table is empty if it has none."""
    with suppress_unless_unreadable(), quietly(True):
        return store.results(task, model=model)
    return pd.DataFrame()


def with_probe_scores(store: Reader, rows: pd.DataFrame, declaration: Declaration) -> tuple[pd.DataFrame, Declaration]:
    """Add the probe's main score to an analysis's results, as one more headline metric for its table.

    Returns the rows and the declaration, both extended. They are unchanged unless the analysis declares the view
    `BesideProbe`, which asks for the probe's scores beside its own, and the store has matching scores.
    """
    views = [view for view in declaration.views if isinstance(view, BesideProbe)]
    if not views:
        return rows, declaration
    main_rows = rows[rows["metric"] == views[0].metric]
    # Under cross-validation each fold may take its own best layer, and then there is no single layer to look up.
    if FOLD_LAYERS in main_rows:
        main_rows = main_rows[main_rows[FOLD_LAYERS] == ""]

    parts = []
    for _, of_task in main_rows.groupby(OF.name, sort=False):
        probe = find_probe_scores(store, of_task, declaration)
        if probe:
            parts.append(_substitute_probe_scores(of_task, probe))
    if not parts:
        return rows, declaration

    probe_rows = pd.concat(parts)
    probe_metrics = []
    for label, is_share in probe_rows.groupby("metric", sort=False)["is_share"].all().items():
        probe_metrics.append(Metric(name=str(label), label=str(label), headline=True, share=bool(is_share)))
    first_metric, *other_metrics = declaration.metrics
    declaration = replace(declaration, metrics=(first_metric, *probe_metrics, *other_metrics))
    return pd.concat([rows, probe_rows.drop(columns="is_share")], ignore_index=True), declaration


def _substitute_probe_scores(rows: pd.DataFrame, probe: ProbeScores) -> pd.DataFrame:
    """Return an analysis's rows with the probe's main score at the same layer in place of their own scores.

    The column `metric` gets the metric's label. If the probe has several scores there, such as one for each pooling,
    each gets a row, with its pooling in the label. The added column `is_share` says whether the metric is a
    proportion.
    """
    metric = probe.metrics[0]
    scores = probe.rows[probe.rows["metric"] == metric]
    labels = pd.Series(label_for(metric, probe.declaration), scores.index)
    unmatched_variants = [name for name in probe.declaration.variants if name not in probe.keys]
    scores = scores.assign(metric=append_varying_values(labels, scores, unmatched_variants, probe.declaration))

    keys = [name for name in (*probe.keys, LAYER.name, "split") if name in rows]
    merged = rows.drop(columns=_SCORE_COLUMNS).merge(scores[keys + _SCORE_COLUMNS], on=keys)
    return merged.assign(is_share=probe.declaration.is_share(metric))
