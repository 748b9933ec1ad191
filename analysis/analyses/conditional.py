"""Conditional probing (Hewitt et al. 2021): how many bits about a label a layer adds to the embeddings (layer 0).

The work has three steps, and each stores its own results:

1. `_fit_baselines` fits a probe on layer 0, for each seed.
2. `_add_layer` adds a linear term for one layer to that probe's outputs, and stores what each label then costs.
3. `Conditional._score` averages the bits that the layer saved.

The mathematics is in `methods/added_information.py`.

- A label's *cost* is its log-loss in bits.
- The *baseline* is the probe on layer 0.
- A *result*, or `cell`, is a stored folder of tables. Its *slot* is its key (model, layer and so on).
- A *part* is a kind of result. *Fits* are the results of steps 1 and 2.
- A *dataset* is one model's stored vectors for the task in one language, and its `group` describes them.
- A *pooling* makes one vector from several subwords.
- A *trial* is one train, dev and test.
- A *cluster* is a sentence or a document: what the intervals resample.
- A *sample* is the training sentences that one seed draws for a learning curve.

`resamples.as_tables` keeps the scores' bootstrap draws, so that `probestore compare` can test differences later.
"""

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
from probestore.analysis.inputs import score_context
from probestore.analysis.inputs.documents import Clusters
from probestore.analysis.inputs.probe_datasets import FOLD, Dataset, Trial, group_across_poolings, split_by_fold
from probestore.analysis.methods.added_information import compute_bits_with_layer, compute_residuals, fit_baseline
from probestore.analysis.methods.log_loss import Bits, ClassLoss, Loss, NumberLoss, Outputs
from probestore.analysis.methods.training import Probe, require_probabilities
from probestore.analysis.supervised import fit_warnings
from probestore.analysis.supervised.fits import MODEL_FITS, Fits, add_mixtures, score_dev_by_fold, select_rows
from probestore.analysis.supervised.predicting import FitNotes, index_by_seed, join_trials
from probestore.analysis.supervised.probe_choice import choose_probe, probe_identity, refuse_label_sets
from probestore.analysis.supervised.score_rows import join_splits, tabulate_split, to_rows
from probestore.analysis.supervised.shared_settings import OfTask, WithFolds, WithSamples
from probestore.analysis.supervised.trainer import Trainer
from probestore.common.errors import ProbestoreError
from probestore.core.resources.names import SCORED_SPLITS
from probestore.core.settings.registry import Needs
from probestore.core.tasks import metrics
from probestore.core.tasks.estimates import Estimate
from probestore.core.tasks.units import ALL_TOKEN_POOLINGS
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
from probestore.store.records import Notes, Part, Result, Slot

_BASELINE = "baseline"  # The stored name of the results of step 1.
_BASELINE_OUTPUTS = "baseline_outputs"  # Their table of logits or predicted numbers, which step 2 adds to.
_WHOLE_POOLING = "mean"  # Under this pooling, layer 0 holds all of a word or sentence, and not just one subword.
_MAX_SPLIT_WORDS = 0.1  # If a larger share of words has several subwords, other poolings leave out too much.
_LEFT_OUT = CautionKind("left_out", "items whose label is absent from train are left out: {labels}")
_PARTIAL_BASELINE = CautionKind(
    "partial_baseline",
    "layer 0 of these vectors lacks some or all of each {unit}, so the information includes the rest",
    weight="serious",
)
_NOTHING_ADDED = CautionKind("nothing_added", "on dev, no layer added anything to layer 0")


class _BestAddition(BestOnDev):
    """The rule for the best layer: the one that adds most on dev, or the lowest if none adds anything."""

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        information = super().rank(scores, slot)
        return -(slot.layer or 0) if information <= 0 else information  # The highest rank wins.

    def if_chosen(self, scores: pd.DataFrame, slot: Slot) -> list[ScoreWarning]:
        return [_NOTHING_ADDED.of()] if self.rank(scores, slot) <= 0 else []


@dataclass(frozen=True)
class Conditional(OfTask, WithFolds, WithSamples):
    """Is it more than the word? Information is how many bits a probe saves on each label when it gets a layer beside
    the embeddings, and not the embeddings alone. It needs no control task, so words unseen in train do not cap it. It
    is 0 where the layer does not help on dev, and so always at layer 0.
    """

    name = "conditional"
    title = "Conditional probing"
    version = 2  # It rises when the scores change.
    fit_version = 2  # It rises when the stored results of steps 1 and 2 change.
    position = 52  # The report's sections are sorted by this.
    fit_part = "bits"  # The stored name of the results of step 2.
    dimensions = (OF, CORPUS, LABEL_COLUMN, MODEL, LANGUAGE, FOLDS, TRAIN_SAMPLE, POOLING, LAYER, PROBE)
    spans_languages = False  # No result needs the vectors of several languages.
    metrics = (
        Metric(
            "information",
            "Information (bits)",
            headline=True,
            terms=("conditional_bits", "baseline_bits"),
            compared=True,
            statement="the layer saves {score} bits on each label",
        ),
        Metric(
            "conditional_bits",
            "Bits with the layer",
            headline=True,
            baselines=("baseline_bits",),
            lower_is_better=True,
            statement="a label costs {score} bits with it",
        ),
        Metric(
            "baseline_bits",
            "Bits from layer 0",
            headline=True,
            lower_is_better=True,
            statement="it costs {score} bits with layer 0 alone",
            called="layer 0 alone",
        ),
    )
    cautions = (*fit_warnings.KINDS, _LEFT_OUT, _PARTIAL_BASELINE, _NOTHING_ADDED)
    best = _BestAddition("information")
    views = (
        BesideProbe("Beside the ordinary probe", "information"),
        LayerCurves("Both probes' losses", "The dashed line is layer 0 alone.", ("conditional_bits",), mean=False),
        Summary(),
    )
    finding = Finding(
        "{score} on test, at the layer that was best on dev.",
        question="Does a layer tell more of a label than the word itself does?",
    )
    methods_text = (
        "Conditional probing follows Hewitt et al. (2021). A probe of layer 0 was stopped on the log-loss of dev and "
        "frozen. A linear term for the layer was added to its cross-fitted outputs, with its penalty chosen on dev."
    )

    @property
    def needs(self) -> Needs:
        return Needs(task=self.of, layers=(0,), pooling=_WHOLE_POOLING)

    def plan(self, selection: Selection) -> list[Work]:
        """Return the work for each selected dataset, size of train and layer."""
        planned: list[Work] = []
        datasets = self.whole_datasets(selection, self.find_task(selection))  # With all of train, not a sample of it.
        for dataset in _choose_poolings(selection, datasets):
            problem = _explain_missing_layers(dataset)
            if problem:
                selection.failures.append(problem)
                continue
            for sampled in self.sample_each_size(selection, dataset):
                planned += self._plan_layers(sampled, selection.layers(sampled.layers, sampled.group))
        return planned

    def _plan_layers(self, dataset: Dataset, layers: Sequence[int]) -> list[Work]:
        """Return the work that scores each layer of a dataset. It needs the work of the first two steps."""
        refuse_label_sets(dataset.task, self.title)
        probe = choose_probe(self.probe, dataset.task)
        if not dataset.task.metric.is_numeric:
            require_probabilities(probe, self.title)
        # `of` is the probing task whose labels are predicted.
        slot = dataset.slot.at(of=dataset.task.name, probe=probe.name)
        fit_settings = {"task": dataset.task.identity, "probe": probe_identity(probe)}

        def result_per_seed(part: Part, layer: int) -> tuple[Result, ...]:
            slots = [slot.at(layer=layer, seed=seed) for seed in range(self.seeds)]
            return tuple(part.cell(seed_slot, dataset.inputs, fit_settings) for seed_slot in slots)

        baseline_results = result_per_seed(replace(self.fits, name=_BASELINE), 0)
        fit_layer_0 = Work(baseline_results, partial(_fit_baselines, dataset, probe), memory=2 * dataset.memory)
        score = partial(self._score, dataset)
        planned = []
        for layer in layers:
            add_layer = Work(
                result_per_seed(self.fits, layer),
                partial(_add_layer, dataset, layer, probe, baseline_results),
                needs=(fit_layer_0,),
                memory=6 * dataset.memory,  # Two layers, their centred and rotated copies, and the residuals.
            )
            fits = Fits.from_work({MODEL_FITS: add_layer, _BASELINE: fit_layer_0})
            settings = fits.settings | {"training": score_context.training_identity(dataset.group)}
            result = self.scores_for(dataset).cell(
                slot.at(layer=layer), dataset.inputs_of_scores, settings, fits.addresses
            )
            planned.append(Work((result,), partial(score, fits), needs=(add_layer, fit_layer_0)))
        # Under cross-validation, the folds may prefer different layers. This adds the work that scores their
        # *mixture*, in which each fold is taken at its own best layer. `depth` is the model's number of layers.
        return add_mixtures(planned, dataset.group.depth, score)

    def _score(self, dataset: Dataset, fits: Fits, root: Path, results: Sequence[Result]) -> Iterator[Output]:
        """Yield one layer's scores, from the stored cost of each label with and without that layer."""
        with_layer = fits.read_predictions(root, MODEL_FITS)
        without_layer = fits.read_predictions(root, _BASELINE)
        tables = []
        for table, baseline_table in zip(with_layer, without_layer, strict=True):
            tables.append(table.assign(baseline=baseline_table["bits"].to_numpy()))

        baseline_notes = fits.read_notes(root, _BASELINE)
        baseline_warnings = list(fit_warnings.check_convergence(baseline_notes))
        # `constant` means that all training vectors were the same, so layer 0 held nothing of the text.
        baseline_is_partial = baseline_notes[0].constant or _layer_0_is_partial(dataset)
        if baseline_is_partial:
            baseline_warnings.append(_PARTIAL_BASELINE.of(unit=dataset.group.unit))

        score_tables = []
        estimates = {}
        for split in SCORED_SPLITS:
            split_tables = select_rows(tables, "split", split)
            # Under cross-validation the intervals are widened, since the folds share training text.
            estimates[split] = dataset.widen_for_folds(_average_bits(split_tables, dataset.clusters(root, split)))
            warnings = [*dataset.warnings(root, split, layers_in(results[0].slot)), *baseline_warnings]
            warnings += _check_left_out(dataset, split_tables)
            score_tables.append(tabulate_split(to_rows(estimates[split]), split, warnings))

        # A partial layer 0 inflates the information, so such a result is chosen as the best only if there is no other.
        notes = replace(self._make_notes(dataset, fits, root, tables), is_last_resort=baseline_is_partial)
        yield self.output(results[0], join_splits(score_tables, dataset.group), notes, **resamples.as_tables(estimates))

    def _make_notes(self, dataset: Dataset, fits: Fits, root: Path, tables: Sequence[pd.DataFrame]) -> Notes:
        """Return the notes that are stored beside a layer's scores. `tables` has each seed's bits."""

        def score_fold(fold: int) -> dict[str, float]:
            fold_tables = select_rows(select_rows(tables, "split", "dev"), FOLD, fold)
            return {"information": _average_bits(fold_tables, Clusters())["information"].value}

        model_fits = fits.results[MODEL_FITS]
        trains = [trial.examples["train"] for trial in dataset.trials(root)]
        return replace(
            self.training_notes(dataset, trains, model_fits[0].settings["probe"]),
            labels=dataset.fingerprint("test"),
            documents=dataset.clusters(root, "test").fingerprint,
            seeds=len(model_fits),
            dev_by_fold=score_dev_by_fold(tables[0], score_fold),
            ranked_by="information",
            fits=[fit.address for fit in model_fits],
        )


def _choose_poolings(selection: Selection, datasets: Sequence[Dataset]) -> Iterator[Dataset]:
    """Yield the datasets whose layer 0 holds whole words or sentences, preferring the pooling `mean`.

    If the user named poolings, yield all the datasets. Otherwise record a failure wherever no pooling will do.
    """
    if selection.study.poolings:
        yield from datasets
        return
    for poolings in group_across_poolings(datasets).values():
        usable = [dataset for dataset in poolings if dataset.group.pooling == _WHOLE_POOLING and 0 in dataset.layers]
        if not usable:
            usable = [dataset for dataset in poolings if not _layer_0_is_partial(dataset)]
        yield from usable
        if not usable:
            group = poolings[0].group
            selection.failures.append(
                f"{group.model} on {poolings[0].place} is stored with the pooling {group.pooling}, under which a "
                f"layer adds to layer 0 just by holding the rest of the {group.unit}. Repeat its `probestore "
                "extract` with --task conditional, which stores the mean."
            )


def _layer_0_is_partial(dataset: Dataset) -> bool:
    """Return whether layer 0 holds only one subword of each sentence, or of many words that have several.

    Under the pooling `first`, layer 0 of "walk" + "ed" holds only "walk". A later layer has seen "ed" too, so it adds
    information even without any context. Vectors that the user made elsewhere and imported count as whole, since their
    pooling is not known.
    """
    group = dataset.group
    if group.pooling in ALL_TOKEN_POOLINGS or not group.provenance.kind.has_known_pooling:
        return False
    # The proportion of words that have several subwords.
    split_rate, _ = token_figures(dataset.tokenizer_counts("test")).get("split_rate", (0, 0))
    return group.unit == "sentence" or split_rate > _MAX_SPLIT_WORDS


def _explain_missing_layers(dataset: Dataset) -> str:
    """Return why the dataset's layers cannot be compared with layer 0, or "" if they can."""
    model = dataset.group.model
    if dataset.group.depth == 1:  # The depth counts layer 0.
        return f"{model} has a single layer, and conditional probing sets a layer beside layer 0."
    if 0 not in dataset.layers:
        return (
            f"Layer 0 of {model} is not stored for {dataset.place}, and conditional probing sets each layer beside "
            "it. Extract it with --layers 0."
        )
    return ""


def _fit_baselines(dataset: Dataset, probe: Probe, root: Path, results: Sequence[Result]) -> Iterator[Output]:
    """Step 1: yield, for each seed, what each label costs under a probe of layer 0, and that probe's outputs."""
    result_by_seed = index_by_seed(results)
    for sampled, seeds in dataset.for_seeds(result_by_seed):
        for seed, trainers in Trainer.for_each_seed(sampled.trials(root), 0, probe, seeds):
            by_trial = []
            output_tables = []
            for trainer in trainers:
                loss = _make_loss(trainer)
                sentences = trainer.examples["train"].usable["sentence"].to_numpy()
                outputs, fitted = fit_baseline(probe, seed, trainer.features, loss, sentences)
                bits = {split: loss.bits(outputs, split) for split in SCORED_SPLITS}
                summary = {"epochs": fitted.epochs, "converged": fitted.converged}
                notes = FitNotes(constant=trainer.scaler.constant, training=[summary])
                by_trial.append((_tabulate_bits(trainer.trial, bits), notes))
                for split, rows in outputs.items():
                    output_tables.append(
                        trainer.trial.with_fold_column(pd.DataFrame({"split": split, "outputs": list(rows)}))
                    )
            joined = join_trials(result_by_seed[seed], by_trial)
            yield replace(joined, tables={**joined.tables, _BASELINE_OUTPUTS: pd.concat(output_tables)})


def _add_layer(
    dataset: Dataset, layer: int, probe: Probe, baselines: Sequence[Result], root: Path, results: Sequence[Result]
) -> Iterator[Output]:
    """Step 2: yield, for each seed, what each label costs with the layer. `baselines` are the results of step 1."""
    result_by_seed = index_by_seed(results)
    for sampled, seeds in dataset.for_seeds(result_by_seed):
        stored_outputs = {seed: split_by_fold(baselines[seed].read(root, _BASELINE_OUTPUTS)) for seed in seeds}
        tables_by_seed: dict[int, list[pd.DataFrame]] = {seed: [] for seed in seeds}
        for trial in sampled.trials(root):
            layer_0 = Trainer(trial, 0, probe)  # The trainers here only load and scale their layers.
            loss = _make_loss(layer_0)
            dev_sentences = trial.examples["dev"].usable["sentence"].to_numpy()
            # The residuals are the part of the layer that layer 0 cannot predict. The seeds of one train share them.
            # Layer 0 has none, as it adds nothing to itself.
            residuals = None
            if layer:
                residuals = compute_residuals(Trainer(trial, layer, probe).features, layer_0.features)
            for seed in seeds:
                outputs = _stack_outputs(stored_outputs[seed][trial.fold])
                if residuals is None:
                    bits = {split: loss.bits(outputs, split) for split in SCORED_SPLITS}
                else:
                    bits = compute_bits_with_layer(outputs, residuals, loss, dev_sentences)
                tables_by_seed[seed].append(_tabulate_bits(trial, bits))
        for seed in seeds:
            yield Output({result_by_seed[seed].part: pd.concat(tables_by_seed[seed])})


def _stack_outputs(table: pd.DataFrame) -> dict[str, Outputs]:
    """Return the stored outputs of step 1 as a matrix for each split."""
    return {str(split): np.stack(list(rows["outputs"])) for split, rows in table.groupby("split")}


def _make_loss(trainer: Trainer) -> Loss:
    """Return the loss for the trainer's labels. Raise if dev or test shares no class with train."""
    labels = {split: examples.usable["gold"].to_numpy() for split, examples in trainer.examples.items()}
    if trainer.task.metric.is_numeric:
        return NumberLoss(labels, trainer.probe)
    for split in SCORED_SPLITS:
        examples = trainer.examples[split]
        if not examples.usable["gold"].isin(labels["train"]).any():
            raise ProbestoreError(
                f"{trainer.trial.place} {examples.name} has no {trainer.task.name} label that train has. "
                "Check the labels."
            )
    return ClassLoss(labels, trainer.probe)


def _tabulate_bits(trial: Trial, bits: Mapping[str, Bits]) -> pd.DataFrame:
    """Return a row for each example of dev and test that has a vector, with what its label costs."""
    columns = ["row", "sentence", "text", "gold"]
    tables = [trial.examples[split].usable[columns].assign(split=split, bits=bits[split]) for split in SCORED_SPLITS]
    return trial.with_fold_column(pd.concat(tables))


def _average_bits(tables: Sequence[pd.DataFrame], clusters: Clusters) -> dict[str, Estimate]:
    """Return the three metrics, from each seed's columns `bits` (with the layer) and `baseline` (without it).

    Both columns are NaN for an item whose label is absent from train, and such items are left out.
    """
    cluster_of_item = clusters.for_sentences(tables[0]["sentence"])

    def average(column: str) -> Estimate:
        bits = np.array([table[column] for table in tables])
        totals = metrics.tally(cluster_of_item, np.nan_to_num(bits))
        counts = metrics.tally(cluster_of_item, ~np.isnan(bits))
        return metrics.ratio(totals, counts)

    without_layer = average("baseline")
    with_layer = average("bits")
    return {"information": without_layer - with_layer, "conditional_bits": with_layer, "baseline_bits": without_layer}


def _check_left_out(dataset: Dataset, tables: Sequence[pd.DataFrame]) -> Iterator[ScoreWarning]:
    """Yield a warning if enough items to matter were left out, because train lacks their label."""
    items = pd.concat(tables)
    is_left_out = items["bits"].isna().to_numpy()
    if dataset.task.metric.missing_labels_matter(is_left_out, items["gold"]):
        yield _LEFT_OUT.of(labels=sorted(items["gold"][is_left_out].unique()))
