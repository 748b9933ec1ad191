"""Train the ridge probe on one layer of stored vectors, which is read a block at a time and never held whole.

Ridge is solved in closed form. So several *labellings* are fitted together, under every penalty, from one pass over
train. The labellings are the true labels and each seed's control labels, which give each word type a random label.

A *block* is consecutive rows that are stored together. An example is *usable* if it has a vector. An *arc* is an
example that joins two vectors: a word's and its syntactic head's.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from probestore.analysis.engine.worker_cache import worker_cache
from probestore.analysis.inputs.probe_datasets import Dataset
from probestore.analysis.methods.ridge import Ridge, fit_ridges
from probestore.analysis.supervised.trainer import NO_PREFIX, Labelling, Outcome, Predictor, Trainer
from probestore.core.tasks.baselines import CONTROL
from probestore.core.tasks.scorers import Labels

# What is in memory at the peak.
_BYTES_PER_ROW_AND_SEED = 64  # A word's control label, and what is predicted for it.
_MATRICES = 5  # Of dimensions by dimensions, in float64: the Gram matrix, and what factorising it takes.
# Two blocks, each as stored and as read. An example can reach into a second block: for an arc's syntactic head, or for
# the last words of a span.
_BLOCKS = 4


class RidgeTrainer(Trainer):
    """A `Trainer` that streams the layer. It has no `features`, and has a `scaler` only once it has fitted."""

    seeds_share_work = True

    @classmethod
    def estimate_memory(cls, dataset: Dataset, seeds: int) -> int:
        """Return the bytes that training takes at its peak. They grow with the rows only through the labels."""
        # An example's vector joins `unit.width` stored vectors of `dim` numbers each: two for an arc, and else one.
        width = dataset.task.unit.width * dataset.group.dim
        n_rows = sum(group.rows for group in dataset.groups.values())
        label_bytes = dataset.memory_of_labels + n_rows * seeds * _BYTES_PER_ROW_AND_SEED
        block_bytes = min(dataset.group.block_rows, n_rows) * width * 4  # In float32.
        matrix_bytes = width**2 * 8
        return label_bytes + _BLOCKS * block_bytes + _MATRICES * matrix_bytes

    def _load_features(self) -> None:
        """Load nothing: each fit reads the layer as it goes."""

    @property
    def scaled_mean(self) -> NDArray[np.float64]:
        """The mean training vector, after scaling. It is known only after a fit."""
        return self._factorisation.scaled_mean

    def fit(self, labels: Labelling, seed: int) -> Predictor:
        predictor, _ = self._fit_together([labels])[0]
        return predictor

    def fit_for_seeds(self, seeds: Sequence[int]) -> list[Predictor]:
        """Return the same probe for every seed, since the fit does not depend on one."""
        return [self.fit(self.gold_labels(), 0)] * len(seeds)

    def fit_and_predict(self, seeds: Sequence[int], with_control: bool) -> Iterator[dict[str, Outcome]]:
        """Yield each seed's fitted probes and predictions, by the prefix of their scores' names.

        The prefix is `NO_PREFIX` ("") for the true labels, and `CONTROL.prefix` ("control_") for the control's. A seed
        changes only the control's labels.
        """
        labellings = [self.gold_labels()]
        if with_control:
            labellings += [self.draw_control_labels(seed) for seed in seeds]
        best_fits = self._fit_together(labellings)
        test_outputs = self._predict_split([predictor.estimator for predictor, _ in best_fits], "test")

        outcomes = []
        for labels, (predictor, dev_predicted), outputs in zip(labellings, best_fits, test_outputs, strict=True):
            predicted = {"dev": dev_predicted, "test": predictor.decode(self.examples["test"], outputs)}
            outcomes.append(Outcome(predictor, labels, predicted))
        task_outcome, *control_outcomes = outcomes
        for index in range(len(seeds)):
            by_prefix = {NO_PREFIX: task_outcome}
            if with_control:
                by_prefix[CONTROL.prefix] = control_outcomes[index]
            yield by_prefix

    def _fit_together(self, labellings: Sequence[Labelling]) -> list[tuple[Predictor, Labels]]:
        """Return, for each labelling, the probe whose penalty is best on dev, and its predictions for dev."""
        encodings = [self._encode_labels(labels) for labels in labellings]
        fits_by_labelling = self._fit_every_penalty([encoded for _, encoded in encodings])
        all_fits = []
        for fits in fits_by_labelling:
            all_fits += fits
        dev_outputs = dict(zip(all_fits, self._predict_split(all_fits, "dev"), strict=True))

        best_fits = []
        for labels, (unfitted, _), fits in zip(labellings, encodings, fits_by_labelling, strict=True):
            best_fits.append(self._choose_penalty(labels, unfitted, fits, dev_outputs))
        return best_fits

    def _choose_penalty(
        self, labels: Labelling, unfitted: Predictor, fits: Sequence[Ridge], dev_outputs: dict[Ridge, NDArray[Any]]
    ) -> tuple[Predictor, Labels]:
        """Return the best of one labelling's fitted models, and its predictions for dev.

        A tie goes to the stronger penalty, because `fits` runs from strongest to weakest and `max` keeps the first.
        """
        score_predictions = self._make_dev_scorer(labels)

        def predict_dev(fit: Ridge) -> Labels:
            return unfitted.decode(self.examples["dev"], dev_outputs[fit])

        best = max(fits, key=lambda fit: score_predictions(predict_dev(fit)))
        return replace(unfitted, estimator=best, tuned={"alpha": best.alpha}), predict_dev(best)

    def _fit_every_penalty(self, encoded_labellings: Sequence[NDArray[Any]]) -> list[list[Ridge]]:
        """Return each labelling's fit under each penalty, from one pass over train. This also sets `scaler`."""
        train = self.examples["train"]
        # Factorising the Gram matrix is the costly step, and needs no labels. The next probing task in this process
        # often has the same vectors, as `pos` and `ner` can on one corpus, and can then reuse the factorisation.
        cached = worker_cache("ridge", (train.address_of_vectors, self.layer, self.probe.scaling))
        self._factorisation, fits_by_labelling = fit_ridges(
            train.feature_blocks(self.layer),
            encoded_labellings,
            self.probe.penalties,
            self.probe.scaling,
            factorisation=cached.get("factorisation"),
        )
        cached["factorisation"] = self._factorisation
        self.scaler = self._factorisation.scaler
        return fits_by_labelling

    def _predict_split(self, fits: Sequence[Ridge], split: str) -> list[NDArray[Any]]:
        """Return each fit's outputs for the split's usable examples, from one pass over its vectors."""
        pieces_by_fit: list[list[NDArray[Any]]] = [[] for _ in fits]
        for features in self.examples[split].feature_blocks(self.layer):
            self.scaler.apply(features)
            for fit, pieces in zip(fits, pieces_by_fit, strict=True):
                pieces.append(fit.predict(features))
        return [np.concatenate(pieces) for pieces in pieces_by_fit]
