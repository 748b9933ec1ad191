"""Scoring erasures (Elazar et al. 2021): what the language model loses when a label is taken out of one layer."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore import metrics
from probestore.analysis import resamples
from probestore.analysis.best import BestOnDev
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.supervised.settings import Seeded
from probestore.declarations import cautions
from probestore.declarations.cautions import Caution, CautionKind
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, LABEL_COLUMN, LANGUAGE, LAYER, MODEL, OF
from probestore.declarations.views import BesideProbe, Intervals, LayerCurves, LayerMap, Summary
from probestore.metrics import Estimate
from probestore.store.cells import Cell, StoredCell
from probestore.store.notes import LossNotes, Notes
from probestore.studies.names import SCORED
from probestore.studies.registry import Needs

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
_LIKE_A_CONTROL = CautionKind(
    "like_a_control",
    "{count} of {seeds} controls did as much harm, so any grouping of words may do so",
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
    does. Later layers may rebuild what was erased, so a small effect does not show that the label goes unused. Losses
    are in nats for each subword, and do not compare between tokenizers.
    """

    name, title, version, fit_version, position = "erasure", "Erasure", 2, 2, 54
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
    cautions = (_NO_LANGUAGE_MODEL, _FRAGILE, _LIKE_A_CONTROL, _HIGH_RANK)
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
        "fitted on train at one layer, beside a random eraser and one of a control task, both of the same rank."
    )

    def plan_scores(self, losses: Sequence[Cell]) -> list[Work]:
        """A cell of scores for each layer, over exactly these cells of losses."""
        gathered: dict[str, list[Cell]] = {}
        for cell in losses:
            gathered.setdefault(cell.slot.without("seed").digest, []).append(cell)
        planned = []
        for own in gathered.values():
            scores = self.cell(own[0].slot.without("seed"), [cell.address for cell in own], own[0].settings)
            planned.append(Work((scores,), partial(self._score, own)))
        return planned

    def _score(self, losses: Sequence[Cell], root: Path, cells: Sequence[Cell]) -> Iterator[Output]:
        notes, by_seed = losses[0].stored(root).notes_as(LossNotes), [cell.read(root) for cell in losses]
        parts, estimates = [], {}
        for split in SCORED:
            tables, sentences = [table[table["split"] == split] for table in by_seed], notes.sentences[split]
            subwords = _tally(tables, "subwords", sentences)
            means = {name: metrics.ratio(_tally(tables, name, sentences), subwords) for name in _LOSSES}
            estimates[split] = {"effect": means["erased_loss"] - means["control_loss"], **means}
            rows = [estimate.row(metric) for metric, estimate in estimates[split].items()]
            rows += [estimate.row("label_effect", label=label) for label, estimate in _by_label(tables, sentences)]
            warnings = [*cautions.decode(notes.warnings[split]), *_doubts(notes, means)]
            warnings += _beside_each_control(tables, estimates[split]["effect"])
            parts.append(pd.DataFrame(rows).assign(split=split, warning=cautions.encode(warnings)))
        scores = pd.concat(parts).assign(**notes.facts, depth=notes.depth - 1)
        own = Notes(
            fits=[cell.address for cell in losses],
            labels=notes.labels,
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

    def describe(self, entry: StoredCell) -> Iterator[str]:
        notes = entry.sources(entry.root)[0].notes_as(LossNotes)
        predicting = "each next token" if notes.is_causal else "a seeded 15% of whole words, masked in train too"
        yield f"For erasure, {entry.slot.model} ran at {notes.precision} precision and predicted {predicting}."


def _tally(tables: Sequence[pd.DataFrame], column: str, sentences: int) -> NDArray[np.float64]:
    """(seed, sentence). Every sentence has its place, so that all seeds, layers and models share their resamples."""
    return np.array([np.bincount(table["sentence"], table[column], sentences) for table in tables], float)


def _by_label(tables: Sequence[pd.DataFrame], sentences: int) -> Iterator[tuple[str, Estimate]]:
    tables = [table.assign(effect=table["erased_loss"] - table["control_loss"]) for table in tables]
    sizes = pd.concat(tables).groupby("label")["subwords"].sum().drop("", errors="ignore")
    for label in sorted(sizes.nlargest(_MOST_LABELS).index):
        own = [table[table["label"] == label] for table in tables]
        # One seed may mask no word of a rare label, so all seeds share their count.
        subwords = _tally(own, "subwords", sentences).mean(0)
        # A score with no interval would be the largest in its chart, and look the surest.
        if np.count_nonzero(subwords) >= metrics.FEWEST_CLUSTERS:
            yield label, metrics.ratio(_tally(own, "effect", sentences), subwords, math.ceil(subwords.sum()))


def _beside_each_control(tables: Sequence[pd.DataFrame], effect: Estimate) -> Iterator[Caution]:
    """The interval is of the difference from the mean control. With enough seeds, any one grouping would leave it."""
    count = sum(table["control_loss"].sum() >= table["erased_loss"].sum() for table in tables)
    if count and effect.interval[0] > 0:
        yield _LIKE_A_CONTROL.of(count=count, seeds=len(tables))


def _doubts(notes: LossNotes, means: Mapping[str, Estimate]) -> Iterator[Caution]:
    loss = means["loss"].value
    if loss > math.log(notes.vocabulary) - _SMALL_LOSS:
        yield _NO_LANGUAGE_MODEL.of()
    if means["random_loss"].value - loss > max(_SMALL_LOSS, (means["erased_loss"].value - loss) / 2):
        yield _FRAGILE.of()
    if notes.erased_rank > _LARGEST_RANK * notes.width:
        yield _HIGH_RANK.of(rank=notes.erased_rank, width=notes.width)
