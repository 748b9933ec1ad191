"""Find the groups of rows that must stay together, in one split or one resample, because values link them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def find_linked_groups(links: pd.DataFrame) -> NDArray[np.intp]:
    """Return each row's group number. Rows that share a value in any column are in one group. NaN links nothing."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    # Link each row to the first row with the same value, in each column. The groups are that graph's components.
    links = links.reset_index(drop=True)
    rows = pd.Series(np.arange(len(links)))
    linked_rows = [rows.groupby(links[name]).transform("first").fillna(rows).astype(int) for name in links]
    if not linked_rows:
        linked_rows = [rows]
    sources = np.tile(rows, len(linked_rows))
    targets = np.concatenate(linked_rows)
    graph = coo_array((np.ones(len(sources)), (sources, targets)), shape=(len(rows), len(rows)))
    _, groups = connected_components(graph, directed=False)
    return groups
