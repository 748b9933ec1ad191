"""A group of scores that can be compared, with their paired tests.

`analysis/comparison/` makes these, and `reports/findings/` shows them. Neither may import the other, so the type that
passes between them is here.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

# The kinds of test. A series, the checkpoints of one training run, enters the first two at its best step.
MODELS = "models"  # One model against another, with the better first.
BASELINE = "baseline"  # A model against one of its baselines, which the column `against` names.
STEPS = "steps"  # A series's last step against its first, each at its best layer.
LAYERS = "layers"  # The same two steps, at one layer.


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
        The table that `compare` would give. Its column `test` holds one of the kinds of test above, and `unlike` says
        what else two runs differ in. With no test, it has no rows.
    variants
        The dimensions (the columns that tell results apart, such as the corpus) that have several values among the
        analysis's results. A heading must name their values to tell this group from the others.
    has_other_probes
        Whether several kinds of probe are stored, of which `rows` has those that were kept.
    """

    rows: pd.DataFrame
    metric: str
    tests: pd.DataFrame
    variants: Sequence[str]
    has_other_probes: bool
