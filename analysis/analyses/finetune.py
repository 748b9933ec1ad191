"""Scoring fine-tuned models, beside the best probe on the same labels."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.analysis import resamples
from probestore.analysis.analyses.probing import Probing
from probestore.analysis.base import Analysis
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs.documents import Clusters
from probestore.core.settings.analysis_settings import setting
from probestore.core.settings.registry import Needs
from probestore.core.tasks.task_metrics import TASK_METRICS
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, LABEL_COLUMN, LANGUAGE, MODEL, OF, Dimension
from probestore.declarations.score_warnings import CautionKind
from probestore.declarations.views import Intervals, Summary
from probestore.store.query import by_ranks
from probestore.store.records import DIMENSIONS, SCORES, Notes, Result, StoredResult, TaggerNotes
from probestore.store.repository import Repository

_EARLIER_PROBE = CautionKind("earlier_probe", "the probe's score is from another method, until it is analysed again")
_OTHER_TRAIN = CautionKind("probe_train", "the probe's training text ({sentences} sentences) is not fine-tuning's")


@dataclass(frozen=True, kw_only=True)
class FinetuneNotes(Notes):
    training: dict[str, Any]  # The settings of the run that was scored.


@dataclass(frozen=True)
class Finetune(Analysis):
    """The whole model is trained on the task, and the best epoch on dev is scored on test. Where there is a probe on
    the frozen model, the gap between them is what fine-tuning adds.
    """

    epochs: float = setting("epochs")
    learning_rate: float = setting("learning_rate")
    batch_size: int = setting("batch_size")
    freeze_embeddings: bool = setting("freeze_embeddings")

    name, title, version, fit_version, position = "finetune", "Fine-tuning", 3, 1, 70
    command = "finetune"
    needs = Needs()
    dimensions = (OF, CORPUS, LABEL_COLUMN, MODEL, LANGUAGE, Dimension("seed"))
    metrics = (
        Metric("f1", headline=True, baselines=("probe_f1",), compared=True),
        Metric("accuracy", headline=True, baselines=("probe_accuracy",), compared=True),
        Metric("probe_f1", "Best probe's F1", headline=True),
        Metric("probe_accuracy", headline=True),
        Metric("macro_f1", "Macro-F1", headline=True, baselines=("probe_macro_f1",)),
        Metric("probe_macro_f1", "Best probe's macro-F1", headline=True),
        Metric("label_f1", "F1"),
    )
    cautions = (_EARLIER_PROBE, _OTHER_TRAIN)
    views = (
        Intervals("Fine-tuned and probed", "On test, with 95% intervals.", down="metric", panel="language"),
        Summary("Scores"),
    )
    finding = Finding("On test, at the epoch that was best on dev.", ("f1", "accuracy"), models_across=True)

    def refresh(self, repository: Repository) -> list[Work]:
        """Score every stored run. New probes may have come to stand beside it."""
        runs = repository.results(self.name, self.fit_part)
        probes = {task: repository.results(task) for task in {str(run.slot.own["of"]) for run in runs}}
        planned = []
        for run in runs:
            best = _best_probes(run, probes[str(run.slot.own["of"])])
            addresses = {metric: entry.result.address for metric, entry in best.items()}
            settings = {"probes": addresses, DIMENSIONS: sorted(dimension.name for dimension in self.dimensions)}
            clusters = Clusters.of_test(repository.path, run)
            settings |= {"documents": clusters.fingerprint} if clusters.fingerprint else {}
            slot = run.slot.at(seed=run.result.settings["seed"])
            cell = self.scores.cell(slot, [run.result.address], settings, reads=list(addresses.values()))
            planned.append(Work((cell,), partial(self._score, run, best, clusters)))
        return planned

    def plan_scores(self, repository: Repository, runs: Sequence[Result]) -> list[Work]:
        return self.refresh(repository)

    def _score(
        self,
        run: StoredResult,
        probes: Mapping[str, StoredResult],
        clusters: Clusters,
        root: Path,
        cells: Sequence[Result],
    ) -> Iterator[Output]:
        notes, parts, estimates = run.notes_as(TaggerNotes), [], {}
        metric = TASK_METRICS[notes.metric]
        for split, table in run.result.read(root).groupby("split"):
            scorer = metric.score([clusters.marked(table) if split == "test" else table])
            estimates[split] = scorer.scores() | scorer.further_scores()
            rows = [estimate.row(name) for name, estimate in estimates[split].items()]
            rows += [f1.row("label_f1", label=label) for label, f1 in scorer.f1_by_label().items()]
            parts.append(pd.DataFrame(rows).assign(split=split, warning=""))
        training = run.result.settings
        own = FinetuneNotes(
            fits=[run.result.address],
            labels=notes.labels,
            documents=clusters.fingerprint,
            scored_on=notes.scored_on,
            seeds=1,
            train=training["data"][0],
            train_sentences=notes.train_sentences,
            recipe={setting.name: training[setting.name] for setting in fields(self)},
            training=training,
        )
        for name, probe in probes.items():
            parts.append(_probe_rows(probe, name, own))
            if probe.result.version == Probing.version and probe.notes.documents == clusters.fingerprint:
                estimates["test"][f"probe_{name}"] = resamples.read(probe, "test")[name]
        scores = pd.concat(parts).drop(columns="seed_sd").assign(**notes.facts)
        yield self.output(cells[0], scores, own, **resamples.tables({"test": estimates["test"]}))

    def describe(self, entry: StoredResult) -> Iterator[str]:
        training = entry.notes_as(FinetuneNotes).training
        frozen = " and frozen embeddings" if training["freeze_embeddings"] else ""
        yield (
            f"Fine-tuning ran for {training['epochs']:g} epochs at a peak learning rate of "
            f"{training['learning_rate']:g}, with batches of {training['batch_size']}{frozen}."
        )


def _best_probes(run: StoredResult, probes: Sequence[StoredResult]) -> dict[str, StoredResult]:
    """For the run's metric and for macro-F1, the probe of the same model on the same labels that is best on dev."""
    notes = run.notes_as(TaggerNotes)
    rivals = [entry for entry in probes if entry.slot.model == run.slot.model and entry.notes.labels == notes.labels]
    on_dev = {}
    for entry in rivals:
        on_dev[entry.result.address] = entry.read(SCORES).query("split == 'dev'").set_index("metric")["value"]
    best = {}
    for metric in (TASK_METRICS[notes.metric].name, "macro_f1"):
        ranks = {address: values[metric] for address, values in on_dev.items() if metric in values}
        if ranks:
            best[metric] = by_ranks(rivals, ranks)
    return best


def _probe_rows(probe: StoredResult, metric: str, run: Notes) -> pd.DataFrame:
    warnings = []
    if probe.result.version != Probing.version:
        warnings.append(_EARLIER_PROBE.of())
    elif probe.notes.train != run.train:
        warnings.append(_OTHER_TRAIN.of(sentences=probe.notes.train_sentences))
    rows = probe.read(SCORES)
    rows = rows.loc[rows["metric"] == metric, ["split", "value", "low", "high", "n"]]
    return rows.assign(metric=f"probe_{metric}", warning=score_warnings.encode(warnings))
