"""Conditional probing (Hewitt et al. 2021): what a layer adds to the embeddings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from probestore import metrics
from probestore.analysis import resamples
from probestore.analysis.best import BestOnDev
from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import context
from probestore.analysis.inputs.labelled import FOLD, Dataset, Trial
from probestore.analysis.methods.arrays import Features
from probestore.analysis.methods.log_loss import held_out_bits, require_probabilities
from probestore.analysis.methods.training import Probe
from probestore.analysis.supervised import fit_cautions
from probestore.analysis.supervised.choice import choose_probe, probe_identity
from probestore.analysis.supervised.fits import OWN, Fits, dev_by_fold, with_mixtures
from probestore.analysis.supervised.predictions import FitNotes, joined_fits
from probestore.analysis.supervised.settings import OfTask, WithFolds, WithSamples
from probestore.analysis.supervised.trainer import Trainer
from probestore.declarations import cautions
from probestore.declarations.cautions import Caution, CautionKind
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import (
    CORPUS,
    FOLDS,
    LABEL_COLUMN,
    LANGUAGE,
    LAYER,
    MODEL,
    OF,
    POOLING,
    PROBE,
    TRAIN_SAMPLE,
)
from probestore.declarations.views import BesideProbe, LayerCurves, Summary
from probestore.errors import ProbestoreError
from probestore.metrics import Estimate
from probestore.store.cells import Cell, Part
from probestore.store.figures import ratios
from probestore.store.fold_layers import layers_in
from probestore.store.slots import Slot
from probestore.studies.names import SCORED
from probestore.studies.registry import Needs

_BASELINE = "baseline"  # The probe of layer 0 beside zeros.
_MOST_SPLIT_WORDS = 0.1
_LEFT_OUT = CautionKind("left_out", "items whose label is absent from train are left out: {labels}")
_EMPTY_BASELINE = CautionKind(
    "empty_baseline",
    "layer 0 is the same for every item, so the information includes the words: use --pooling mean",
    weight="serious",
)
_PART_OF_A_WORD = CautionKind(
    "part_of_a_word",
    "layer 0 holds one subword, and {share:.0%} of words have more, so the information includes the rest of the "
    "word: use --pooling mean",
)
_NOTHING_ADDED = CautionKind(
    "nothing_added", "on dev, no layer added more than a copy of layer 0 does", weight="serious"
)
_PART_OF_A_TEXT = CautionKind(
    "part_of_a_text", "layer 0 holds one token, so the information includes the other words: use --pooling mean"
)


class _BestAddition(BestOnDev):
    def if_chosen(self, scores: pd.DataFrame, slot: Slot) -> list[Caution]:
        return [_NOTHING_ADDED.of()] if slot.layer == 0 else []


class _BesideLayer(Trainer):
    """Its features are those of layer 0, and then those of another layer. Each is scaled by itself."""

    def __init__(self, trial: Trial, layer: int, probe: Probe) -> None:
        super().__init__(trial, 0, probe)
        added = self._added(layer)
        self.features = {split: np.hstack([own, added[split]]) for split, own in self.features.items()}

    def _added(self, layer: int) -> dict[str, Features]:
        return Trainer(self.trial, layer, self.probe).features

    def costs(self, seed: int) -> tuple[pd.DataFrame, FitNotes]:
        """The `bits` of each example of dev and test that has a vector."""
        usable = {split: examples.usable for split, examples in self.examples.items()}
        labels, is_numeric = (
            {split: own["gold"].to_numpy() for split, own in usable.items()},
            self.task.metric.is_numeric,
        )
        for split in SCORED:
            if not is_numeric and not usable[split]["gold"].isin(labels["train"]).any():
                place = f"{self.trial.place} {self.examples[split].name}"
                raise ProbestoreError(f"{place} has no {self.task.name} label that train has. Check the labels.")
        bits, fitted = held_out_bits(self.probe, seed, self.features, labels, is_numeric)
        tables = [
            usable[name][["row", "sentence", "text", "gold"]].assign(split=name, bits=bits[name]) for name in SCORED
        ]
        course = {"epochs": fitted.epochs, "converged": fitted.converged}
        return self.trial.marked(pd.concat(tables)), FitNotes(constant=self.scaler.constant, training=[course])


class _BesideZeros(_BesideLayer):
    """So that the baseline's probe has the same size."""

    def _added(self, layer: int) -> dict[str, Features]:
        return {split: np.zeros_like(own) for split, own in self.features.items()}


@dataclass(frozen=True)
class Conditional(OfTask, WithFolds, WithSamples):
    """Is it more than the word? Information is how many bits a probe saves on each label when it gets a layer beside
    the embeddings, and not the embeddings alone. It needs no control task, so words unseen in train do not cap it. It
    can be negative. At layer 0 the embeddings stand beside themselves, which shows how far it moves with nothing added.
    """

    name, title, position = "conditional", "Conditional probing", 52
    fit_part = "bits"
    dimensions = (OF, CORPUS, LABEL_COLUMN, MODEL, LANGUAGE, FOLDS, TRAIN_SAMPLE, POOLING, LAYER, PROBE)
    spans_languages = False
    metrics = (
        Metric(
            "information",
            "Information (bits)",
            headline=True,
            terms=("conditional_bits", "baseline_bits"),
            compared=True,
        ),
        Metric(
            "conditional_bits", "Bits with the layer", headline=True, baselines=("baseline_bits",), lower_is_better=True
        ),
        Metric("baseline_bits", "Bits from layer 0", headline=True, lower_is_better=True),
    )
    cautions = (*fit_cautions.KINDS, _LEFT_OUT, _EMPTY_BASELINE, _PART_OF_A_WORD, _PART_OF_A_TEXT, _NOTHING_ADDED)
    best = _BestAddition("information")
    views = (
        BesideProbe("Beside the ordinary probe", "information"),
        LayerCurves("Both probes' losses", "The dashed line is layer 0 alone.", ("conditional_bits",), mean=False),
        Summary(),
    )
    finding = Finding("{score} on test, at the layer that was best on dev.")
    methods_text = (
        "Conditional probing follows Hewitt et al. (2021): one probe got layer 0 beside zeros, another layer 0 beside "
        "the layer, and both were stopped on the log-loss of dev."
    )

    @property
    def needs(self) -> Needs:
        return Needs(task=self.of, layers=(0,))

    def plan(self, selection: Selection) -> list[Work]:
        planned: list[Work] = []
        for dataset in self.datasets(selection, self.task_in(selection)):
            if problem := self._lack(dataset):
                selection.failures.append(problem)
            else:
                planned += self._plan_layers(dataset, selection.layers(dataset.layers, dataset.group))
        return planned

    def _lack(self, dataset: Dataset) -> str:
        model = dataset.group.model
        if dataset.group.depth == 1:
            return f"{model} has a single layer, and conditional probing sets a layer beside layer 0."
        if 0 not in dataset.layers:
            return (
                f"Layer 0 of {model} is not stored for {dataset.place}, and conditional probing sets each layer beside "
                "it. Extract it with --layers 0."
            )
        return ""

    def _plan_layers(self, dataset: Dataset, layers: Sequence[int]) -> list[Work]:
        probe = choose_probe(self.probe, dataset.task)
        if not dataset.task.metric.is_numeric:
            require_probabilities(probe, self.title)
        slot = dataset.slot.at(of=dataset.task.name, probe=probe.name)
        settings = {"task": dataset.task.identity, "probe": probe_identity(probe)}

        def fitting(part: Part, trainer: type[_BesideLayer], layer: int) -> Work:
            slots = (slot.at(layer=layer, seed=seed) for seed in range(self.seeds))
            cells = tuple(part.cell(own, dataset.inputs, settings) for own in slots)
            # Two layers, and a copy of them side by side.
            return Work(cells, partial(_fit, dataset, trainer, layer, probe), memory=4 * dataset.memory)

        baseline = fitting(replace(self.fits, name=_BASELINE), _BesideZeros, 0)
        planned, score = [], partial(self._score, dataset)
        for layer in layers:
            needs = {OWN: fitting(self.fits, _BesideLayer, layer), _BASELINE: baseline}
            fits = Fits.planned(needs)
            recorded = fits.settings | {"training": context.training_identity(dataset.group)}
            cell = self.scores_for(dataset).cell(slot.at(layer=layer), dataset.inputs, recorded)
            planned.append(Work((cell,), partial(score, fits), tuple(needs.values())))
        return with_mixtures(planned, dataset.group.depth, score)

    def _score(self, dataset: Dataset, fits: Fits, root: Path, cells: Sequence[Cell]) -> Iterator[Output]:
        own, baselines = fits.tables(root, OWN), fits.tables(root, _BASELINE)
        tables = [one.assign(baseline=other["bits"].to_numpy()) for one, other in zip(own, baselines, strict=True)]
        fit_notes = fits.notes(root, OWN, _BASELINE)
        warnings = [*_of_layer_0(dataset, fit_notes[0].constant), *fit_cautions.of_convergence(fit_notes)]
        parts, estimates = [], {}
        for split in SCORED:
            scored = [table[table["split"] == split] for table in tables]
            estimates[split] = _estimates(scored)
            absent = sorted({label for table in scored for label in table["gold"][table["bits"].isna()]})
            found = [*dataset.cautions(root, split, layers_in(cells[0].slot)), *warnings]
            found += [_LEFT_OUT.of(labels=absent)] if absent else []
            rows = [estimate.row(metric) for metric, estimate in estimates[split].items()]
            parts.append(pd.DataFrame(rows).assign(split=split, warning=cautions.encode(found)))
        scores = pd.concat(parts).assign(**context.training_facts(dataset.group), depth=dataset.group.depth - 1)

        def on_dev(fold: int) -> dict[str, float]:
            scored = [table[(table["split"] == "dev") & (table[FOLD] == fold)] for table in tables]
            return {"information": _estimates(scored)["information"].value}

        trains, made_from = [trial.examples["train"] for trial in dataset.trials(root)], fits.cells[OWN]
        notes = replace(
            self.training_notes(dataset, trains, made_from[0].settings["probe"]),
            labels=dataset.fingerprint("test"),
            seeds=len(made_from),
            dev_by_fold=dev_by_fold(tables[0], on_dev),
            ranked_by="information",
            fits=[cell.address for cell in made_from],
        )
        yield self.output(cells[0], scores, notes, **resamples.tables(estimates))


def _fit(
    dataset: Dataset, trainer: type[_BesideLayer], layer: int, probe: Probe, root: Path, cells: Sequence[Cell]
) -> Iterator[Output]:
    by_seed = {cell.slot.seed or 0: cell for cell in cells}
    for own, seeds in dataset.for_seeds(by_seed):
        for seed, trainers in trainer.for_seeds(own.trials(root), layer, probe, seeds):
            yield joined_fits(by_seed[seed], (one.costs(seed) for one in trainers))


def _estimates(tables: Sequence[pd.DataFrame]) -> dict[str, Estimate]:
    """From each seed's `bits` and `baseline`. Both are NaN for the same items."""

    def mean(column: str) -> Estimate:
        bits, sentences = np.array([table[column] for table in tables]), tables[0]["sentence"]
        return metrics.ratio(metrics.tally(sentences, np.nan_to_num(bits)), metrics.tally(sentences, ~np.isnan(bits)))

    without, given = mean("baseline"), mean("bits")
    return {"information": without - given, "conditional_bits": given, "baseline_bits": without}


def _of_layer_0(dataset: Dataset, is_constant: bool) -> Iterator[Caution]:
    """Where layer 0 does not hold the whole word, a layer adds to it just by holding the rest."""
    group = dataset.group
    if is_constant:
        yield _EMPTY_BASELINE.of()
    elif group.pooling != "mean" and group.unit == "sentence" and not group.provenance.is_imported:
        yield _PART_OF_A_TEXT.of()
    elif group.pooling != "mean":
        share, _ = ratios(dataset.counts("test")).get("split_rate", (0, 0))
        if share > _MOST_SPLIT_WORDS:
            yield _PART_OF_A_WORD.of(share=share)
