"""A group of scores that can be compared, with their paired tests.

`analysis/comparison/` makes these, and `reports/findings/` shows them. Neither may import the other, so the type that
passes between them is here.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True)
class ScoreGroup:
    """The best scores of one task and corpus, for each model and language, and the tests among them.

    Attributes
    ----------
    rows
        Rows of `results --best`, in any metric. Each model has one probe, such as `mlp`, for each language.
    metric
        The metric that was tested.
    tests
        The table that `compare` would give, with the better model first in each row. Its column `unlike` says what
        else the two runs differ in. A lone model is tested against its baseline. With no test, it has no rows.
    variants
        The dimensions (the columns that tell results apart, such as the corpus) that have several values among the
        analysis's results. A heading must name their values to tell this group from the others.
    chosen_among
        The dimensions, such as the pooling, for which several values were tried, and `rows` has the one that was kept.
    """

    rows: pd.DataFrame
    metric: str
    tests: pd.DataFrame
    variants: Sequence[str]
    chosen_among: Sequence[str]
