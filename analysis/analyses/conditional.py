"""Conditional probing (Hewitt et al. 2021): what a layer adds to the embeddings."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from probestore.analysis import resamples
from probestore.analysis.best import BestOnDev
from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import context
from probestore.analysis.inputs.documents import Clusters
from probestore.analysis.inputs.labelled import FOLD, Dataset, Trial, by_fold, by_place
from probestore.analysis.methods.added_information import bits_with_layer, fit_baseline, residuals
from probestore.analysis.methods.log_loss import Bits, ClassLoss, Loss, NumberLoss, require_probabilities
from probestore.analysis.methods.training import Probe
from probestore.analysis.supervised import fit_warnings
from probestore.analysis.supervised.choice import choose_probe, probe_identity
from probestore.analysis.supervised.fits import OWN, Fits, dev_by_fold, with_mixtures
from probestore.analysis.supervised.probe_predictions import FitNotes, joined_fits
from probestore.analysis.supervised.shared_settings import OfTask, WithFolds, WithSamples
from probestore.analysis.supervised.trainer import Trainer
from probestore.common.errors import ProbestoreError
from probestore.core.resources.names import SCORED
from probestore.core.settings.registry import Needs
from probestore.core.tasks import metrics
from probestore.core.tasks.metrics import Estimate
from probestore.declarations import score_warnings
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
from probestore.declarations.score_warnings import CautionKind, ScoreWarning
from probestore.declarations.views import BesideProbe, LayerCurves, Summary
from probestore.store.query import layers_in, token_figures
from probestore.store.records import Part, Result, Slot

_BASELINE = "baseline"  # The part for the probe of layer 0.
_OUTPUTS = "baseline_outputs"  # Its table of logits or predicted numbers, which each layer's term is added to.
_WHOLE = "mean"  # The pooling under which layer 0 holds all of a word or a sentence.
_MOST_SPLIT_WORDS = 0.1
_LEFT_OUT = CautionKind("left_out", "items whose label is absent from train are left out: {labels}")
_PARTIAL_BASELINE = CautionKind(
    "partial_baseline",
    "layer 0 of these vectors lacks some or all of each {unit}, so the information includes the rest",
    weight="serious",
)
_NOTHING_ADDED = CautionKind("nothing_added", "on dev, no layer added anything to layer 0")


class _BestAddition(BestOnDev):
    """The layer that adds most on dev, or the lowest if none adds anything."""

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        information = super().rank(scores, slot)
        return -(slot.layer or 0) if information <= 0 else information

    def if_chosen(self, scores: pd.DataFrame, slot: Slot) -> list[ScoreWarning]:
        return [_NOTHING_ADDED.of()] if self.rank(scores, slot) <= 0 else []


@dataclass(frozen=True)
class Conditional(OfTask, WithFolds, WithSamples):
    """Is it more than the word? Information is how many bits a probe saves on each label when it gets a layer beside
    the embeddings, and not the embeddings alone. It needs no control task, so words unseen in train do not cap it. It
    is 0 where dev shows no gain from the layer, and so always at layer 0.
    """

    name, title, version, fit_version, position = "conditional", "Conditional probing", 2, 2, 52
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
    cautions = (*fit_warnings.KINDS, _LEFT_OUT, _PARTIAL_BASELINE, _NOTHING_ADDED)
    best = _BestAddition("information")
    views = (
        BesideProbe("Beside the ordinary probe", "information"),
        LayerCurves("Both probes' losses", "The dashed line is layer 0 alone.", ("conditional_bits",), mean=False),
        Summary(),
    )
    finding = Finding("{score} on test, at the layer that was best on dev.")
    methods_text = (
        "Conditional probing follows Hewitt et al. (2021). A probe of layer 0 was stopped on the log-loss of dev and "
        "frozen. A linear term for the layer was added to its cross-fitted outputs, with its penalty chosen on dev."
    )

    @property
    def needs(self) -> Needs:
        return Needs(task=self.of, layers=(0,), pooling=_WHOLE)

    def plan(self, selection: Selection) -> list[Work]:
        planned: list[Work] = []
        for whole in self._with_whole_items(selection, self.whole_datasets(selection, self.task_in(selection))):
            if problem := self._lack(whole):
                selection.failures.append(problem)
                continue
            for dataset in self.of_each_size(selection, whole):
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

    def _with_whole_items(self, selection: Selection, datasets: Sequence[Dataset]) -> Iterator[Dataset]:
        """Unless a pooling is named, keep `mean`, or where that is not stored any other that holds whole items too."""
        if selection.study.poolings:
            yield from datasets
            return
        for stored in by_place(datasets).values():
            means = [dataset for dataset in stored if dataset.group.pooling == _WHOLE and 0 in dataset.layers]
            usable = means or [dataset for dataset in stored if not _holds_a_part(dataset)]
            yield from usable
            if not usable:
                group = stored[0].group
                selection.failures.append(
                    f"{group.model} on {stored[0].place} is stored with the pooling {group.pooling}, under which a "
                    f"layer adds to layer 0 just by holding the rest of the {group.unit}. Repeat its `probestore "
                    "extract` with --task conditional, which stores the mean."
                )

    def _plan_layers(self, dataset: Dataset, layers: Sequence[int]) -> list[Work]:
        probe = choose_probe(self.probe, dataset.task)
        if not dataset.task.metric.is_numeric:
            require_probabilities(probe, self.title)
        slot = dataset.slot.at(of=dataset.task.name, probe=probe.name)
        settings = {"task": dataset.task.identity, "probe": probe_identity(probe)}

        def cells_of(part: Part, layer: int) -> tuple[Result, ...]:
            slots = (slot.at(layer=layer, seed=seed) for seed in range(self.seeds))
            return tuple(part.cell(own, dataset.inputs, settings) for own in slots)

        of_baseline = cells_of(replace(self.fits, name=_BASELINE), 0)
        baseline = Work(of_baseline, partial(_fit_baselines, dataset, probe), memory=2 * dataset.memory)
        planned, score = [], partial(self._score, dataset)
        for layer in layers:
            add = partial(_add_layer, dataset, layer, probe, of_baseline)
            # Two layers, their centred and rotated copies, and the residuals.
            added = Work(cells_of(self.fits, layer), add, (baseline,), memory=6 * dataset.memory)
            needs = {OWN: added, _BASELINE: baseline}
            fits = Fits.planned(needs)
            recorded = fits.settings | {"training": context.training_identity(dataset.group)}
            cell = self.scores_for(dataset).cell(
                slot.at(layer=layer), dataset.inputs_of_scores, recorded, fits.addresses
            )
            planned.append(Work((cell,), partial(score, fits), tuple(needs.values())))
        return with_mixtures(planned, dataset.group.depth, score)

    def _score(self, dataset: Dataset, fits: Fits, root: Path, cells: Sequence[Result]) -> Iterator[Output]:
        own, baselines = fits.tables(root, OWN), fits.tables(root, _BASELINE)
        tables = [one.assign(baseline=other["bits"].to_numpy()) for one, other in zip(own, baselines, strict=True)]
        fit_notes = fits.notes(root, _BASELINE)
        warnings = list(fit_warnings.of_convergence(fit_notes))
        is_partial = fit_notes[0].constant or _holds_a_part(dataset)
        warnings += [_PARTIAL_BASELINE.of(unit=dataset.group.unit)] if is_partial else []
        parts, estimates = [], {}
        for split in SCORED:
            scored = [table[table["split"] == split] for table in tables]
            estimates[split] = dataset.widened(_estimates(scored, dataset.clusters(root, split)))
            every_seed = pd.concat(scored)
            gold, is_absent = every_seed["gold"], every_seed["bits"].isna().to_numpy()
            found = [*dataset.cautions(root, split, layers_in(cells[0].slot)), *warnings]
            if dataset.task.metric.feels_missing(is_absent, gold):
                found.append(_LEFT_OUT.of(labels=sorted(gold[is_absent].unique())))
            rows = [estimate.row(metric) for metric, estimate in estimates[split].items()]
            parts.append(pd.DataFrame(rows).assign(split=split, warning=score_warnings.encode(found)))
        scores = pd.concat(parts).assign(**context.training_facts(dataset.group), depth=dataset.group.depth - 1)

        def on_dev(fold: int) -> dict[str, float]:
            scored = [table[(table["split"] == "dev") & (table[FOLD] == fold)] for table in tables]
            return {"information": _estimates(scored, Clusters())["information"].value}

        trains, made_from = [trial.examples["train"] for trial in dataset.trials(root)], fits.cells[OWN]
        notes = replace(
            self.training_notes(dataset, trains, made_from[0].settings["probe"]),
            labels=dataset.fingerprint("test"),
            documents=dataset.clusters(root, "test").fingerprint,
            is_last_resort=is_partial,
            seeds=len(made_from),
            dev_by_fold=dev_by_fold(tables[0], on_dev),
            ranked_by="information",
            fits=[cell.address for cell in made_from],
        )
        yield self.output(cells[0], scores, notes, **resamples.tables(estimates))


def _loss_of(trainer: Trainer) -> Loss:
    labels = {split: examples.usable["gold"].to_numpy() for split, examples in trainer.examples.items()}
    if trainer.task.metric.is_numeric:
        return NumberLoss(labels, trainer.probe)
    for split in SCORED:
        if not trainer.examples[split].usable["gold"].isin(labels["train"]).any():
            place = f"{trainer.trial.place} {trainer.examples[split].name}"
            raise ProbestoreError(f"{place} has no {trainer.task.name} label that train has. Check the labels.")
    return ClassLoss(labels, trainer.probe)


def _table_of_bits(trial: Trial, bits: Mapping[str, Bits]) -> pd.DataFrame:
    """Return a row for each example of dev and test that has a vector."""
    columns = ["row", "sentence", "text", "gold"]
    tables = [trial.examples[split].usable[columns].assign(split=split, bits=bits[split]) for split in SCORED]
    return trial.marked(pd.concat(tables))


def _fit_baselines(dataset: Dataset, probe: Probe, root: Path, cells: Sequence[Result]) -> Iterator[Output]:
    by_seed = {cell.slot.seed or 0: cell for cell in cells}
    for sampled, seeds in dataset.for_seeds(by_seed):
        for seed, trainers in Trainer.for_seeds(sampled.trials(root), 0, probe, seeds):
            fits, kept = [], []
            for trainer in trainers:
                loss, sentences = _loss_of(trainer), trainer.examples["train"].usable["sentence"].to_numpy()
                outputs, fitted = fit_baseline(probe, seed, trainer.features, loss, sentences)
                table = _table_of_bits(trainer.trial, {split: loss.bits(outputs, split) for split in SCORED})
                course = {"epochs": fitted.epochs, "converged": fitted.converged}
                fits.append((table, FitNotes(constant=trainer.scaler.constant, training=[course])))
                for split, rows in outputs.items():
                    kept.append(trainer.trial.marked(pd.DataFrame({"split": split, "outputs": list(rows)})))
            joined = joined_fits(by_seed[seed], fits)
            yield replace(joined, tables={**joined.tables, _OUTPUTS: pd.concat(kept)})


def _add_layer(
    dataset: Dataset, layer: int, probe: Probe, baselines: Sequence[Result], root: Path, cells: Sequence[Result]
) -> Iterator[Output]:
    """Fit the layer's term for each seed. The seeds of one train share its residuals."""
    by_seed = {cell.slot.seed or 0: cell for cell in cells}
    for sampled, seeds in dataset.for_seeds(by_seed):
        stored = {seed: by_fold(baselines[seed].read(root, _OUTPUTS)) for seed in seeds}
        tables: dict[int, list[pd.DataFrame]] = {seed: [] for seed in seeds}
        for trial in sampled.trials(root):
            embeddings = Trainer(trial, 0, probe)
            loss, dev_sentences = _loss_of(embeddings), trial.examples["dev"].usable["sentence"].to_numpy()
            added = residuals(Trainer(trial, layer, probe).features, embeddings.features) if layer else None
            for seed in seeds:
                rows = stored[seed][trial.fold]
                outputs = {str(split): np.stack(list(part["outputs"])) for split, part in rows.groupby("split")}
                if added is None:
                    bits = {split: loss.bits(outputs, split) for split in SCORED}
                else:
                    bits = bits_with_layer(outputs, added, loss, dev_sentences)
                tables[seed].append(_table_of_bits(trial, bits))
        for seed in seeds:
            yield Output({by_seed[seed].part: pd.concat(tables[seed])})


def _estimates(tables: Sequence[pd.DataFrame], clusters: Clusters) -> dict[str, Estimate]:
    """From each seed's `bits` and `baseline`. Both are NaN for the same items."""
    of_items = clusters.of(tables[0]["sentence"])

    def mean(column: str) -> Estimate:
        bits = np.array([table[column] for table in tables])
        return metrics.ratio(metrics.tally(of_items, np.nan_to_num(bits)), metrics.tally(of_items, ~np.isnan(bits)))

    without, given = mean("baseline"), mean("bits")
    return {"information": without - given, "conditional_bits": given, "baseline_bits": without}


def _holds_a_part(dataset: Dataset) -> bool:
    """Return whether layer 0 lacks the rest of many words or sentences, which any later layer would then add."""
    group = dataset.group
    if group.pooling == _WHOLE or group.provenance.is_imported:
        return False
    split_words, _ = token_figures(dataset.counts("test")).get("split_rate", (0, 0))
    return group.unit == "sentence" or split_words > _MOST_SPLIT_WORDS
