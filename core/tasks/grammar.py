"""Reading a treebank's `head` and `feats` columns."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

HEAD, FEATS, POS = "head", "feats", "pos"
ROOT = -1  # In place of the row of a root's head.
MOST_WORDS_A_TREE = 1000  # Its distances grow with their square.
_FEATURE = re.compile(r"([^=\s]+)\s*=\s*(.+)")
# A comma also joins the values of one feature, so it and a space divide only where a name and its = follow.
_BETWEEN_FEATURES = re.compile(r"[|;]|[,\s]+(?=[^|;,=\s]+\s*=)")


def head_rows(words: pd.DataFrame) -> NDArray[np.intp]:
    """The row of each word's head, in sentences that have no fault. A word with no head gets `ROOT` too."""
    heads = _numbers(words[HEAD]).fillna(0).to_numpy(np.intp)
    firsts = np.searchsorted(words["sentence"], words["sentence"])
    return np.where(heads > 0, firsts + heads - 1, ROOT)


def _numbers(heads: pd.Series) -> pd.Series:
    return pd.to_numeric(heads.where(heads.str.fullmatch(r"[0-9]{1,9}(\.0+)?")))


def tree_faults(words: pd.DataFrame) -> dict[int, str]:
    """By sentence, why its heads are no tree. A sentence with no heads at all is unlabelled, which is no fault."""
    sentences, heads = words["sentence"], _numbers(words[HEAD])
    is_given = ~words[HEAD].isin(["", "_"])
    sizes, roots = sentences.groupby(sentences).transform("size"), (heads == 0).groupby(sentences).transform("sum")
    in_range = heads <= sizes
    facts = pd.DataFrame({"word": sentences.groupby(sentences).cumcount() + 1, "size": sizes, "roots": roots})
    facts = facts.assign(head=words[HEAD].str[:20], sentence=sentences)
    checks = {
        f"it has {{size:,}} words, over the limit of {MOST_WORDS_A_TREE:,}": sizes > MOST_WORDS_A_TREE,
        "word {word} has no head": ~is_given,
        "the head of word {word}, '{head}', is out of range (0 to {size})": ~in_range,
        "it has no root": roots == 0,
        "it has {roots} roots": roots > 1,
        "the heads above word {word} form a cycle": _never_reach_a_root(words.assign(head=words[HEAD][in_range])),
    }
    faults: dict[int, str] = {}
    is_labelled = is_given.groupby(sentences).transform("any")
    for wording, is_wrong in checks.items():
        for first in facts[is_wrong & is_labelled].drop_duplicates("sentence").to_dict("records"):
            faults.setdefault(first["sentence"], wording.format(**{str(name): first[name] for name in first}))
    return dict(sorted(faults.items()))


def id_faults(sentences: pd.Series, ids: pd.Series) -> dict[int, str]:
    """By sentence, where a table's IDs do not count from 1. Unless most start at 1, they number something else."""
    positions = sentences.groupby(sentences).cumcount() + 1
    is_wrong = _numbers(ids) != positions
    if is_wrong[positions == 1].mean() > 0.5:
        return {}
    firsts = sentences[is_wrong].drop_duplicates()
    return {int(firsts[at]): f"its word {positions[at]} has the ID {ids[at][:20]}" for at in firsts.index}


def _never_reach_a_root(words: pd.DataFrame) -> NDArray[np.bool_]:
    above = head_rows(words.fillna({HEAD: ""}))
    for _ in range(MOST_WORDS_A_TREE.bit_length()):  # Each step doubles the way up.
        above = np.where(above == ROOT, ROOT, above[above])
    return above != ROOT


def features_in(bundle: str) -> dict[str, str]:
    """From one word's `feats`, such as `Number=Plur|Person=3`."""
    pairs = (_FEATURE.fullmatch(part.strip()) for part in _BETWEEN_FEATURES.split(bundle))
    return {pair[1]: pair[2] for pair in pairs if pair}


def feature_values(bundles: pd.Series, feature: str) -> pd.Series:
    """Each word's value of a feature, or "" if it does not carry it."""
    return bundles.map({bundle: features_in(bundle).get(feature, "") for bundle in bundles.unique()}).astype("str")


def feature_counts(bundles: pd.Series) -> pd.Series:
    """The number of words with each `feature` and `value`."""
    rows = [
        (*pair, count) for bundle, count in bundles.value_counts().items() for pair in features_in(str(bundle)).items()
    ]
    return pd.DataFrame(rows, columns=["feature", "value", "words"]).groupby(["feature", "value"])["words"].sum()
