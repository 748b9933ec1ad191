"""Fitting the structural probe on a trial, and scoring the trees that it predicts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from probestore.analysis.inputs.examples import Examples
from probestore.analysis.methods import tree_metrics
from probestore.analysis.methods.array_checks import Features
from probestore.analysis.methods.training import Probe
from probestore.analysis.methods.tree_metrics import Distances, Flags, Heads
from probestore.analysis.supervised import fit_warnings
from probestore.analysis.supervised.trainer import Trainer
from probestore.common.errors import ProbestoreError
from probestore.core.tasks import metrics
from probestore.core.tasks.metrics import Estimate
from probestore.core.tasks.scorers import Labels
from probestore.declarations.score_warnings import ScoreWarning

RANK = 128
CORRELATED_LENGTHS = range(5, 51)  # Of the sentences that Spearman's correlation is taken on, as Hewitt and Manning do.


@dataclass(frozen=True)
class TreeProbe(Probe):
    kind: str = "structural"
    name: str = "structural"
    scaling: str = "global"
    patience: int = 1

    def __post_init__(self) -> None:
        """It has no settings to check."""

    def build(self, seed: int, shape: tuple[int, ...], is_numeric: bool = False) -> Any:
        from probestore.analysis.methods.structural import StructuralProbe

        return StructuralProbe(RANK, max_epochs=self.max_epochs, seed=seed)


@dataclass(frozen=True)
class _Sentence:
    heads: Heads
    is_word: Flags  # False for punctuation.
    has_vector: Flags


def _sentences(table: pd.DataFrame) -> list[_Sentence]:
    starts = np.flatnonzero(np.diff(table["sentence"], prepend=-1))
    columns = table["gold"].to_numpy(np.intp), ~table["punctuation"].to_numpy(bool), ~table["empty"].to_numpy(bool)
    return [_Sentence(*own) for own in zip(*(np.split(column, starts)[1:] for column in columns), strict=True)]


def _with_vectors(examples: Examples, features: Features) -> Iterator[tuple[_Sentence, Features]]:
    start = 0
    for sentence in _sentences(examples.table):
        stop = start + int(sentence.has_vector.sum())
        yield sentence, features[start:stop]
        start = stop


def _judged(sentence: _Sentence, distances: Distances) -> dict[str, Any]:
    """A sentence's columns of predictions, from the distances between its words that have a vector."""
    size, kept = len(sentence.heads), np.ix_(sentence.has_vector, sentence.has_vector)
    whole, correlations = np.zeros((size, size), np.float32), np.zeros(size)
    whole[kept] = distances
    predicted = tree_metrics.spanning_tree(whole, sentence.is_word & sentence.has_vector)
    if size in CORRELATED_LENGTHS and len(distances):
        gold = tree_metrics.tree_distances(sentence.heads)[kept]
        correlations[sentence.has_vector] = tree_metrics.distance_correlations(gold, distances)
    scored = tree_metrics.edges_among(sentence.heads, sentence.is_word)
    found = scored & tree_metrics.edges_found(sentence.heads, predicted)
    return {"predicted": predicted, "scored": scored, "found": found, "correlation": correlations}


def _predictions(table: pd.DataFrame, judged: Sequence[dict[str, Any]]) -> pd.DataFrame:
    columns = {name: np.concatenate([own[name] for own in judged]) for name in judged[0]}
    return table.filter(["row", "sentence", "cluster", "text", "gold", "punctuation"]).assign(**columns)


def adjacent_predictions(table: pd.DataFrame) -> pd.DataFrame:
    """Those of the baseline that joins each word to the next, for a table of examples or of predictions."""
    sentences = _sentences(table.assign(empty=False))
    return _predictions(table, [_judged(own, tree_metrics.chain_distances(len(own.heads))) for own in sentences])


def tree_scores(by_seed: Sequence[pd.DataFrame], prefix: str = "") -> dict[str, Estimate]:
    """From each seed's predictions. Intervals resample their `cluster` if they have that column."""
    first, sentences = by_seed[0], by_seed[0]["sentence"].to_numpy()
    if not first["scored"].any():
        raise ProbestoreError("A split has no edge to score, as none joins two words that are not punctuation.")
    clusters = first.get("cluster", first["sentence"]).to_numpy()
    found = {"uuas": metrics.share(clusters, np.array([own["found"] for own in by_seed]), first["scored"].to_numpy())}
    lengths = metrics.tally(sentences, np.ones(len(first)))[0].astype(int)
    # Each length counts alike, however many sentences have it.
    weights = np.isin(lengths, CORRELATED_LENGTHS) / np.bincount(lengths)[lengths]
    if weights.any():
        means = metrics.tally(sentences, np.array([own["correlation"] for own in by_seed])) / lengths
        of_sentences = clusters[~first["sentence"].duplicated()]
        sums = metrics.tally(of_sentences, means * weights), metrics.tally(of_sentences, weights)
        found["spearman"] = metrics.ratio(*sums, int(np.count_nonzero(weights)))
    return {prefix + name: estimate for name, estimate in found.items()}


def tree_cautions(estimates: Mapping[str, Estimate], words: pd.DataFrame) -> Iterator[ScoreWarning]:
    """`words` is a table of examples or of predictions."""
    yield from fit_warnings.unbeaten(estimates, "uuas", ["adjacent", "untrained"])
    if not words["punctuation"].any():
        yield fit_warnings.NO_PUNCTUATION.of()


@dataclass(frozen=True)
class TreePredictor:
    estimator: Any
    epochs: int
    converged: bool

    def predict(self, examples: Examples, features: Features) -> pd.DataFrame:
        """A row for each word. Its edge is `scored` unless an end is punctuation, and `found` if it is predicted."""
        judged = []
        for sentence, vectors in _with_vectors(examples, features):
            distances = self.estimator.distances([vectors])[0] if len(vectors) else np.zeros((0, 0), np.float32)
            judged.append(_judged(sentence, distances))
        return _predictions(examples.table, judged)


class TreeTrainer(Trainer):
    feels_shifts = False

    def _check(self) -> None:
        for examples in self.examples.values():
            if not examples.usable["sentence"].duplicated().any():
                raise ProbestoreError(f"{self.trial.place} {examples.name} has no tree of two words or more. Add some.")

    def fit(self, labels: dict[str, Labels], seed: int) -> Any:
        """A tree has no control, so `labels` can only be the true ones."""
        estimator = self.probe.build(seed, self.features["train"].shape).fit(*self._pairs("train"), *self._pairs("dev"))
        return TreePredictor(estimator, estimator.epochs_, estimator.converged_)

    def _pairs(self, split: str) -> tuple[list[Features], list[Distances]]:
        """A word with no vector is left out, and the others keep their distances."""
        pairs = [pair for pair in _with_vectors(self.examples[split], self.features[split]) if len(pair[1])]
        distances = [tree_metrics.tree_distances(own.heads)[np.ix_(own.has_vector, own.has_vector)] for own, _ in pairs]
        return [vectors for _, vectors in pairs], distances

    def scores(self, predictors: Sequence[Any], examples: Examples, features: Features) -> dict[str, Estimate]:
        tables = [examples.clusters.marked(predictor.predict(examples, features)) for predictor in predictors]
        return tree_scores(tables) | tree_scores([adjacent_predictions(tables[0])], "adjacent_")

    def cautions(self, estimates: Mapping[str, Estimate], examples: Examples) -> list[ScoreWarning]:
        return list(tree_cautions(estimates, examples.table))
