"""Cross-lingual transfer: fit a probe on one language (the *source*), and score it on each language (the *targets*).

The source is one of its own targets.

- A *result*, or `cell`, is a stored folder of tables. One holds a source and layer, with rows for all its targets.
- A result's *slot* is its key, and `slot.own` holds the key's further columns, such as `source`.
- A *dataset* is one model's stored vectors for the task in one language, and its `group` describes them.
- *Pruned* vectors were deleted to save space, but their results still count.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probestore.analysis.best import Best
from probestore.analysis.engine.selection import Selection, group_by
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import score_context
from probestore.analysis.inputs.probe_datasets import Dataset
from probestore.analysis.inputs.transfer_target import SharedTargets, Target
from probestore.analysis.methods.training import Probe
from probestore.analysis.supervised import fit_warnings
from probestore.analysis.supervised.probe_choice import choose_probe, choose_trainer, probe_identity
from probestore.analysis.supervised.score_rows import Row
from probestore.analysis.supervised.shared_settings import OfTask
from probestore.analysis.supervised.trainer import Predictor, Trainer
from probestore.common.errors import ProbestoreError
from probestore.core.resources.language_codes import language_name
from probestore.core.resources.names import SPLITS
from probestore.core.settings.column_tasks import for_label_sets
from probestore.core.tasks import metrics
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Metric
from probestore.declarations.dimensions import (
    CORPUS,
    LABEL_COLUMN,
    LANGUAGE,
    LAYER,
    MODEL,
    OF,
    POOLING,
    PROBE,
    Dimension,
)
from probestore.declarations.score_warnings import CautionKind
from probestore.declarations.views import LayerCurves, SourceByTarget, Summary
from probestore.store.records import GroupKey, Result, Slot

_SOURCE = Dimension("source", holds="language", variant=False)
_UNKNOWN_LABELS = CautionKind("unknown_labels", "labels that {source} train lacks count as errors: {labels}")
_NOT_CONVERGED = CautionKind("not_converged", "a probe did not converge", per_layer=True)
_CENTRED = "centred_"  # The prefix of the scores for which the target's mean vector was moved onto the source's.


@dataclass(frozen=True)
class BestOnSourceDev(Best):
    """The rule for the best layer: by the source's dev alone, since in real use a target would have no labels."""

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        source_dev = scores[(scores["language"] == slot.own["source"]) & (scores["split"] == "dev")]
        return float(source_dev["value"].iloc[0])  # The task's own metric comes first.


@dataclass(frozen=True)
class Transfer(OfTask):
    """A probe is fitted and chosen on one language, and scored on the others. The diagonal is the ordinary probe.
    Centring first moves each language's training mean onto the source's.
    """

    name = "transfer"
    title = "Cross-lingual transfer"
    version = 3  # It rises when the scores change.
    position = 40  # The report's sections are sorted by this.
    methods_text = (
        "For transfer, a probe was fitted and its layer chosen on the source language, and it was then scored on each "
        "target. Labels that the source lacks count as errors. Any centred scores first move the mean of the "
        "target's train onto the source's."
    )
    dimensions = (OF, CORPUS, LABEL_COLUMN, MODEL, POOLING, LAYER, PROBE, _SOURCE, LANGUAGE)
    metrics = (
        Metric("accuracy", headline=True),
        Metric("f1", headline=True),
        Metric("macro_f1", "Macro-F1", headline=True),
        Metric("r2", "R²", headline=True),
        Metric("uuas", "UUAS", headline=True),
        Metric("adjacent_uuas", "Adjacent words' UUAS", headline=True, model_free=True),
        Metric("spearman", headline=True),
        Metric("centred_accuracy", "Accuracy, centred", headline=True),
        Metric("centred_f1", "F1, centred", headline=True),
        Metric("centred_macro_f1", "Macro-F1, centred", headline=True),
        Metric("centred_r2", "R², centred", headline=True),
        Metric("centred_spearman", "Spearman, centred", headline=True),
    )
    cautions = (_UNKNOWN_LABELS, _NOT_CONVERGED, fit_warnings.NO_BETTER, fit_warnings.NO_PUNCTUATION)
    best = BestOnSourceDev()
    views = (
        SourceByTarget("On test, at the layer that was best on each source's own dev split."),
        LayerCurves(
            "Transfer by layer", "Each panel is a source, with its mean score on the other languages.", mean=False
        ),
        Summary(),
    )
    finding = None
    # There can be a warning for each pair of languages. Among the findings, those would bury all the others.
    warnings_in = "section"

    def plan(self, selection: Selection) -> list[Work]:
        """Return the work for each selected source language and layer."""
        task = self.find_task(selection, takes_trees=True)
        selected = selection.datasets(task, needed=["test"])
        selected_keys = {dataset.group.key for dataset in selected}
        # Languages that the user did not name may be targets in an earlier result, and the new one must keep them.
        # `widened` selects every stored language.
        stored = selection.widened().datasets(task, needed=["test"]) if selection.corpus.languages else selected
        planned: list[Work] = []
        for datasets in group_by(stored, "corpus", "model", "pooling", of=lambda dataset: dataset.group):
            planned += self._plan_model(selection, datasets, selected_keys)
        if not planned and not selection.failures:
            raise ProbestoreError(
                f"Transfer needs {task.name} vectors for two languages of one corpus. Extract another."
            )
        return planned

    def _plan_model(self, selection: Selection, stored: Sequence[Dataset], selected_keys: set[GroupKey]) -> list[Work]:
        """Return the work for one corpus, model and pooling. `stored` has a dataset for each of its languages."""
        if any(dataset.task.metric.has_label_sets for dataset in stored):
            # A language that was extracted alone may have no item with two labels, and so plain classes.
            stored = [replace(dataset, task=for_label_sets(dataset.task, dataset.group.corpus)) for dataset in stored]
        selected = [dataset for dataset in stored if dataset.group.key in selected_keys]
        selected_languages = {dataset.group.language for dataset in selected}
        target_cache = SharedTargets.choose(selected)
        planned: list[Work] = []
        for source in selected:
            if len(source.groups) < len(SPLITS):  # A source needs train, dev and test.
                continue
            candidates = _filter_by_label_column(source, stored)
            n_selected = sum(dataset.group.key in selected_keys for dataset in candidates)
            if n_selected > 1:
                planned += self._plan_source(selection, source, candidates, selected_languages, target_cache)
        # Go layer by layer, since each worker caches one layer of the targets. `Work.shares`, which keeps related work
        # in one process, is no use for that: it would give all the work to one worker.
        return sorted(planned, key=lambda work: work.cells[0].slot.layer or 0)

    def _plan_source(
        self,
        selection: Selection,
        source: Dataset,
        candidates: Sequence[Dataset],
        selected_languages: set[str],
        target_cache: SharedTargets,
    ) -> Iterator[Work]:
        """Yield the work for each layer of one source. Its targets are among the `candidates`."""
        probe = choose_probe(self.probe, source.task)
        identity = probe_identity(probe)
        slot = source.slot.without("language").at(of=source.task.name, source=source.group.language, probe=probe.name)
        for layer in selection.layers(source.layers, source.group):
            # The new result replaces any earlier one, so it must also hold the targets that the earlier one had.
            earlier = selection.shown(self.name, slot.at(layer=layer))  # The current result under this key, or None.
            earlier_inputs = set(earlier.result.inputs if earlier else ())
            languages = set(selected_languages)
            for dataset in candidates:
                if dataset.group.fingerprint in earlier_inputs:
                    languages.add(dataset.group.language)
            targets = []
            inputs = []
            for dataset in candidates:
                if dataset.group.language in languages and layer in dataset.layers:
                    targets.append(dataset)
                    inputs += dataset.inputs_of_scores
            # A result that adds targets keeps at least as many seeds as the earlier one had.
            analysis = self if earlier_inputs.issuperset(inputs) else self.with_seeds_of(earlier)
            result = self.scores.cell(slot.at(layer=layer), inputs, analysis.result_settings(source, identity))

            # An earlier target whose vectors are now pruned cannot be scored again. Its rows can be copied if the same
            # probes gave them: that is, if the settings and the analysis's version are unchanged.
            copyable = {}
            if earlier and earlier.result.settings == result.settings and earlier.result.version == result.version:
                copyable = dict.fromkeys(languages - selected_languages, earlier.result)
            compute = partial(analysis._transfer, source, targets, target_cache, copyable, layer, probe)
            memory = choose_trainer(probe).estimate_memory(source, analysis.seeds)
            memory += max(target.memory for target in targets)
            # `leaves` is the bytes that stay in the worker's cache.
            yield Work((result,), compute, memory=memory, leaves=target_cache.memory)

    def _transfer(
        self,
        source: Dataset,
        targets: Sequence[Dataset],
        target_cache: SharedTargets,
        copyable: Mapping[str, Result],
        layer: int,
        probe: Probe,
        root: Path,
        results: Sequence[Result],
    ) -> Iterator[Output]:
        """Fit the source's probes at one layer, and yield their scores on all the targets.

        `copyable` maps a language to an earlier result, whose rows serve if the language's vectors are pruned.
        """
        # The one trial is the stored train, dev and test.
        trainer = choose_trainer(probe)(source.trials(root)[0], layer, probe)
        predictors = trainer.fit_for_seeds(range(self.seeds))
        rows: list[dict[Any, Any]] = []
        for target in targets:
            language = target.group.language
            # `group.layers` leaves out pruned layers, whereas `dataset.layers` includes them.
            if language in copyable and layer not in target.group.layers:
                earlier = copyable[language].read(root)
                rows += earlier[earlier["language"] == language].to_dict("records")
            else:
                rows += _score_target(trainer, predictors, source, target_cache.target(root, target, layer))
        notes = self.training_notes(source, [trainer.examples["train"]], results[0].settings["probe"])
        # A layer whose vectors are all the same is chosen as the best only if there is no other.
        notes = replace(notes, is_last_resort=trainer.scaler.constant)
        yield self.output(results[0], pd.DataFrame(rows).assign(depth=source.group.depth - 1), notes)


def _filter_by_label_column(source: Dataset, datasets: Sequence[Dataset]) -> list[Dataset]:
    """Return the datasets whose labels come from the same column of the corpus as the source's.

    If no language has datasets for several such columns, return all.
    """
    languages = {dataset.group.language for dataset in datasets}
    if len(languages) == len(datasets):
        return list(datasets)
    return [dataset for dataset in datasets if dataset.task.labels == source.task.labels]


def _find_shifts(trainer: Trainer, source: Dataset, target: Target) -> dict[str, Any]:
    """Return what to add to the target's scaled vectors, by the prefix of the scores that this gives.

    The plain scores add nothing. The centred ones move the target's training mean onto the source's, and so are left
    out if the target has no train split.
    """
    no_shift = np.float32(0)
    shifts: dict[str, Any] = {"": no_shift}
    if trainer.is_shift_invariant:  # A shift would change nothing, as for the probe of dependency trees.
        return shifts
    if target.dataset.group.language == source.group.language:
        shifts[_CENTRED] = no_shift
    elif target.train_mean is not None:
        scaled_target_mean = (target.train_mean - trainer.scaler.mean) / trainer.scaler.scale
        shifts[_CENTRED] = (trainer.scaled_mean - scaled_target_mean).astype(np.float32)
    return shifts


def _score_target(trainer: Trainer, predictors: Sequence[Predictor], source: Dataset, target: Target) -> Iterator[Row]:
    """Yield the rows of one target's scores on dev and test. `predictors` has the source's probe for each seed."""
    group = target.dataset.group
    has_classes = target.dataset.task.has_classes
    shifts = _find_shifts(trainer, source, target)
    for split, target_split in target.splits.items():
        examples = target_split.examples
        scores_by_prefix = {}
        for prefix, shift in shifts.items():
            features = trainer.scaler.apply(target_split.features.copy())
            features += shift
            scores_by_prefix[prefix] = trainer.score(predictors, examples, features)

        gold = examples.table["gold"]
        unknown_labels = sorted(examples.labels - trainer.examples["train"].labels) if has_classes else []
        is_unknown = examples.task.metric.has_any(gold, unknown_labels)
        warnings = target_split.warnings + trainer.check_scores(scores_by_prefix[""], examples)
        if examples.task.metric.missing_labels_matter(is_unknown, gold):
            warnings.append(_UNKNOWN_LABELS.of(source=language_name(source.group.language), labels=unknown_labels))
        if not all(predictor.converged for predictor in predictors):
            warnings.append(_NOT_CONVERGED.of())

        columns = {"language": group.language, "split": split, "warning": score_warnings.encode(warnings)}
        columns |= score_context.training_facts(group)
        for prefix, estimates in scores_by_prefix.items():
            for metric, estimate in estimates.items():
                yield estimate.row(prefix + metric, **columns)
        if has_classes:
            unknown_rate = metrics.share(examples.clusters.for_sentences(examples.table["sentence"]), is_unknown)
            yield unknown_rate.row("unknown_label_rate", **columns)
