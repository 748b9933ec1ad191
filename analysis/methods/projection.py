"""Seeded UMAP coordinates."""

import warnings

import numpy as np

from probestore.analysis.methods.array_checks import Features

_NEIGHBOURS = 15
_FEWEST_POINTS = 5
_MOST_FOR_EXACT_DISTANCES = 4096


def project(features: Features) -> Features:
    """Two coordinates for each row. Equal rows share a point, as duplicates would defeat the seed."""
    _, first, inverse = np.unique(features, axis=0, return_index=True, return_inverse=True)
    distinct = features[first] - features.mean(0)
    if len(distinct) < _FEWEST_POINTS:
        return np.column_stack([inverse, np.zeros(len(inverse))]).astype(np.float32)
    from sklearn.metrics import euclidean_distances
    from umap import UMAP

    # One matrix product gives the same distances as UMAP's own pairwise loop, much sooner.
    exact = len(distinct) < _MOST_FOR_EXACT_DISTANCES
    mapper = UMAP(
        n_neighbors=min(_NEIGHBOURS, len(distinct) - 1),
        metric="precomputed" if exact else "euclidean",
        random_state=0,
        n_jobs=1,
    )
    if hasattr(mapper, "compatibility_layout"):  # Before 0.6, UMAP has no other layout.
        mapper.set_params(compatibility_layout=True)
    with warnings.catch_warnings(action="ignore"):
        return mapper.fit_transform(euclidean_distances(distinct) if exact else distinct)[inverse]
