"""Match sentences with their translations, which have the same `id` in another language's table."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray


def match_translations(sentences: pd.DataFrame, others: pd.DataFrame) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the positions, in each table, of the sentences that both have. Equal places in the two are translations.

    An id that is empty, or that stands twice in a table, matches nothing.
    """
    positions = pd.merge(_list_unique_ids(sentences), _list_unique_ids(others), on="id", suffixes=("", "_other"))
    return positions["position"].to_numpy(), positions["position_other"].to_numpy()


def _list_unique_ids(sentences: pd.DataFrame) -> pd.DataFrame:
    ids = pd.DataFrame({"id": sentences.get("id", ""), "position": np.arange(len(sentences))}).astype({"id": "str"})
    return ids[ids["id"] != ""].drop_duplicates("id", keep=False)
