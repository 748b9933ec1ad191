"""Cluster sentence vectors with K-Means, and score how well the clusters match the sentences' true languages.

There is one cluster for each language. Clusters are named after languages one to one, and are then scored like a
classifier's predictions.
"""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from probestore.analysis.methods.array_checks import Codes, as_labels
from probestore.common.errors import ProbestoreError
from probestore.core.tasks import metrics
from probestore.core.tasks.estimates import RESAMPLES, Estimate

# The time that K-Means takes grows with the square of the number of languages. A *group* is the languages that are
# clustered together. One of more than this many is *large*: it gets no restarts, and its n-gram features are reduced to
# NGRAM_DIMENSIONS.
MAX_SMALL_GROUP = 32
NGRAM_DIMENSIONS = 256
_RESTARTS = 10
_PERMUTATIONS = 100  # For the chance level.


@dataclass(frozen=True)
class Matching:
    """What `match_clusters` returns.

    Attributes
    ----------
    assigned
        For each item, the language that its cluster is named after.
    f1
        The macro-F1 of `assigned` against the true languages.
    """

    assigned: NDArray[Any]
    f1: float


def match_clusters(languages: ArrayLike, clusters: ArrayLike) -> Matching:
    """Name each cluster after a language, one to one, so that macro-F1 is highest.

    Parameters
    ----------
    languages, clusters
        Each item's true language and its cluster, as names or numbers. There may be fewer clusters than languages.

    Returns
    -------
    Matching

    Examples
    --------
    >>> from probestore.analysis.methods import match_clusters
    >>> matching = match_clusters(["yor", "yor", "swa", "swa"], [1, 1, 0, 1])
    >>> matching.assigned.tolist()
    ['yor', 'yor', 'swa', 'yor']
    >>> round(matching.f1, 2)
    0.73
    """
    language_codes, names = pd.factorize(as_labels(languages, "languages", np.size(languages)), sort=True)
    cluster_codes, cluster_names = pd.factorize(as_labels(clusters, "clusters", len(language_codes)), sort=True)
    if not 0 < len(cluster_names) <= len(names):
        raise ProbestoreError(
            f"{len(cluster_names)} clusters cannot be matched one to one with {len(names)} languages."
        )
    matching = _match_codes(language_codes, cluster_codes, len(names))
    return Matching(names[matching.assigned], matching.f1)


def _match_codes(languages: Codes, clusters: Codes, k: int) -> Matching:
    """Match clusters with languages, where both are numbered from 0 to `k` - 1."""
    from scipy.optimize import linear_sum_assignment

    # Both matrices have a row for each cluster, and a column for each language.
    counts = np.bincount(clusters * k + languages, minlength=k * k).reshape(k, k)
    f1 = 2 * counts / np.maximum(counts.sum(0) + counts.sum(1)[:, None], 1)
    rows, language_of_cluster = linear_sum_assignment(f1, maximize=True)
    return Matching(language_of_cluster[clusters], float(f1[rows, language_of_cluster].mean()))


def is_large(n_languages: int) -> bool:
    """Return whether a group has so many languages that it is clustered more cheaply."""
    return n_languages > MAX_SMALL_GROUP


def make_ngram_features(texts: pd.Series, n_languages: int) -> Any:
    """Return the TF-IDF of each text's character n-grams, for the baseline that needs no model.

    A large group gets only their main directions, as its sparse rows would take hours to cluster.
    """
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    features = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 3), dtype=np.float32).fit_transform(texts)
    if not is_large(n_languages) or min(features.shape) <= NGRAM_DIMENSIONS:
        return features
    return TruncatedSVD(NGRAM_DIMENSIONS, n_iter=2, random_state=0).fit_transform(features)


@dataclass(frozen=True)
class Clustering:
    """The outcome of K-Means under several seeds, with its scores.

    Attributes
    ----------
    names
        The languages. `languages` and `assigned` hold positions in this list.
    languages
        Each sentence's true language.
    ids
        A number for each sentence. Sentences that share one, as translations do, are drawn together by the bootstrap
        that gives the intervals.
    assigned
        The language that each sentence's cluster is named after, of shape (seed, sentence).
    """

    names: list[str]
    languages: Codes
    ids: Codes
    assigned: Codes

    @classmethod
    def fit(cls, features: Any, true_languages: pd.Series, ids: pd.Series, seeds: int) -> "Clustering":
        """Cluster the rows of `features` once for each seed, and name the clusters after languages."""
        from sklearn.cluster import KMeans

        languages, names = pd.factorize(true_languages)
        k = len(names)
        restarts = 1 if is_large(k) else _RESTARTS
        assigned = []
        for seed in range(seeds):
            # scikit-learn warns if there are fewer distinct vectors than clusters, as in a layer whose vectors are all
            # the same. The language analysis checks for such a layer itself.
            with warnings.catch_warnings(action="ignore"):
                clusters = KMeans(k, n_init=restarts, random_state=seed).fit_predict(features)
            assigned.append(_match_codes(languages, clusters, k).assigned)
        id_codes, _ = pd.factorize(ids)
        return cls(list(names), languages, id_codes, np.array(assigned))

    def f1_by_language(self) -> dict[str, Estimate]:
        """Return each language's F1."""
        is_right = self.assigned == self.languages
        scores = {}
        for code, name in enumerate(self.names):
            in_language = self.languages == code
            scores[name] = metrics.f1(self.ids, in_language, self.assigned == code, is_right & in_language)
        return scores

    def f1(self) -> Estimate:
        """Return the macro-F1 over languages."""
        return metrics.macro_f1(self.ids, self.languages, self.assigned, self.assigned == self.languages)

    def ami(self) -> Estimate:
        """Return the adjusted mutual information of clusters and languages, with no interval."""
        from sklearn.metrics import adjusted_mutual_info_score

        by_seed = [adjusted_mutual_info_score(self.languages, assigned) for assigned in self.assigned]
        return self._estimate_without_interval(by_seed)

    def chance_f1(self) -> Estimate:
        """Return the F1 that matching alone yields: that of the same clusters when the languages are shuffled."""
        random = np.random.default_rng(0)
        shuffles = [random.permutation(self.languages) for _ in range(_PERMUTATIONS)]
        by_seed = []
        for assigned in self.assigned:
            scores = [_match_codes(shuffled, assigned, len(self.names)).f1 for shuffled in shuffles]
            by_seed.append(np.mean(scores))
        return self._estimate_without_interval(by_seed)

    def confusion(self) -> pd.DataFrame:
        """Return how many `sentences` of each `language` fall in each language's `cluster`, averaged over seeds."""
        k = len(self.names)
        pairs = (self.languages * k + self.assigned).ravel()
        counts = np.bincount(pairs, minlength=k * k) / len(self.assigned)
        return pd.DataFrame(
            {"language": np.repeat(self.names, k), "cluster": np.tile(self.names, k), "sentences": counts}
        )

    def _estimate_without_interval(self, by_seed: list[Any]) -> Estimate:
        """Return the seeds' scores as an `Estimate`, a score with its bootstrap resamples. Those are all NaN."""
        return Estimate(np.array(by_seed), np.full(RESAMPLES, np.nan), len(self.languages))
