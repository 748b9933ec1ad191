"""K-Means against the true languages."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from probestore.analysis.methods.array_checks import Codes, as_labels
from probestore.common.errors import ProbestoreError
from probestore.core.tasks import metrics
from probestore.core.tasks.metrics import Estimate

# The time of K-Means grows with the square of the languages. Past this many, a group is *large*, and gets less of it.
MOST_IN_A_SMALL_GROUP = 32
NGRAM_DIMENSIONS = 256  # Of a large group.
_RESTARTS = 10
_PERMUTATIONS = 100


@dataclass(frozen=True)
class Matching:
    """The language that each item's cluster is named after, and the macro-F1 of those names."""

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
    """
    codes, names = pd.factorize(as_labels(languages, "languages", np.size(languages)), sort=True)
    found, distinct = pd.factorize(as_labels(clusters, "clusters", len(codes)), sort=True)
    if not 0 < len(distinct) <= len(names):
        raise ProbestoreError(f"{len(distinct)} clusters cannot be matched one to one with {len(names)} languages.")
    assigned, f1 = _match(codes, found, len(names))
    return Matching(names[assigned], f1)


def _match(languages: Codes, clusters: Codes, k: int) -> tuple[Codes, float]:
    """Each item's assigned language, and the macro-F1, for languages and clusters numbered below `k`."""
    from scipy.optimize import linear_sum_assignment

    counts = np.bincount(clusters * k + languages, minlength=k * k).reshape(k, k)
    f1 = 2 * counts / np.maximum(counts.sum(0) + counts.sum(1)[:, None], 1)
    rows, names = linear_sum_assignment(f1, maximize=True)
    return names[clusters], float(f1[rows, names].mean())


def is_large(languages: int) -> bool:
    return languages > MOST_IN_A_SMALL_GROUP


def ngram_features(texts: pd.Series, languages: int) -> Any:
    """TF-IDF of characters. A large group gets their main directions, as its sparse rows take hours to cluster."""
    from sklearn.decomposition import TruncatedSVD
    from sklearn.feature_extraction.text import TfidfVectorizer

    features = TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 3), dtype=np.float32).fit_transform(texts)
    if not is_large(languages) or min(features.shape) <= NGRAM_DIMENSIONS:
        return features
    return TruncatedSVD(NGRAM_DIMENSIONS, n_iter=2, random_state=0).fit_transform(features)


@dataclass(frozen=True)
class Clustering:
    names: list[str]
    languages: Codes  # (sentences,)
    ids: Codes  # Sentences that share one are resampled together, as translations are.
    assigned: Codes  # (seeds, sentences)

    @classmethod
    def fit(cls, features: Any, true_languages: pd.Series, ids: pd.Series, seeds: int) -> "Clustering":
        from sklearn.cluster import KMeans

        languages, names = pd.factorize(true_languages)
        restarts = 1 if is_large(len(names)) else _RESTARTS
        with warnings.catch_warnings(action="ignore"):  # Too few distinct vectors are flagged in the results.
            found = [
                KMeans(len(names), n_init=restarts, random_state=seed).fit_predict(features) for seed in range(seeds)
            ]
        assigned = np.array([_match(languages, clusters, len(names))[0] for clusters in found])
        return cls(list(names), languages, pd.factorize(ids)[0], assigned)

    def f1_by_language(self) -> dict[str, Estimate]:
        right = self.assigned == self.languages
        return {
            name: metrics.f1(self.ids, self.languages == code, self.assigned == code, right & (self.languages == code))
            for code, name in enumerate(self.names)
        }

    def f1(self) -> Estimate:
        return metrics.macro_f1(self.ids, self.languages, self.assigned, self.assigned == self.languages)

    def ami(self) -> Estimate:
        from sklearn.metrics import adjusted_mutual_info_score

        return self._without_interval([adjusted_mutual_info_score(self.languages, found) for found in self.assigned])

    def chance(self) -> Estimate:
        """The F1 that matching alone yields, from the same clusters under permuted languages."""
        random, k = np.random.default_rng(0), len(self.names)
        shuffles = [random.permutation(self.languages) for _ in range(_PERMUTATIONS)]
        return self._without_interval([np.mean([_match(s, found, k)[1] for s in shuffles]) for found in self.assigned])

    def confusion(self) -> pd.DataFrame:
        """Sentences of each language in each language's cluster, averaged over seeds."""
        k = len(self.names)
        counts = np.bincount((self.languages * k + self.assigned).ravel(), minlength=k * k) / len(self.assigned)
        return pd.DataFrame(
            {"language": np.repeat(self.names, k), "cluster": np.tile(self.names, k), "sentences": counts}
        )

    def _without_interval(self, by_seed: list[Any]) -> Estimate:
        return Estimate(np.array(by_seed), np.full(metrics.RESAMPLES, np.nan), len(self.languages))
