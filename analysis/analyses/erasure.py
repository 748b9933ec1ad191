"""Scoring erasures (Elazar et al. 2021): what the language model loses when a label is taken out of one layer."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis import resamples
from probestore.analysis.best import BestOnDev
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs.documents import Clusters
from probestore.analysis.supervised.shared_settings import Seeded
from probestore.core.resources.names import SCORED
from probestore.core.settings.registry import Needs
from probestore.core.tasks import metrics
from probestore.core.tasks.metrics import Estimate
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, LABEL_COLUMN, LANGUAGE, LAYER, MODEL, OF
from probestore.declarations.score_warnings import CautionKind, ScoreWarning
from probestore.declarations.views import BesideProbe, Intervals, LayerCurves, LayerMap, Summary
from probestore.store.records import LossNotes, Notes, Result, StoredResult
from probestore.store.repository import Repository

_LOSSES = ("loss", "erased_loss", "random_loss", "control_loss")
_LARGEST_RANK = 0.25  # As a share of the width.
_SMALL_LOSS = 0.1  # In nats.
_MOST_LABELS = 100  # That get scores of their own.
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

    name, title, version, fit_version, position = "erasure", "Erasure", 3, 2, 54
    command, fit_part = "erase", "losses"
    needs = Needs()
    dimensions = (OF, CORPUS, LABEL_COLUMN, MODEL, LANGUAGE, LAYER)
    metrics = (
        Metric("effect", "Effect (nats)", headline=True, terms=("erased_loss", "control_loss"), compared=True),
        Metric("loss", "Intact loss", headline=True, lower_is_better=True),
        Metric("erased_loss", headline=True, baselines=("control_loss", "random_loss", "loss")),
        Metric("control_loss", headline=True),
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
    finding = Finding("{score} on test, at the layer where it was largest on dev.")
    methods_text = (
        "Erasure is amnesic probing (Elazar et al. 2021) with the least-squares eraser of Belrose et al. (2023), "
        "fitted on train at one layer, beside a random eraser and one of a control task, both of the same rank. "
        "The effect's interval is a prediction interval over the seeds' controls."
    )

    def plan_scores(self, repository: Repository, losses: Sequence[Result]) -> list[Work]:
        """A cell of scores for each layer, over exactly these cells of losses."""
        root = repository.path
        gathered: dict[str, list[Result]] = {}
        for cell in losses:
            gathered.setdefault(cell.slot.without("seed").digest, []).append(cell)
        planned = []
        for own in gathered.values():
            clusters, inputs = Clusters.of_test(root, own[0].stored(root)), [cell.address for cell in own]
            scores = self.cell(own[0].slot.without("seed"), inputs, own[0].settings, clusters.fingerprint)
            planned.append(Work((scores,), partial(self._score, own, clusters)))
        return planned

    def _score(
        self, losses: Sequence[Result], of_test: Clusters, root: Path, cells: Sequence[Result]
    ) -> Iterator[Output]:
        notes, by_seed = losses[0].stored(root).notes_as(LossNotes), [cell.read(root) for cell in losses]
        parts, estimates = [], {}
        for split in SCORED:
            clusters = of_test if split == "test" else Clusters()
            tables = [clusters.marked(table[table["split"] == split]) for table in by_seed]
            count = int(clusters.of(np.arange(notes.sentences[split])).max()) + 1
            subwords = _tally(tables, "subwords", count)
            means = {name: metrics.ratio(_tally(tables, name, count), subwords) for name in _LOSSES}
            effect = replace(means["erased_loss"] - means["control_loss"], kind="lead over a control")
            estimates[split] = {"effect": effect, **means}
            rows = [estimate.row(metric) for metric, estimate in estimates[split].items()]
            rows += [estimate.row("label_effect", label=label) for label, estimate in _by_label(tables, count)]
            warnings = [*score_warnings.decode(notes.warnings[split]), *clusters.cautions, *_doubts(notes, means)]
            parts.append(pd.DataFrame(rows).assign(split=split, warning=score_warnings.encode(warnings)))
        scores = pd.concat(parts).assign(**notes.facts, depth=notes.depth - 1)
        own = Notes(
            fits=[cell.address for cell in losses],
            labels=notes.labels,
            documents=of_test.fingerprint,
            seeds=len(losses),
            train=notes.train,
            scored_on=notes.scored_on,
            train_sentences=notes.train_sentences,
            recipe={
                "predicting": "the next token" if notes.is_causal else "masked words",
                "vocabulary": notes.vocabulary,
            },
        )
        yield self.output(cells[0], scores, own, **resamples.tables(estimates))

    def describe(self, entry: StoredResult) -> Iterator[str]:
        notes = entry.sources(entry.root)[0].notes_as(LossNotes)
        predicting = "each next token" if notes.is_causal else "a seeded 15% of whole words, masked in train too"
        yield f"For erasure, {entry.slot.model} ran at {notes.precision} precision and predicted {predicting}."


def _tally(tables: Sequence[pd.DataFrame], column: str, clusters: int) -> NDArray[np.float64]:
    """(seed, cluster). Every cluster has its place, so that all seeds, layers and models share their resamples."""
    return np.array([np.bincount(table["cluster"], table[column], clusters) for table in tables], float)


def _by_label(tables: Sequence[pd.DataFrame], clusters: int) -> Iterator[tuple[str, Estimate]]:
    tables = [table.assign(effect=table["erased_loss"] - table["control_loss"]) for table in tables]
    sizes = pd.concat(tables).groupby("label")["subwords"].sum().drop("", errors="ignore")
    for label in sorted(sizes.nlargest(_MOST_LABELS).index):
        own = [table[table["label"] == label] for table in tables]
        # One seed may mask no word of a rare label, so all seeds share their count.
        subwords = _tally(own, "subwords", clusters).mean(0)
        # A score with no interval would be the largest in its chart, and look the surest.
        if np.count_nonzero(subwords) >= metrics.FEWEST_CLUSTERS:
            effect = metrics.ratio(_tally(own, "effect", clusters), subwords, math.ceil(subwords.sum()))
            yield label, replace(effect, kind="lead over a control")


def _doubts(notes: LossNotes, means: Mapping[str, Estimate]) -> Iterator[ScoreWarning]:
    loss = means["loss"].value
    if loss > math.log(notes.vocabulary) - _SMALL_LOSS:
        yield _NO_LANGUAGE_MODEL.of()
    if means["random_loss"].value - loss > max(_SMALL_LOSS, (means["erased_loss"].value - loss) / 2):
        yield _FRAGILE.of()
    if notes.erased_rank > _LARGEST_RANK * notes.width:
        yield _HIGH_RANK.of(rank=notes.erased_rank, width=notes.width)
