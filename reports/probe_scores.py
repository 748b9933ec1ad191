"""A probing task's own scores, to stand beside those of an analysis that is of that task.

They are looked up when they are shown, so that they are never out of date.
"""

from dataclasses import dataclass, replace

import pandas as pd

from probestore.common.errors import DamageError, ProbestoreError
from probestore.common.messages import quietly
from probestore.declarations.declaration import Declaration, Metric
from probestore.declarations.dimensions import LAYER, OF
from probestore.declarations.views import BesideProbe
from probestore.reports.labels import with_values, words
from probestore.store.query import FOLD_LAYERS, Reader

_SCORE = ["value", "low", "high", "n"]
_IS_SHARE = "is_share"


@dataclass(frozen=True)
class ProbeScores:
    declaration: Declaration
    rows: pd.DataFrame  # At every layer.
    keys: list[str]  # The columns in which they agree with the analysis's rows.

    @property
    def metrics(self) -> list[str]:
        """The task's difference from its control or twin, if it has one, and its score."""
        present = self.declaration.headlines(list(self.rows["metric"].unique()))
        return sorted(self.declaration.compared(present), key=lambda name: not self.declaration.metric(name).shows_peak)

    def has_other_train(self, rows: pd.DataFrame) -> bool:
        """Whether a probe's train differs in size from that of the analysis's `rows` beside it."""
        if "train_sentences" not in rows or "train_sentences" not in self.rows:
            return False
        columns = [*self.keys, "train_sentences"]
        ours, theirs = (own.reindex(columns=columns, fill_value="").drop_duplicates() for own in (rows, self.rows))
        both = ours.merge(theirs, on=self.keys).dropna()
        return bool((both["train_sentences_x"] != both["train_sentences_y"]).any())


def probe_scores(store: Reader, rows: pd.DataFrame, declaration: Declaration) -> ProbeScores | None:
    """For the models and languages of `rows`, which are of one task. None if the store has none."""
    task = rows[OF.name].iloc[0]
    try:
        with quietly(True):
            found, probing = store.results(task, model=list(rows["model"].unique())), store.declaration(task)
    except DamageError:
        raise
    except ProbestoreError:
        return None
    optional = [own.name for own in probing.dimensions if own.optional]
    keys = [name for name in probing.dimension_names if name in (*declaration.dimension_names, *optional)]
    keys.remove(LAYER.name)
    places = rows.reindex(columns=keys, fill_value="").drop_duplicates()
    found = found.assign(**{name: "" for name in keys if name not in found}).merge(places, on=keys)
    return ProbeScores(probing, found, keys) if len(found) else None


def with_probe_scores(store: Reader, rows: pd.DataFrame, declaration: Declaration) -> tuple[pd.DataFrame, Declaration]:
    """For a table: the same results, with the probe's leading score as a further headline metric."""
    view = next((view for view in declaration.views if isinstance(view, BesideProbe)), None)
    if view is None:
        return rows, declaration
    leading = rows[rows["metric"] == view.metric]
    # Folds that were each taken at their own layer have no one layer to look up.
    leading = leading[leading[FOLD_LAYERS] == ""] if FOLD_LAYERS in leading else leading
    added = []
    for _, own in leading.groupby(OF.name, sort=False):
        if found := probe_scores(store, own, declaration):
            added.append(_in_place_of(own, found))
    if not added:
        return rows, declaration
    further = pd.concat(added)
    shares = further.groupby("metric", sort=False)[_IS_SHARE].all()
    metrics = [Metric(str(name), str(name), headline=True, share=bool(share)) for name, share in shares.items()]
    further = further.drop(columns=_IS_SHARE)
    first, *rest = declaration.metrics
    return pd.concat([rows, further], ignore_index=True), replace(declaration, metrics=(first, *metrics, *rest))


def _in_place_of(rows: pd.DataFrame, found: ProbeScores) -> pd.DataFrame:
    """`rows`, with the probe's score at each one's layer. Where it has several, such as poolings, each is named."""
    scores = found.rows[found.rows["metric"] == found.metrics[0]]
    names = pd.Series(words(found.metrics[0], found.declaration), scores.index)
    others = [name for name in found.declaration.variants if name not in found.keys]
    scores = scores.assign(metric=with_values(names, scores, others, found.declaration))
    keys = [name for name in (*found.keys, LAYER.name, "split") if name in rows]
    merged = rows.drop(columns=["metric", *_SCORE]).merge(scores[[*keys, "metric", *_SCORE]], on=keys)
    return merged.assign(**{_IS_SHARE: found.declaration.is_share(found.metrics[0])})
