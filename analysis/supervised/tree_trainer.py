"""Fit the structural probe on one layer of a treebank, and score the dependency trees that it predicts.

The scores are those of Hewitt and Manning (2019). UUAS is the share of the true edges that are predicted, in either
direction and without punctuation. `spearman` is the rank correlation of true and predicted distances between words.

A table of predictions has a row for each word, with these columns among others:

- `gold`, `predicted`: the word's true head (its parent in the tree), and its head in the predicted tree.
- `scored`: whether the edge to its true head counts, which it does unless an end is punctuation.
- `found`: whether that edge counts and is predicted.
- `correlation`: Spearman's correlation of the word's true and predicted distances to the other words.
- `cluster`, if present: the sentence or document that the bootstrap resamples the word with.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from probestore.analysis.inputs.examples import Examples
from probestore.analysis.methods import tree_metrics
from probestore.analysis.methods.array_checks import Features
from probestore.analysis.methods.training import Probe
from probestore.analysis.methods.tree_metrics import Distances, Heads, Mask
from probestore.analysis.supervised import fit_warnings
from probestore.analysis.supervised.trainer import Labelling, Trainer
from probestore.common.errors import ProbestoreError
from probestore.core.tasks import metrics
from probestore.core.tasks.estimates import Estimate
from probestore.declarations.score_warnings import ScoreWarning

RANK = 128  # The number of dimensions that the probe projects to.
_CORRELATED_LENGTHS = range(5, 51)  # Spearman's correlation is taken on sentences of these lengths, as in the paper.


@dataclass(frozen=True)
class TreeProbe(Probe):
    """The fixed settings of the structural probe. Users cannot choose it by name, and only `TreeTrainer` fits it."""

    kind: str = "structural"
    name: str = "structural"
    scaling: str = "global"  # Vectors are centred, and all dimensions are divided by one number.
    patience: int = 1

    def __post_init__(self) -> None:
        """Check nothing, since no setting comes from the user."""

    def build(self, seed: int, shape: tuple[int, ...], is_numeric: bool = False) -> Any:
        from probestore.analysis.methods.structural import StructuralProbe

        return StructuralProbe(RANK, max_epochs=self.max_epochs, seed=seed)


@dataclass(frozen=True)
class _Sentence:
    """One sentence's true tree. Each array has a value for each word."""

    heads: Heads
    is_word: Mask  # False for punctuation.
    has_vector: Mask  # False for a word that gave no token, which tables mark as `empty`.

    def gold_distances(self) -> Distances:
        """Return the tree distances between the words that have a vector. Paths may still pass through the others."""
        return tree_metrics.tree_distances(self.heads)[np.ix_(self.has_vector, self.has_vector)]


@dataclass(frozen=True)
class TreePredictor:
    """A fitted `StructuralProbe`, and how its training went."""

    estimator: Any
    epochs: int  # The number of the best epoch, and not how many were run.
    converged: bool

    def predict(self, examples: Examples, features: Features) -> pd.DataFrame:
        """Return the table of predictions for the examples, given the scaled features of the words that have any."""
        columns_by_sentence = []
        for sentence, vectors in _pair_with_vectors(examples, features):
            distances = np.zeros((0, 0), np.float32)
            if len(vectors):
                distances = self.estimator.distances([vectors])[0]
            columns_by_sentence.append(_predict_sentence(sentence, distances))
        return _tabulate(examples.table, columns_by_sentence)


class TreeTrainer(Trainer):
    """A `Trainer` for the structural probe. Its predictors are `TreePredictor`s."""

    is_shift_invariant = True  # Only the differences between a sentence's vectors count.

    def _check_examples(self) -> None:
        for examples in self.examples.values():
            if not examples.usable["sentence"].duplicated().any():
                raise ProbestoreError(f"{self.trial.place} {examples.name} has no tree of two words or more. Add some.")

    def fit(self, labels: Labelling, seed: int) -> Any:
        """Fit on train, and stop on dev. A tree has no control task, so `labels` can only be the true ones."""
        train_vectors, train_distances = self._collect_sentences("train")
        dev_vectors, dev_distances = self._collect_sentences("dev")
        estimator = self.probe.build(seed, self.features["train"].shape)
        estimator.fit(train_vectors, train_distances, dev_vectors, dev_distances)
        return TreePredictor(estimator, estimator.epochs_, estimator.converged_)

    def _collect_sentences(self, split: str) -> tuple[list[Features], list[Distances]]:
        """Return each sentence's vectors, and its true distances. Words with no vector are left out of both."""
        all_vectors = []
        all_distances = []
        for sentence, vectors in _pair_with_vectors(self.examples[split], self.features[split]):
            if len(vectors):
                all_vectors.append(vectors)
                all_distances.append(sentence.gold_distances())
        return all_vectors, all_distances

    def score(self, predictors: Sequence[Any], examples: Examples, features: Features) -> dict[str, Estimate]:
        tables = [
            examples.clusters.with_cluster_column(predictor.predict(examples, features)) for predictor in predictors
        ]
        return score_trees(tables) | score_adjacent_baseline(tables[0])

    def check_scores(self, estimates: Mapping[str, Estimate], examples: Examples) -> list[ScoreWarning]:
        return list(check_tree_scores(estimates, examples.table))


def score_trees(tables: Sequence[pd.DataFrame], prefix: str = "") -> dict[str, Estimate]:
    """Return `uuas` and `spearman`, with `prefix` before their names, from each seed's table of predictions.

    Intervals resample the tables' `cluster` if they have that column, and otherwise their sentences.
    """
    words = tables[0]
    if not words["scored"].any():
        raise ProbestoreError("A split has no edge to score, as none joins two words that are not punctuation.")
    sentences = words["sentence"].to_numpy()
    clusters = words.get("cluster", words["sentence"]).to_numpy()
    is_predicted = np.array([table["found"] for table in tables])
    scores = {f"{prefix}uuas": metrics.share(clusters, is_predicted, words["scored"].to_numpy())}

    lengths = metrics.tally(sentences, np.ones(len(words)))[0].astype(int)  # `tally` sums within each sentence.
    # Each sentence length counts alike, however many sentences have it.
    weights = np.isin(lengths, _CORRELATED_LENGTHS) / np.bincount(lengths)[lengths]
    if weights.any():
        correlations = np.array([table["correlation"] for table in tables])
        sentence_means = metrics.tally(sentences, correlations) / lengths
        cluster_of_sentence = clusters[~words["sentence"].duplicated()]
        weighted_sums = metrics.tally(cluster_of_sentence, sentence_means * weights)
        total_weights = metrics.tally(cluster_of_sentence, weights)
        scores[f"{prefix}spearman"] = metrics.ratio(weighted_sums, total_weights, int(np.count_nonzero(weights)))
    return scores


def score_adjacent_baseline(words: pd.DataFrame) -> dict[str, Estimate]:
    """Score the baseline that joins each word to the next, on the sentences of a table of predictions."""
    columns_by_sentence = []
    for sentence in _split_sentences(words.assign(empty=False)):  # This baseline needs no vectors.
        distances = tree_metrics.chain_distances(len(sentence.heads))
        columns_by_sentence.append(_predict_sentence(sentence, distances))
    return score_trees([_tabulate(words, columns_by_sentence)], "adjacent_")


def check_tree_scores(estimates: Mapping[str, Estimate], words: pd.DataFrame) -> Iterator[ScoreWarning]:
    """Yield warnings if a baseline is as good, or no punctuation is tagged. `words` holds examples or predictions."""
    # `adjacent` joins each word to the next, and `untrained` is the probe on a copy of the model with random weights.
    yield from fit_warnings.check_baselines(estimates, "uuas", ["adjacent", "untrained"])
    if not words["punctuation"].any():
        yield fit_warnings.NO_PUNCTUATION.of()


def _split_sentences(words: pd.DataFrame) -> list[_Sentence]:
    """Split a table that has a row for each word into its sentences."""
    heads = words["gold"].to_numpy(np.intp)
    is_word = ~words["punctuation"].to_numpy(bool)
    has_vector = ~words["empty"].to_numpy(bool)
    starts = np.flatnonzero(np.diff(words["sentence"], prepend=-1))
    sentences = []
    for start, end in pairwise([*starts, len(words)]):
        sentences.append(_Sentence(heads[start:end], is_word[start:end], has_vector[start:end]))
    return sentences


def _pair_with_vectors(examples: Examples, features: Features) -> Iterator[tuple[_Sentence, Features]]:
    """Yield each sentence with its rows of `features`, which has none for a word with no vector."""
    start = 0
    for sentence in _split_sentences(examples.table):
        end = start + int(sentence.has_vector.sum())
        yield sentence, features[start:end]
        start = end


def _predict_sentence(sentence: _Sentence, distances: Distances) -> dict[str, Any]:
    """Return one sentence's columns of predictions, from the distances between its words that have a vector."""
    n_words = len(sentence.heads)
    all_distances = np.zeros((n_words, n_words), np.float32)
    all_distances[np.ix_(sentence.has_vector, sentence.has_vector)] = distances
    predicted = tree_metrics.spanning_tree(all_distances, sentence.is_word & sentence.has_vector)

    correlations = np.zeros(n_words)
    if n_words in _CORRELATED_LENGTHS and len(distances):
        correlations[sentence.has_vector] = tree_metrics.distance_correlations(sentence.gold_distances(), distances)
    is_scored = tree_metrics.mark_edges_among(sentence.heads, sentence.is_word)
    is_predicted = is_scored & tree_metrics.mark_shared_edges(sentence.heads, predicted)
    return {"predicted": predicted, "scored": is_scored, "found": is_predicted, "correlation": correlations}


def _tabulate(words: pd.DataFrame, columns_by_sentence: Sequence[dict[str, Any]]) -> pd.DataFrame:
    """Join what `_predict_sentence` gave for each sentence into a table of predictions."""
    columns = {}
    for name in columns_by_sentence[0]:
        columns[name] = np.concatenate([sentence[name] for sentence in columns_by_sentence])
    return words.filter(["row", "sentence", "cluster", "text", "gold", "punctuation"]).assign(**columns)
