"""The dimensions along which results differ, and those that most analyses share."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Dimension:
    """A column that tells one result from another.

    Parameters
    ----------
    name
        The column's name. A setting of the same name fills it.
    label
        Its heading in tables and menus; by default, made from the name.
    holds
        What its values name, so that they are matched in any spelling and shown by name.
    variant
        A variant, such as the pooling, gets a menu in the report and a column only where it varies.
        Other dimensions are drawn side by side.
    sorts
        Whether results are ordered by it.
    optional
        Whether most results lack it. Tables then show it wherever one has it.
    beside
        For the other side of a pair: the dimension that it is set beside. It is shown as "Same" where the two agree.
    absent
        For an optional one: the value that a query names to get the results that lack it.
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
# The probing task that another analysis is of.
OF = Dimension("of", "Task", holds="task")
# A named set of languages.
GROUP = Dimension("group", variant=False)
# The column that `--label-column` named, for results that did not read their task's own.
LABEL_COLUMN = Dimension("label_column", optional=True)
# The number of sentences, for results that were trained on a sample of train.
TRAIN_SAMPLE = Dimension("train_sample", "Train sentences", optional=True)
# Their number, for results that were cross-validated.
FOLDS = Dimension("folds", optional=True, absent="0")
# One of those in a treebank's FEATS column.
FEATURE = Dimension("feature", optional=True)

COMMON = (OF, CORPUS, LABEL_COLUMN, GROUP, MODEL, LANGUAGE, FEATURE, FOLDS, POOLING, TRAIN_SAMPLE, PROBE, LAYER)
