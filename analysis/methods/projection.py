"""Project vectors to two dimensions with UMAP, so that the same vectors always give the same picture."""

import warnings

import numpy as np

from probestore.analysis.methods.array_checks import Features

_NEIGHBOURS = 15
_MIN_POINTS = 5  # With fewer distinct vectors, the points are simply put on a line.
_EXACT_DISTANCES_BELOW = 4096  # UMAP itself computes all pairwise distances for fewer points than this.


def project(features: Features) -> Features:
    """Return two coordinates for each row. Equal rows go to UMAP once, and share a point.

    Duplicates could make the picture vary between runs. UMAP starts from eigenvectors of the graph of neighbours. On a
    graph with many equal points, SciPy's solver can restart from a random vector, which UMAP's seed does not control.
    """
    _, first_rows, point_of_row = np.unique(features, axis=0, return_index=True, return_inverse=True)
    points = features[first_rows] - features.mean(0)
    if len(points) < _MIN_POINTS:
        return np.column_stack([point_of_row, np.zeros(len(point_of_row))]).astype(np.float32)

    from sklearn.metrics import euclidean_distances
    from umap import UMAP

    # One matrix product gives the same distances as UMAP's own pairwise loop, much sooner.
    precompute = len(points) < _EXACT_DISTANCES_BELOW
    mapper = UMAP(
        n_neighbors=min(_NEIGHBOURS, len(points) - 1),
        metric="precomputed" if precompute else "euclidean",
        random_state=0,
        n_jobs=1,
    )
    # UMAP 0.6 adds a new way to place the points, which gives other pictures. `compatibility_layout` keeps the way of
    # 0.5, so that both releases use one method. UMAP 0.5 has no such parameter.
    if hasattr(mapper, "compatibility_layout"):
        mapper.set_params(compatibility_layout=True)
    with warnings.catch_warnings(action="ignore"):
        coordinates = mapper.fit_transform(euclidean_distances(points) if precompute else points)
    return coordinates[point_of_row]
