"""`Dimension`, a column such as the model or the layer that tells results apart, and the common dimensions.

An analysis lists its dimensions in its declaration, which is its description of itself as data. Field names are stored
with results, and must not change.
"""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Dimension:
    """A column of the results that tells one result from another.

    Parameters
    ----------
    name
        The column's name. If the analysis has a setting of the same name, that setting fills the column.
    label
        The heading to show in tables and menus. By default it is made from `name`.
    holds
        Whether the values are names of models, languages or tasks. Queries then match them in any spelling, and
        reports show display names in place of codes.
    variant
        If true, as for the pooling, the report offers the values in a menu, and tables have the column only where it
        varies. If false, as for the language, the values are drawn side by side.
    sorts
        Whether results are sorted by this column.
    optional
        Whether most results have no value for it. Tables then have the column whenever any result has a value.
    beside
        For the second member of a pair, such as `other_model`, the name of the first member's dimension. Where the two
        values are equal, the second is shown as "Same".
    absent
        For an optional dimension, the value that a query can give to get the results that have none. For example,
        `folds=0` gets those that were not cross-validated.

    Examples
    --------
    >>> from probestore.analysis import CORPUS, LANGUAGE, LAYER, MODEL, Dimension
    >>> neighbours = Dimension("neighbours", label="Nearest neighbours")
    >>> [dimension.name for dimension in (CORPUS, MODEL, LANGUAGE, neighbours, LAYER) if dimension.variant]
    ['corpus', 'neighbours']
    """

    name: str
    label: str = ""
    holds: Literal["", "model", "language", "task"] = ""
    variant: bool = True
    sorts: bool = True
    optional: bool = False
    beside: str = ""
    absent: str = ""


CORPUS = Dimension("corpus")
MODEL = Dimension("model", holds="model", variant=False)
LANGUAGE = Dimension("language", holds="language", variant=False)
POOLING = Dimension("pooling")
PROBE = Dimension("probe")
LAYER = Dimension("layer", variant=False)
# The probing task that an analysis is about, as in "erasure of pos".
OF = Dimension("of", "Task", holds="task")
# The name of a set of languages that were analysed together.
GROUP = Dimension("group", variant=False)
# The column that `--label-column` named, for results that did not use their task's usual column.
LABEL_COLUMN = Dimension("label_column", optional=True)
# The number of sentences, for results that were trained on a sample of the train split.
TRAIN_SAMPLE = Dimension("train_sample", "Train sentences", optional=True)
# The number of folds, for results that were cross-validated.
FOLDS = Dimension("folds", optional=True, absent="0")
# A morphological feature from a treebank's FEATS column, such as Case.
FEATURE = Dimension("feature", optional=True)

COMMON = (OF, CORPUS, LABEL_COLUMN, GROUP, MODEL, LANGUAGE, FEATURE, FOLDS, POOLING, TRAIN_SAMPLE, PROBE, LAYER)
