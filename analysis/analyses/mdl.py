"""Description length: how cheaply a layer lets a task's labels be sent."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from probestore.analysis import resamples
from probestore.analysis.best import Highest
from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import context
from probestore.analysis.inputs.labelled import Dataset
from probestore.analysis.methods.description_length import code_lengths, frequency_lengths, sending_order
from probestore.analysis.methods.log_loss import require_probabilities
from probestore.analysis.methods.scaling import Scaler
from probestore.analysis.methods.training import Probe
from probestore.analysis.supervised.choice import choose_probe, probe_identity
from probestore.analysis.supervised.shared_settings import OfTask, WithSamples
from probestore.analysis.supervised.trainer import check_classes
from probestore.common.errors import ProbestoreError
from probestore.core.tasks import metrics
from probestore.declarations import score_warnings
from probestore.declarations.declaration import Finding, Metric
from probestore.declarations.dimensions import (
    CORPUS,
    LABEL_COLUMN,
    LANGUAGE,
    LAYER,
    MODEL,
    OF,
    POOLING,
    PROBE,
    TRAIN_SAMPLE,
)
from probestore.store.query import layers_in
from probestore.store.records import Result


@dataclass(frozen=True)
class DescriptionLength(OfTask, WithSamples):
    """How much shorter the labels become when they are sent with a probe that learns as it goes. Compression is
    higher the more easily the labels are read from a layer. It is measured against a code that knows only how common
    each label is, so a layer that holds nothing gets about 1. It grows with the size of train, so compare it only
    between trains of one size.
    """

    name, title, version, position = "mdl", "Description length", 3, 50
    dimensions = (OF, CORPUS, LABEL_COLUMN, MODEL, LANGUAGE, TRAIN_SAMPLE, POOLING, LAYER, PROBE)
    spans_languages = False
    metrics = (
        Metric("compression", headline=True, compared=True, grows_with_train=True),
        Metric("codelength", "Code length (bits)", headline=True, lower_is_better=True),
    )
    best = Highest("compression")
    finding = Finding("Compression of the training labels, at the layer where it is highest.", minor=True)
    methods_text = (
        "Description length is the online code of Voita and Titov (2020), set against that of the labels' frequencies."
    )

    def plan(self, selection: Selection) -> list[Work]:
        planned = []
        for dataset in self.datasets(selection, self.task_in(selection)):
            if dataset.task.metric.is_numeric:
                raise ProbestoreError(
                    f"Description length needs classes, and {self.of} is a regression. Give another --of."
                )
            require_probabilities(probe := choose_probe(self.probe, dataset.task), self.title)
            settings = self.cell_settings(dataset, probe_identity(probe))
            for layer in selection.layers(dataset.layers, dataset.group):
                slot = dataset.slot.at(of=dataset.task.name, layer=layer, probe=probe.name)
                cell = self.scores_for(dataset).cell(slot, dataset.inputs_of_scores, settings)
                planned.append(Work((cell,), partial(self._send, dataset, layer, probe), memory=2 * dataset.memory))
        return planned

    def _send(
        self, dataset: Dataset, layer: int, probe: Probe, root: Path, cells: Sequence[Result]
    ) -> Iterator[Output]:
        whole = replace(dataset, sample=None).examples(root, "train")
        check_classes(dataset.task, dataset.place, [whole])
        # Every sample is sent with the classes of the whole, and tallied among its clusters.
        classes = pd.Index(whole.usable["gold"].unique()).sort_values()
        clusters = pd.Index(whole.clusters.of(whole.usable["sentence"])).unique()
        bits, by_frequency, items = np.zeros((3, self.seeds, len(clusters)))
        for own, seeds in dataset.for_seeds(range(self.seeds)):
            examples = own.examples(root, "train") if own.sample else whole
            check_classes(dataset.task, dataset.place, [examples])
            features, labels = examples.features(layer), classes.get_indexer(examples.usable["gold"])
            Scaler.fit(features, probe.scaling).apply(features)
            numbers = examples.usable["sentence"].to_numpy()
            places = clusters.get_indexer(pd.Index(whole.clusters.of(numbers)))
            for seed in seeds:
                order = sending_order(numbers, seed)
                costs = code_lengths(features, labels, order, probe, seed, len(classes))
                bits[seed] = np.bincount(places, costs, len(clusters))
                by_frequency[seed] = np.bincount(places, frequency_lengths(labels, order, len(classes)), len(clusters))
                items[seed] = np.bincount(places, minlength=len(clusters))
        uniform, sizes = np.log2(len(classes)), items.sum(1, keepdims=True)
        size = round(sizes.mean())
        estimates = {
            "codelength": metrics.ratio(bits * sizes, items, size),
            "uniform_codelength": metrics.exact(uniform * sizes.mean(), size),
            "frequency_codelength": metrics.ratio(by_frequency * sizes, items, size),
            "compression": metrics.ratio(by_frequency, bits, size),
            "uniform_compression": metrics.ratio(items * uniform, bits, size),
        }
        scores = pd.DataFrame([estimate.row(metric) for metric, estimate in estimates.items()])
        warning = score_warnings.encode(dataset.cautions(root, "train", layers_in(cells[0].slot)))
        scores = scores.assign(split="train", depth=dataset.group.depth - 1, warning=warning)
        scores = scores.assign(**context.training_facts(dataset.groups["train"]))
        notes = self.training_notes(dataset, [examples], cells[0].settings["probe"])
        notes = replace(notes, labels=dataset.fingerprint("train"), documents=whole.clusters.fingerprint)
        notes = replace(notes, train_items=size) if dataset.sample else notes
        yield self.output(cells[0], scores, notes, **resamples.tables({"train": estimates}))
