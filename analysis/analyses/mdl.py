"""Minimum description length (MDL): how few bits it takes to send a task's training labels, given a layer's vectors.

This file plans and stores the analysis. The codes are in `methods/description_length.py`.

- A *code* is a scheme for sending the labels in bits.
- An *item* is what has a label, such as a word.
- A *cluster* is a sentence or a document: what the intervals resample.
- A *dataset* is one model's stored vectors for the task in one language.
- A *result*, or `cell`, is a stored folder of tables. Its *slot* is its key.
- `of` is the probing task whose labels are sent, such as `pos`.
- A *sample* is the training sentences that one seed draws for a learning curve.

`resamples.as_tables` keeps the scores' bootstrap draws, so that `probestore compare` can test differences later.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis import resamples
from probestore.analysis.best import Highest
from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Output, Work
from probestore.analysis.inputs import score_context
from probestore.analysis.inputs.probe_datasets import Dataset
from probestore.analysis.methods.description_length import draw_sending_order, send_by_frequency, send_with_probe
from probestore.analysis.methods.scaling import Scaler
from probestore.analysis.methods.training import Probe, require_probabilities
from probestore.analysis.supervised.probe_choice import choose_probe, probe_identity, refuse_label_sets
from probestore.analysis.supervised.score_rows import to_rows
from probestore.analysis.supervised.shared_settings import OfTask, WithSamples
from probestore.analysis.supervised.trainer import check_labels
from probestore.common.errors import ProbestoreError
from probestore.core.tasks import metrics
from probestore.core.tasks.estimates import Estimate, exact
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
class _Totals:
    """Sums over the items of each cluster. Each array has the shape (seed, cluster)."""

    probe_bits: NDArray[np.float64]
    frequency_bits: NDArray[np.float64]  # Under a code that knows only how common each label is.
    items: NDArray[np.float64]

    @property
    def mean_items(self) -> int:
        """How many items a seed sent, on average."""
        return round(self.items.sum(1).mean())

    def estimate(self, n_classes: int) -> dict[str, Estimate]:
        """Return the code lengths, and the compression against the frequency code and against a uniform code."""
        uniform_bits_per_item = np.log2(n_classes)
        items_by_seed = self.items.sum(1, keepdims=True)
        n = self.mean_items
        # The bootstrap's resamples differ in their number of items. So a code length is a resample's mean bits per
        # item, times the true number of items. `exact` marks a figure that has no interval.
        return {
            "codelength": metrics.ratio(self.probe_bits * items_by_seed, self.items, n),
            "uniform_codelength": exact(uniform_bits_per_item * items_by_seed.mean(), n),
            "frequency_codelength": metrics.ratio(self.frequency_bits * items_by_seed, self.items, n),
            "compression": metrics.ratio(self.frequency_bits, self.probe_bits, n),
            "uniform_compression": metrics.ratio(self.items * uniform_bits_per_item, self.probe_bits, n),
        }


@dataclass(frozen=True)
class DescriptionLength(OfTask, WithSamples):
    """How much shorter the labels become when they are sent with a probe that learns as it goes. Compression is
    higher the more easily the labels are read from a layer. It is measured against a code that knows only how common
    each label is, so a layer that holds nothing gets about 1. It grows with the size of train, so compare it only
    between trains of one size.
    """

    name = "mdl"
    title = "Description length"
    version = 3  # It rises when the scores change.
    position = 50  # The report's sections are sorted by this.
    dimensions = (OF, CORPUS, LABEL_COLUMN, MODEL, LANGUAGE, TRAIN_SAMPLE, POOLING, LAYER, PROBE)
    spans_languages = False  # No result needs the vectors of several languages.
    metrics = (
        Metric("compression", headline=True, compared=True, grows_with_train=True, chance=1),
        Metric("codelength", "Code length (bits)", headline=True, lower_is_better=True),
    )
    best = Highest("compression")
    finding = Finding(
        "Compression of the training labels, at the layer where it is highest.",
        minor=True,
        question="How easily can a probe learn the labels from a layer?",
    )
    methods_text = (
        "Description length is the online code of Voita and Titov (2020), set against that of the labels' frequencies."
    )

    def plan(self, selection: Selection) -> list[Work]:
        """Return the work for each selected dataset, size of train and layer."""
        planned = []
        for dataset in self.datasets(selection, self.find_task(selection)):
            if dataset.task.metric.is_numeric:
                raise ProbestoreError(
                    f"Description length needs classes, and {self.of} is a regression. Give another --of."
                )
            refuse_label_sets(dataset.task, self.title)
            probe = choose_probe(self.probe, dataset.task)
            require_probabilities(probe, self.title)
            settings = self.result_settings(dataset, probe_identity(probe))
            for layer in selection.layers(dataset.layers, dataset.group):
                slot = dataset.slot.at(of=dataset.task.name, layer=layer, probe=probe.name)
                result = self.scores_for(dataset).cell(slot, dataset.inputs_of_scores, settings)
                planned.append(Work((result,), partial(self._score, dataset, layer, probe), memory=2 * dataset.memory))
        return planned

    def _score(
        self, dataset: Dataset, layer: int, probe: Probe, root: Path, results: Sequence[Result]
    ) -> Iterator[Output]:
        """Send the training labels once for each seed, and yield the layer's scores."""
        whole_train = replace(dataset, sample=None).examples(root, "train")
        check_labels(dataset.task, dataset.place, [whole_train])
        # Even for a sample of train, the classes and the clusters are those of the whole of train.
        classes = pd.Index(whole_train.usable["gold"].unique()).sort_values()
        clusters = pd.Index(whole_train.clusters.for_sentences(whole_train.usable["sentence"])).unique()
        shape = (self.seeds, len(clusters))
        totals = _Totals(np.zeros(shape), np.zeros(shape), np.zeros(shape))

        # All seeds share one train, unless each has its own sample.
        for sampled, seeds in dataset.for_seeds(range(self.seeds)):
            train = sampled.examples(root, "train") if sampled.sample else whole_train
            check_labels(dataset.task, dataset.place, [train])
            features = train.features(layer)
            Scaler.fit(features, probe.scaling).apply(features)
            labels = classes.get_indexer(train.usable["gold"])
            sentences = train.usable["sentence"].to_numpy()
            cluster_of_item = clusters.get_indexer(pd.Index(whole_train.clusters.for_sentences(sentences)))
            for seed in seeds:
                order = draw_sending_order(sentences, seed)
                probe_bits = send_with_probe(features, labels, order, probe, seed, len(classes))
                frequency_bits = send_by_frequency(labels, order, len(classes))
                totals.probe_bits[seed] = np.bincount(cluster_of_item, probe_bits, len(clusters))
                totals.frequency_bits[seed] = np.bincount(cluster_of_item, frequency_bits, len(clusters))
                totals.items[seed] = np.bincount(cluster_of_item, minlength=len(clusters))

        estimates = totals.estimate(len(classes))
        warning = score_warnings.encode(dataset.warnings(root, "train", layers_in(results[0].slot)))
        scores = pd.DataFrame(to_rows(estimates)).assign(split="train", depth=dataset.group.depth - 1, warning=warning)
        scores = scores.assign(**score_context.training_facts(dataset.groups["train"]))
        notes = self.training_notes(dataset, [train], results[0].settings["probe"])
        notes = replace(notes, labels=dataset.fingerprint("train"), documents=whole_train.clusters.fingerprint)
        if dataset.sample:  # Each seed's sample has its own number of items.
            notes = replace(notes, train_items=totals.mean_items)
        yield self.output(results[0], scores, notes, **resamples.as_tables({"train": estimates}))
