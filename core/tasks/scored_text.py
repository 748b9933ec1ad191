"""`ScoredText`: one split of a corpus, as `probestore likelihood` scores it.

The command in `extract/likelihood/` runs models on it, and the analyses `likelihood` and `minimal-pairs` fit their
baseline on it. Those stages may not import each other, so the class stands here.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import pandas as pd

from probestore.declarations.score_warnings import ScoreWarning

# The names of the two analyses.
LIKELIHOOD = "likelihood"
MINIMAL_PAIRS = "minimal-pairs"
# The two kinds of `scoring`. A causal model gives a likelihood, and a masked one a pseudo-likelihood.
CAUSAL = "causal"
MASKED = "masked"
# The cost of a byte that a tokenizer hides from its model: that of a guess among all 256.
BITS_PER_HIDDEN_BYTE = 8

# By model and language, the columns that stand beside the scores, such as whether the model was trained on it.
ModelFacts = dict[tuple[str, str], dict[str, str]]


@dataclass(frozen=True, eq=False, kw_only=True)
class ScoredText:
    """One split of one language.

    Attributes
    ----------
    task
        `LIKELIHOOD`, or `MINIMAL_PAIRS`.
    sentences
        A row for each text that is not blank, with its number as `sentence`, its `text` and any other columns, such as
        `id`. Of a minimal pair, `text` is the good sentence and `second_text` the bad one.
    words
        The table of words, if the corpus is divided into words.
    train
        The texts of the train split. None if there is none, or if this is it.
    pivot
        The same split of the pivot language, if that holds translations of this one. The pivot's own is None.
    is_pivot
        Whether this is the pivot of others.
    categories
        The columns by which minimal pairs are broken down.
    credit
        The authors and licence of a built-in corpus, or "".
    """

    task: str
    corpus: str
    language: str
    split: str
    sentences: pd.DataFrame
    words: pd.DataFrame | None
    train: Sequence[str] | None
    pivot: "ScoredText | None" = None
    is_pivot: bool = False
    categories: Sequence[str] = ()
    credit: str = ""
    warnings: Sequence[ScoreWarning] = ()

    @property
    def key(self) -> tuple[str, str, str]:
        """What tells it from the other texts of a study."""
        return self.corpus, self.language, self.split
