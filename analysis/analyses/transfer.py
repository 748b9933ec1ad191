"""Cross-lingual transfer: fit and select on one language, and score on every other."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from probestore.analysis.best import Best
from probestore.analysis.engine.selection import Selection, by
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import context
from probestore.analysis.inputs.labelled import Dataset
from probestore.analysis.inputs.transfer_target import SharedTargets, Target
from probestore.analysis.methods.training import Probe
from probestore.analysis.supervised import fit_warnings
from probestore.analysis.supervised.choice import choose_probe, probe_identity, trainer_of
from probestore.analysis.supervised.shared_settings import OfTask
from probestore.analysis.supervised.trainer import Predictor, Trainer
from probestore.common.errors import ProbestoreError
from probestore.core.resources.languages import display_name
from probestore.core.resources.names import SPLITS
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
from probestore.store.records import Result, Slot

_SOURCE = Dimension("source", holds="language", variant=False)
_UNKNOWN_LABELS = CautionKind("unknown_labels", "labels that {source} train lacks count as errors: {labels}")
_NOT_CONVERGED = CautionKind("not_converged", "a probe did not converge", per_layer=True)


@dataclass(frozen=True)
class BestOnSourceDev(Best):
    """Chosen on the source's dev alone: a target's labels would not be there in real use."""

    def rank(self, scores: pd.DataFrame, slot: Slot) -> float:
        own = scores[(scores["language"] == slot.own["source"]) & (scores["split"] == "dev")]
        return float(own["value"].iloc[0])  # The task's own metric comes first.


@dataclass(frozen=True)
class Transfer(OfTask):
    """A probe is fitted and chosen on one language, and scored on the others. The diagonal is the ordinary probe.
    Centring first moves each language's training mean onto the source's.
    """

    name, title, version, position = "transfer", "Cross-lingual transfer", 3, 40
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
    # There can be one for each pair of languages, which would bury the others among the findings.
    warnings_in = "section"

    def plan(self, selection: Selection) -> list[Work]:
        task = self.task_in(selection, takes_trees=True)
        planned: list[Work] = []
        found = selection.datasets(task, needed=["test"])
        keys = {dataset.group.key for dataset in found}
        stored = selection.widened().datasets(task, needed=["test"]) if selection.corpus.languages else found
        for datasets in by(stored, "corpus", "model", "pooling", of=lambda dataset: dataset.group):
            asked = [dataset for dataset in datasets if dataset.group.key in keys]
            shared, of_model = SharedTargets.among(asked), list[Work]()
            for source in (dataset for dataset in asked if len(dataset.groups) == len(SPLITS)):
                reachable = _with_like_labels(source, datasets)
                if sum(dataset.group.key in keys for dataset in reachable) > 1:
                    of_model += self._plan_source(selection, source, reachable, asked, shared)
            # Layer by layer, since each worker keeps one layer of the targets. `shares` would give all to one worker.
            planned += sorted(of_model, key=lambda work: work.cells[0].slot.layer or 0)
        if not planned and not selection.failures:
            raise ProbestoreError(
                f"Transfer needs {task.name} vectors for two languages of one corpus. Extract another."
            )
        return planned

    def _plan_source(
        self,
        selection: Selection,
        source: Dataset,
        reachable: Sequence[Dataset],
        asked: Sequence[Dataset],
        shared: SharedTargets,
    ) -> Iterator[Work]:
        probe = choose_probe(self.probe, source.task)
        identity, named = probe_identity(probe), {dataset.group.language for dataset in asked}
        place = source.slot.without("language").at(of=source.task.name, source=source.group.language, probe=probe.name)
        for layer in selection.layers(source.layers, source.group):
            # One cell holds all of a source's targets, so it keeps those that it had.
            earlier = selection.shown(self.name, place.at(layer=layer))
            scored = set(earlier.result.inputs if earlier else ())
            kept = named | {dataset.group.language for dataset in reachable if dataset.group.fingerprint in scored}
            targets = [dataset for dataset in reachable if dataset.group.language in kept and layer in dataset.layers]
            inputs = [name for target in targets for name in target.inputs_of_scores]
            own = self if scored.issuperset(inputs) else self.covering(earlier)
            cell = self.scores.cell(place.at(layer=layer), inputs, own.cell_settings(source, identity))
            memory = trainer_of(probe).memory(source, own.seeds) + max(target.memory for target in targets)
            # The same probes scored those, so their rows serve where their vectors are pruned.
            is_alike = earlier and (earlier.result.settings, earlier.result.version) == (cell.settings, cell.version)
            carried = dict.fromkeys(kept - named, earlier.result) if earlier and is_alike else {}
            compute = partial(own._transfer, source, targets, shared, carried, layer, probe)
            yield Work((cell,), compute, memory=memory, leaves=shared.memory)

    def _transfer(
        self,
        source: Dataset,
        targets: Sequence[Dataset],
        shared: SharedTargets,
        carried: Mapping[str, Result],
        layer: int,
        probe: Probe,
        root: Path,
        cells: Sequence[Result],
    ) -> Iterator[Output]:
        trainer = trainer_of(probe)(source.trials(root)[0], layer, probe)
        predictors = trainer.fit_for_seeds(range(self.seeds))
        rows: list[dict[Any, Any]] = []
        for target in targets:
            language = target.group.language
            if language in carried and layer not in target.group.layers:
                earlier = carried[language].read(root)
                rows += earlier[earlier["language"] == language].to_dict("records")
            else:
                rows += _target_rows(trainer, predictors, source, shared.target(root, target, layer))
        notes = self.training_notes(source, [trainer.examples["train"]], cells[0].settings["probe"])
        notes = replace(notes, is_last_resort=trainer.scaler.constant)
        yield self.output(cells[0], pd.DataFrame(rows).assign(depth=source.group.depth - 1), notes)


def _with_like_labels(source: Dataset, datasets: Sequence[Dataset]) -> list[Dataset]:
    """Those with the source's label column. If no language has several, each one's stands for the task."""
    if len({dataset.group.language for dataset in datasets}) == len(datasets):
        return list(datasets)
    return [dataset for dataset in datasets if dataset.task.labels == source.task.labels]


def _shifts(trainer: Trainer, source: Dataset, target: Target) -> dict[str, Any]:
    """By the prefix of its scores, what is added to the target's scaled features. Centring needs the target's train."""
    none = np.float32(0)
    if not trainer.feels_shifts:
        return {"": none}
    if target.dataset.group.language == source.group.language:
        return {"": none, "centred_": none}
    if target.train_mean is None:
        return {"": none}
    shift = trainer.scaled_mean - (target.train_mean - trainer.scaler.mean) / trainer.scaler.scale
    return {"": none, "centred_": shift.astype(np.float32)}


def _target_rows(
    trainer: Trainer, predictors: Sequence[Predictor], source: Dataset, target: Target
) -> Iterator[dict[str, Any]]:
    group, has_classes = target.dataset.group, target.dataset.task.has_classes
    shifts = _shifts(trainer, source, target)
    for split, own in target.splits.items():
        examples, table = own.examples, own.examples.table
        scores = {}
        for prefix, shift in shifts.items():
            features = trainer.scaler.apply(own.features.copy())
            features += shift
            scores[prefix] = trainer.scores(predictors, examples, features)
        warnings = own.cautions + trainer.cautions(scores[""], examples)
        unknown = sorted(examples.labels - trainer.examples["train"].labels) if has_classes else []
        is_unknown = table["gold"].isin(unknown).to_numpy()
        if examples.task.metric.feels_missing(is_unknown, table["gold"]):
            warnings.append(_UNKNOWN_LABELS.of(source=display_name(source.group.language), labels=unknown))
        if not all(predictor.converged for predictor in predictors):
            warnings.append(_NOT_CONVERGED.of())
        place = {"language": group.language, "split": split, "warning": score_warnings.encode(warnings)}
        place |= context.training_facts(group)
        for prefix, estimates in scores.items():
            for name, estimate in estimates.items():
                yield estimate.row(prefix + name, **place)
        if has_classes:
            yield metrics.share(examples.clusters.of(table["sentence"]), is_unknown).row("unknown_label_rate", **place)
