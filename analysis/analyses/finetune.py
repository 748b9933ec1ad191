"""Score fine-tuned models, beside the best probe of the same model on the same labels.

`probestore finetune` trains the model, in `extract/finetuning/`, and stores its predictions. Each such stored result is
a *run*. This file declares the training's settings, and turns runs into scores.

- A *result* is a stored folder of tables, and its *address* is its path.
- A result's *slot* is its key (model, language and so on), and its *notes* are facts kept beside the tables.
- A `probe` here is a result too: one layer's scores from the probing analysis.
- A *cluster* is a sentence or a document: what the intervals resample.
- A score's *resamples* are its bootstrap draws, which are stored so that differences can be tested later.
"""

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
from probestore.analysis.supervised.score_rows import to_rows
from probestore.core.settings.analysis_settings import setting
from probestore.core.settings.registry import Needs
from probestore.core.tasks.task_metrics import TASK_METRICS
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import CORPUS, LABEL_COLUMN, LANGUAGE, MODEL, OF, Dimension
from probestore.declarations.score_warnings import CautionKind
from probestore.declarations.views import Intervals, Summary
from probestore.store.query import choose_by_ranks
from probestore.store.records import DIMENSIONS, SCORES, Notes, Result, StoredResult, TaggerNotes
from probestore.store.repository import Repository

# Kinds of warning. "Another method" means another version of the probing analysis.
_EARLIER_PROBE = CautionKind("earlier_probe", "the probe's score is from another method, until it is analysed again")
_OTHER_TRAIN = CautionKind("probe_train", "the probe's training text ({sentences} sentences) is not fine-tuning's")


@dataclass(frozen=True, kw_only=True)
class FinetuneNotes(Notes):
    """What is stored beside a run's scores."""

    training: dict[str, Any]  # The settings of the run.


@dataclass(frozen=True)
class Finetune(Analysis):
    """The whole model is trained on the task, and the best epoch on dev is scored on test. Where there is a probe on
    the frozen model, the gap between them is what fine-tuning adds.
    """

    epochs: float = setting("epochs")
    learning_rate: float = setting("learning_rate")
    batch_size: int = setting("batch_size")
    freeze_embeddings: bool = setting("freeze_embeddings")

    name = "finetune"
    title = "Fine-tuning"
    version = 3  # It rises when the scores change.
    fit_version = 1  # It rises when the stored runs change.
    position = 70  # The report's sections are sorted by this.
    command = "finetune"
    needs = Needs()
    methods_text = (
        "Fine-tuning trained the model with a linear head on each word's first subword (a decoder's last), with "
        "AdamW, 10% warm-up and linear decay. The epoch that was best on dev was scored on test."
    )
    dimensions = (OF, CORPUS, LABEL_COLUMN, MODEL, LANGUAGE, Dimension("seed"))
    metrics = (
        Metric("f1", headline=True, baselines=("probe_f1",), compared=True),
        Metric(
            "accuracy",
            headline=True,
            baselines=("probe_accuracy",),
            compared=True,
            statement="{score} of labels are right",
        ),
        Metric("probe_f1", "Best probe's F1", headline=True, called="the best probe"),
        Metric("probe_accuracy", headline=True, called="the best probe"),
        Metric("macro_f1", "Macro-F1", headline=True, baselines=("probe_macro_f1",)),
        Metric("probe_macro_f1", "Best probe's macro-F1", headline=True),
        Metric("label_f1", "F1"),
    )
    cautions = (_EARLIER_PROBE, _OTHER_TRAIN)
    views = (
        Intervals("Fine-tuned and probed", "On test, with 95% intervals.", down="metric", panel="language"),
        Summary("Scores"),
    )
    finding = Finding(
        "On test, at the epoch that was best on dev.",
        ("f1", "accuracy"),
        models_across=True,
        question="How well does the whole model do once it is trained on the task?",
    )

    def refresh(self, repository: Repository) -> list[Work]:
        """Return the work that scores every stored run. A run is scored anew when its best probe changes."""
        runs = repository.results(self.name, self.fit_part)
        # `slot.own` holds the key's further columns. `of` is the task that the model was trained on, such as `pos`.
        tasks = {str(run.slot.own["of"]) for run in runs}
        probes_by_task = {task: repository.results(task) for task in tasks}
        planned = []
        for run in runs:
            best_probes = _find_best_probes(run, probes_by_task[str(run.slot.own["of"])])
            probe_addresses = {metric: probe.result.address for metric, probe in best_probes.items()}
            settings: dict[str, Any] = {
                "probes": probe_addresses,
                DIMENSIONS: sorted(dimension.name for dimension in self.dimensions),
            }
            clusters = Clusters.read_for_test(repository.path, run)
            if clusters.fingerprint:
                settings["documents"] = clusters.fingerprint
            slot = run.slot.at(seed=run.result.settings["seed"])  # A copy of the run's key, with its seed.
            # `cell` names the result of scores, from its key, its inputs and its settings. `reads` lists other results
            # that it needs, which the command `prune` then does not delete.
            result = self.scores.cell(slot, [run.result.address], settings, reads=list(probe_addresses.values()))
            planned.append(Work((result,), partial(self._score, run, best_probes, clusters)))
        return planned

    def plan_scores(self, repository: Repository, runs: Sequence[Result]) -> list[Work]:
        """Return the work that follows the command. It covers every stored run, and not only the new `runs`."""
        return self.refresh(repository)

    def _score(
        self,
        run: StoredResult,
        best_probes: Mapping[str, StoredResult],
        test_clusters: Clusters,
        root: Path,
        results: Sequence[Result],
    ) -> Iterator[Output]:
        """Yield a run's scores, with those of the best probe for each metric in `best_probes`."""
        run_notes = run.notes_as(TaggerNotes)
        task_metric = TASK_METRICS[run_notes.metric]
        score_tables = []
        estimates = {}
        for split, predictions in run.result.read(root).groupby("split"):
            if split == "test":
                predictions = test_clusters.with_cluster_column(predictions)
            scorer = task_metric.make_scorer([predictions])
            estimates[split] = scorer.scores() | scorer.further_scores()
            rows = to_rows(estimates[split])
            for label, f1 in scorer.f1_by_label().items():
                rows.append(f1.row("label_f1", label=label))
            score_tables.append(pd.DataFrame(rows).assign(split=split, warning=""))

        training = run.result.settings
        notes = FinetuneNotes(
            fits=[run.result.address],
            # `labels` and `documents` are hashes of the test data, which show whether two results can be compared.
            labels=run_notes.labels,
            documents=test_clusters.fingerprint,
            scored_on=run_notes.scored_on,
            seeds=1,
            train=training["data"][0],  # `data` has a hash of each split's text and labels, and train's is first.
            train_sentences=run_notes.train_sentences,
            recipe={field.name: training[field.name] for field in fields(self)},  # The four settings of this class.
            training=training,
        )
        for metric, probe in best_probes.items():
            score_tables.append(_copy_probe_rows(probe, metric, notes))
            # A paired test of the two needs resamples that were drawn in the same way, from the same clusters.
            if probe.result.version == Probing.version and probe.notes.documents == test_clusters.fingerprint:
                estimates["test"][f"probe_{metric}"] = resamples.read_estimates(probe, "test")[metric]
        # One seed has no standard deviation. `facts` are columns that describe the model.
        scores = pd.concat(score_tables).drop(columns="seed_sd").assign(**run_notes.facts)
        yield self.output(results[0], scores, notes, **resamples.as_tables({"test": estimates["test"]}))

    def describe(self, entry: StoredResult) -> Iterator[str]:
        """Yield a sentence for the report's methods, with the run's settings."""
        training = entry.notes_as(FinetuneNotes).training
        frozen = " and frozen embeddings" if training["freeze_embeddings"] else ""
        epochs = "1 epoch" if training["epochs"] == 1 else f"{training['epochs']:g} epochs"
        yield (
            f"Fine-tuning ran for {epochs} at a peak learning rate of "
            f"{training['learning_rate']:g}, with batches of {training['batch_size']}{frozen}."
        )


def _find_best_probes(run: StoredResult, probes: Sequence[StoredResult]) -> dict[str, StoredResult]:
    """Return the probe scores that are best on dev, by the run's metric and by macro-F1.

    Only probes of the run's model on the run's test labels count.
    """
    run_notes = run.notes_as(TaggerNotes)
    candidates = []
    dev_scores = {}
    for probe in probes:
        if probe.slot.model == run.slot.model and probe.notes.labels == run_notes.labels:  # `labels` is a hash.
            candidates.append(probe)
            dev_scores[probe.result.address] = probe.read(SCORES).query("split == 'dev'").set_index("metric")["value"]
    best_probes = {}
    for metric in (TASK_METRICS[run_notes.metric].name, "macro_f1"):
        # Each probe's score on dev, by address. The highest wins.
        ranks = {address: scores[metric] for address, scores in dev_scores.items() if metric in scores}
        if ranks:
            best_probes[metric] = choose_by_ranks(candidates, ranks)
    return best_probes


def _copy_probe_rows(probe: StoredResult, metric: str, run_notes: Notes) -> pd.DataFrame:
    """Return the probe's scores in one metric, renamed `probe_<metric>`, with a warning if it is no fair baseline."""
    warnings = []
    if probe.result.version != Probing.version:
        warnings.append(_EARLIER_PROBE.of())
    elif probe.notes.train != run_notes.train:  # Hashes of the training text and labels.
        warnings.append(_OTHER_TRAIN.of(sentences=probe.notes.train_sentences))
    scores = probe.read(SCORES)
    rows = scores.loc[scores["metric"] == metric, ["split", "value", "low", "high", "n"]]
    return rows.assign(metric=f"probe_{metric}", warning=score_warnings.encode(warnings))
