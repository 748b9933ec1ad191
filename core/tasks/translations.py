"""Match sentences with their translations, which have the same `id` in another language's table."""

import math

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# The lengths of real translations have a rank correlation of about 0.9, and those of unrelated texts one of 0.
_LEAST_LENGTH_CORRELATION = 0.5


def match_translations(sentences: pd.DataFrame, others: pd.DataFrame) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return the positions, in each table, of the sentences that both have. Equal places in the two are translations.

    An id that is empty, or that stands twice in a table, matches nothing.
    """
    positions = pd.merge(_list_unique_ids(sentences), _list_unique_ids(others), on="id", suffixes=("", "_other"))
    return positions["position"].to_numpy(), positions["position_other"].to_numpy()


def seem_unrelated(sentences: pd.DataFrame, others: pd.DataFrame) -> bool:
    """Return whether two tables seem to share ids only by chance, as any two files of 1,000 lines do."""
    rows, other_rows = match_translations(sentences, others)
    lengths = {
        "own": sentences["text"].str.len().to_numpy()[rows],
        "other": others["text"].str.len().to_numpy()[other_rows],
    }
    correlation = pd.DataFrame(lengths).corr("spearman").loc["own", "other"]
    standard_error = 1 / math.sqrt(max(1, len(rows) - 1))
    return bool(correlation + 2 * standard_error < _LEAST_LENGTH_CORRELATION)


def _list_unique_ids(sentences: pd.DataFrame) -> pd.DataFrame:
    ids = pd.DataFrame({"id": sentences.get("id", ""), "position": np.arange(len(sentences))}).astype({"id": "str"})
    return ids[ids["id"] != ""].drop_duplicates("id", keep=False)
