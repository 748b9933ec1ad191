"""Online description length (Voita and Titov 2020)."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore import metrics
from probestore.analysis import context
from probestore.analysis.examples import Dataset
from probestore.analysis.fitting import check_classes
from probestore.analysis.probes import Codes, Features, Probe, Scaler, train
from probestore.analysis.selection import Selection
from probestore.analysis.work import Output, Work
from probestore.errors import ProbestoreError
from probestore.store.cells import Cell
from probestore.studies.tasks import Task

_PER_CENT = (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.25, 12.5, 25, 50, 100)
_SMALLEST_BLOCK = 20
_HELD_OUT = 0.1
# Shares of the uniform code to mix in. Never zero, so that a class not yet seen has a finite cost.
_MIXTURES = np.array([0.001, 0.01, 0.03, 0.1, 0.3, 0.6, 1.0])


def plan(selection: Selection, task: Task) -> list[Work]:
    probe = selection.probe
    if probe.estimator is not None and not hasattr(probe.estimator, "predict_proba"):
        raise ProbestoreError("Description length needs probabilities. Choose an estimator that has predict_proba.")
    planned = []
    for dataset in selection.datasets(task):
        settings = {"task": vars(dataset.task), "probe": probe.identity, "seeds": selection.study.seeds}
        settings["training"] = context.training_identity(dataset.group)
        for layer in selection.layers(dataset.layers, dataset.group):
            slot = {"of": task.name, **dataset.slot, "layer": layer, "probe": probe.name}
            cell = Cell("mdl", "scores", slot, dataset.inputs, settings)
            planned.append(Work((cell,), partial(_describe, dataset, probe), memory=2 * dataset.memory))
    return planned


def block_ends(items: int) -> list[int]:
    """Where each block ends. Blocks that would be too small merge with the next."""
    ends = [0]
    for per_cent in _PER_CENT[:-1]:
        end = round(items * per_cent / 100)
        if min(end - ends[-1], items - end) >= _SMALLEST_BLOCK:
            ends.append(end)
    return [*ends[1:], items]


def _likelihoods(classifier: Any, features: Features, labels: Codes) -> NDArray[np.float64]:
    """The probability given to each true label; zero for a class that training did not hold."""
    columns = pd.Index(classifier.classes_).get_indexer(labels)
    return np.where(columns >= 0, classifier.predict_proba(features)[np.arange(len(labels)), columns], 0.0)


def online_code(features: Features, labels: Codes, order: Codes, probe: Probe, seed: int) -> NDArray[np.float64]:
    """Each item's cost in bits, when labels are sent block by block in `order`."""
    classes = int(labels.max()) + 1
    bits = np.full(len(labels), np.log2(classes))
    ends = block_ends(len(labels))
    for sent, end in pairwise(ends):
        # Stopping and smoothing are chosen on the last of what was sent, which the receiver has too.
        fitting, held = np.split(order[:sent], [sent - max(_SMALLEST_BLOCK // 4, round(sent * _HELD_OUT))])
        if len(np.unique(labels[fitting])) < 2:
            continue
        costs = partial(_mixed_costs, features=features[held], labels=labels[held], classes=classes)
        classifier, mixture = _fit_code(probe, seed, features[fitting], labels[fitting], costs)
        likelihoods = _likelihoods(classifier, features[block := order[sent:end]], labels[block])
        bits[block] = -np.log2((1 - mixture) * likelihoods + mixture / classes)
    return bits


def _fit_code(
    probe: Probe, seed: int, features: Features, labels: Codes, costs: Callable[[Any], NDArray[np.float64]]
) -> tuple[Any, float]:
    """The classifier and the share of the uniform code that cost least."""
    classifier = train(probe, seed, features, labels, lambda model: -costs(model).min()).classifier
    return classifier, _MIXTURES[costs(classifier).argmin()]


def _mixed_costs(classifier: Any, features: Features, labels: Codes, classes: int) -> NDArray[np.float64]:
    # One imagined miss keeps a handful of lucky items from ruling out smoothing.
    likelihoods = np.append(_likelihoods(classifier, features, labels), 0.0)
    return -np.log2(np.outer(1 - _MIXTURES, likelihoods) + _MIXTURES[:, None] / classes).sum(1)


def _describe(dataset: Dataset, probe: Probe, root: Path, cells: Sequence[Cell]) -> Iterator[Output]:
    examples, seeds = dataset.examples(root, "train"), cells[0].settings["seeds"]
    check_classes(dataset, [examples])
    features = examples.features(cells[0].slot["layer"])
    Scaler.fit(features, probe.scaling).apply(features)
    labels, names = pd.factorize(examples.usable["gold"], sort=True)
    sentences = examples.usable["sentence"].to_numpy()
    costs = []
    for seed in range(seeds):
        order = np.argsort(np.random.default_rng(seed).permutation(sentences.max() + 1)[sentences], kind="stable")
        costs.append(online_code(features, labels, order, probe, seed))
    bits, items = metrics.tally(sentences, costs), metrics.tally(sentences, np.ones(len(labels)))
    uniform, size = np.log2(len(names)), len(labels)
    estimates = {
        "codelength": metrics.ratio(bits * size, items, size),
        "uniform_codelength": metrics.exact(uniform * size, size),
        "compression": metrics.ratio(items * uniform, bits, size),
    }
    scores = pd.DataFrame([estimate.row(metric) for metric, estimate in estimates.items()])
    facts = context.training_facts(examples.group) | {
        "warning": context.joined(context.input_warnings(root, examples.group))
    }
    scores = scores.assign(split="train", depth=dataset.group.depth - 1, seeds=seeds, **facts)
    yield {"scores": scores}, {"split": "train", "rank": estimates["compression"].value}
