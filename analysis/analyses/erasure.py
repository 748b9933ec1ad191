"""Score erasure (Elazar et al. 2021): how much a language model's loss rises when a label is erased from one layer.

`probestore erase` runs the model, in `extract/erasure/`, and stores its losses for each layer and seed. This file turns
those into scores. The model is run four ways: intact, with the label erased, with random directions erased, and with a
control task's labels (a random one for each word type) erased.

- A *result*, or `cell`, is a stored folder of tables. Its *address* is its path.
- A result's *slot* is its key (model, layer, seed and so on), and its *notes* are facts kept beside the tables.
- A *cluster* is a sentence or a document: what the intervals resample.
- An eraser's *rank* is the number of directions that it removes.

`resamples.as_tables` keeps the scores' bootstrap draws, so that `probestore compare` can test differences later.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Final

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis import resamples
from probestore.analysis.best import BestOnDev
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs.documents import Clusters
from probestore.analysis.supervised.fits import select_rows
from probestore.analysis.supervised.score_rows import tabulate_split, to_rows
from probestore.analysis.supervised.shared_settings import Seeded
from probestore.core.resources.display_names import display_name
from probestore.core.resources.names import SCORED_SPLITS
from probestore.core.settings.registry import Needs
from probestore.core.tasks import metrics
from probestore.core.tasks.estimates import FEWEST_CLUSTERS, Estimate
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, LABEL_COLUMN, LANGUAGE, LAYER, MODEL, OF
from probestore.declarations.score_warnings import CautionKind, ScoreWarning
from probestore.declarations.views import BesideProbe, Intervals, LayerCurves, LayerMap, Summary
from probestore.store.records import LossNotes, Notes, Result, StoredResult
from probestore.store.repository import Repository

_LOSS_COLUMNS = ("loss", "erased_loss", "random_loss", "control_loss")
_MAX_RANK_SHARE = 0.25  # An eraser that takes a larger share of the layer's dimensions gets a warning.
_SMALL_LOSS = 0.1  # In nats. A smaller difference in loss counts as none.
_MAX_LABELS = 100  # Only the commonest labels get scores of their own.
# Each seed draws another control task. An `Estimate` of this kind gets an interval that allows for their differences.
_EFFECT_KIND: Final = "lead over a control"
_NO_LANGUAGE_MODEL = CautionKind(
    "no_language_model",
    "the intact model predicts no better than a uniform guess, so it has little to lose",
    weight="serious",
)
_FRAGILE = CautionKind(
    "fragile",
    "a random eraser does over half as much harm, so any change may upset this layer",
    per_layer=True,
    weight="serious",
)
_HIGH_RANK = CautionKind(
    "high_rank",
    "each eraser takes {rank} of {width} dimensions, so it removes much more than the label",
    per_layer=True,
)


@dataclass(frozen=True)
class Erasure(Seeded):
    """Does the model use it? The label is erased from one layer as the model runs, so that no linear probe could read
    it there. The effect is how much more that raises the language-model loss than erasing a control task's labels
    does, and its interval allows for how much controls differ. Later layers may rebuild what was erased, so a small
    effect does not show that the label goes unused. Losses are in nats for each subword, and do not compare between
    tokenizers.
    """

    name = "erasure"
    title = "Erasure"
    version = 3  # It rises when the scores change.
    fit_version = 2  # It rises when the stored losses change.
    position = 54  # The report's sections are sorted by this.
    command = "erase"
    fit_part = "losses"  # The stored name of the results that hold the losses.
    needs = Needs()
    dimensions = (OF, CORPUS, LABEL_COLUMN, MODEL, LANGUAGE, LAYER)
    metrics = (
        Metric(
            "effect",
            "Effect (nats)",
            headline=True,
            terms=("erased_loss", "control_loss"),
            compared=True,
            statement="erasing the label costs {score} nats more than erasing a control's",
        ),
        Metric("loss", "Intact loss", headline=True, lower_is_better=True),
        Metric(
            "erased_loss",
            headline=True,
            baselines=("control_loss", "random_loss", "loss"),
            statement="the loss is {score} without the label",
        ),
        Metric("control_loss", headline=True, statement="it is {score} without the control's", called="the control"),
        Metric("random_loss", headline=True),
        Metric("label_effect", "Effect (nats)"),
    )
    cautions = (_NO_LANGUAGE_MODEL, _FRAGILE, _HIGH_RANK)
    best = BestOnDev("effect")
    views = (
        BesideProbe("What can be read, and what erasing it costs", "effect"),
        LayerCurves("Losses", "The intact model's, and those under three erasers.", ("erased_loss",), mean=False),
        LayerMap(
            "By label and layer",
            "The effect on test, by the label of the word that is predicted. A rare label's can be far off.",
            "label",
            ("label_effect",),
        ),
        Intervals(
            "By label, at the best layer",
            "The effect on test, by the label of the word that is predicted, with 95% intervals.",
            ("label_effect",),
            down="label",
            panel="language",
        ),
        Summary(),
    )
    finding = Finding(
        "{score} on test, at the layer where it was largest on dev.",
        question="Does the model predict text worse once a label is erased from a layer?",
    )
    methods_text = (
        "Erasure is amnesic probing (Elazar et al. 2021) with the least-squares eraser of Belrose et al. (2023), "
        "fitted on train at one layer, beside a random eraser and one of a control task, both of the same rank. "
        "The effect's interval is a prediction interval over the seeds' controls."
    )

    def plan_scores(self, repository: Repository, losses: Sequence[Result]) -> list[Work]:
        """Return the work that scores exactly these results of losses. One layer's seeds are scored together."""
        root = repository.path
        losses_by_layer: dict[str, list[Result]] = {}
        for result in losses:
            # Results whose keys differ only in seed get the same hash.
            losses_by_layer.setdefault(result.slot.without("seed").digest, []).append(result)
        planned = []
        for seed_losses in losses_by_layer.values():
            first = seed_losses[0]
            clusters = Clusters.read_for_test(root, first.read_stored(root))
            inputs = [result.address for result in seed_losses]
            scores = self.cell(first.slot.without("seed"), inputs, first.settings, clusters.fingerprint)
            planned.append(Work((scores,), partial(self._score, seed_losses, clusters)))
        return planned

    def _score(
        self, losses: Sequence[Result], test_clusters: Clusters, root: Path, results: Sequence[Result]
    ) -> Iterator[Output]:
        """Yield one layer's scores on dev and test, from each seed's stored losses."""
        loss_notes = losses[0].read_stored(root).notes_as(LossNotes)
        tables_by_seed = [result.read(root) for result in losses]
        score_tables = []
        estimates = {}
        for split in SCORED_SPLITS:
            clusters = test_clusters if split == "test" else Clusters()  # Dev always resamples sentences.
            tables = [clusters.with_cluster_column(table) for table in select_rows(tables_by_seed, "split", split)]
            n_clusters = int(clusters.for_sentences(np.arange(loss_notes.sentences[split])).max()) + 1
            estimates[split] = _average_losses(tables, n_clusters)
            rows = to_rows(estimates[split])
            for label, effect in _measure_label_effects(tables, n_clusters).items():
                rows.append(effect.row("label_effect", label=label))
            warnings = [*score_warnings.decode(loss_notes.warnings[split]), *clusters.warnings]
            warnings += _check_losses(loss_notes, estimates[split])
            score_tables.append(tabulate_split(rows, split, warnings))

        # `facts` are columns that describe the model. The column `depth` is the number of its last layer.
        scores = pd.concat(score_tables).assign(**loss_notes.facts, depth=loss_notes.depth - 1)
        notes = Notes(
            fits=[result.address for result in losses],
            # `labels`, `documents` and `train` are hashes of the data, which show whether two results can be compared.
            labels=loss_notes.labels,
            documents=test_clusters.fingerprint,
            seeds=len(losses),
            train=loss_notes.train,
            scored_on=loss_notes.scored_on,
            train_sentences=loss_notes.train_sentences,
            recipe={
                "predicting": "the next token" if loss_notes.is_causal else "masked words",
                "vocabulary": loss_notes.vocabulary,
            },
        )
        yield self.output(results[0], scores, notes, **resamples.as_tables(estimates))

    def describe(self, entry: StoredResult) -> Iterator[str]:
        notes = entry.read_sources(entry.root)[0].notes_as(LossNotes)
        predicting = "each next token" if notes.is_causal else "a seeded 15% of whole words, masked in train too"
        name = display_name(entry.lineage.series or entry.slot.model)
        yield f"For erasure, {name} ran at {notes.precision} precision and predicted {predicting}."


def _sum_by_cluster(tables: Sequence[pd.DataFrame], column: str, n_clusters: int) -> NDArray[np.float64]:
    """Return a column's sums, of shape (seed, cluster).

    A cluster with no rows still gets a zero, so that the bootstrap draws the same clusters for all seeds, layers and
    models.
    """
    return np.array([np.bincount(table["cluster"], table[column], n_clusters) for table in tables], float)


def _average_losses(tables: Sequence[pd.DataFrame], n_clusters: int) -> dict[str, Estimate]:
    """Return the effect and the four losses, each as a mean over subwords, from each seed's table of losses."""
    subwords = _sum_by_cluster(tables, "subwords", n_clusters)
    means = {name: metrics.ratio(_sum_by_cluster(tables, name, n_clusters), subwords) for name in _LOSS_COLUMNS}
    effect = replace(means["erased_loss"] - means["control_loss"], kind=_EFFECT_KIND)
    return {"effect": effect, **means}


def _measure_label_effects(tables: Sequence[pd.DataFrame], n_clusters: int) -> dict[str, Estimate]:
    """Return the effect on the words of each label, such as on nouns alone."""
    tables = [table.assign(effect=table["erased_loss"] - table["control_loss"]) for table in tables]
    subwords_by_label = pd.concat(tables).groupby("label")["subwords"].sum().drop("", errors="ignore")
    effects = {}
    for label in sorted(subwords_by_label.nlargest(_MAX_LABELS).index):
        label_tables = select_rows(tables, "label", label)
        # One seed may mask no word of a rare label, so all seeds share their mean count.
        subwords = _sum_by_cluster(label_tables, "subwords", n_clusters).mean(0)
        # A label in so few clusters would get no interval. Its noisy effect could be the largest in the chart, and with
        # no error bar would look the surest, so it is left out.
        if np.count_nonzero(subwords) < FEWEST_CLUSTERS:
            continue
        totals = _sum_by_cluster(label_tables, "effect", n_clusters)
        effect = metrics.ratio(totals, subwords, math.ceil(subwords.sum()))
        effects[label] = replace(effect, kind=_EFFECT_KIND)
    return effects


def _check_losses(notes: LossNotes, estimates: Mapping[str, Estimate]) -> Iterator[ScoreWarning]:
    """Yield a warning for each sign that the effect does not measure the use of the label."""
    intact_loss = estimates["loss"].value
    uniform_loss = math.log(notes.vocabulary)  # The loss of a uniform guess among this many tokens.
    if intact_loss > uniform_loss - _SMALL_LOSS:
        yield _NO_LANGUAGE_MODEL.of()
    random_harm = estimates["random_loss"].value - intact_loss
    label_harm = estimates["erased_loss"].value - intact_loss
    if random_harm > max(_SMALL_LOSS, label_harm / 2):
        yield _FRAGILE.of()
    if notes.erased_rank > _MAX_RANK_SHARE * notes.width:  # `width` is the layer's number of dimensions.
        yield _HIGH_RANK.of(rank=notes.erased_rank, width=notes.width)
