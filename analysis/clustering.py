"""K-Means against the true languages."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore import metrics
from probestore.analysis.probes import Codes
from probestore.metrics import Estimate

_RESTARTS = 10
_PERMUTATIONS = 100


def match(languages: Codes, clusters: Codes, k: int) -> tuple[Codes, float]:
    """Name each cluster after a language, one to one, so that macro-F1 is highest. Returns that too."""
    from scipy.optimize import linear_sum_assignment

    counts = np.bincount(clusters * k + languages, minlength=k * k).reshape(k, k)
    f1 = 2 * counts / np.maximum(counts.sum(0) + counts.sum(1)[:, None], 1)
    rows, names = linear_sum_assignment(f1, maximize=True)
    return names[clusters], float(f1[rows, names].mean())


@dataclass(frozen=True)
class Clustering:
    names: list[str]
    languages: Codes  # (sentences,)
    ids: NDArray[Any]  # Translations are resampled together.
    assigned: Codes  # (seeds, sentences)

    @classmethod
    def fit(cls, features: Any, table: pd.DataFrame, seeds: int) -> "Clustering":
        from sklearn.cluster import KMeans

        languages, names = pd.factorize(table["language"])
        with warnings.catch_warnings(action="ignore"):  # Too few distinct vectors are flagged in the results.
            found = [
                KMeans(len(names), n_init=_RESTARTS, random_state=seed).fit_predict(features) for seed in range(seeds)
            ]
        assigned = np.array([match(languages, clusters, len(names))[0] for clusters in found])
        return cls(list(names), languages, table["id"].to_numpy(), assigned)

    def f1_by_language(self) -> dict[str, Estimate]:
        right = self.assigned == self.languages
        return {
            name: metrics.f1(self.ids, self.languages == code, self.assigned == code, right & (self.languages == code))
            for code, name in enumerate(self.names)
        }

    def f1(self) -> Estimate:
        return metrics.average(list(self.f1_by_language().values()))

    def ami(self) -> Estimate:
        from sklearn.metrics import adjusted_mutual_info_score

        return self._without_interval([adjusted_mutual_info_score(self.languages, found) for found in self.assigned])

    def chance(self) -> Estimate:
        """The F1 that matching alone yields, from the same clusters under permuted languages."""
        random, k = np.random.default_rng(0), len(self.names)
        shuffles = [random.permutation(self.languages) for _ in range(_PERMUTATIONS)]
        return self._without_interval([np.mean([match(s, found, k)[1] for s in shuffles]) for found in self.assigned])

    def confusion(self) -> pd.DataFrame:
        """Sentences of each language in each language's cluster, averaged over seeds."""
        k = len(self.names)
        counts = np.bincount((self.languages * k + self.assigned).ravel(), minlength=k * k) / len(self.assigned)
        return pd.DataFrame(
            {"language": np.repeat(self.names, k), "cluster": np.tile(self.names, k), "sentences": counts}
        )

    def _without_interval(self, by_seed: list[Any]) -> Estimate:
        return Estimate(np.array(by_seed), np.full(metrics.RESAMPLES, np.nan), len(self.languages))
