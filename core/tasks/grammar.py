"""Reads a treebank's `head` and `feats` columns, and checks that the heads form trees.

The functions take a table with one row for each word, in order, whose column `sentence` numbers the sentences. As in
CoNLL-U, `head` is the position of a word's head in its sentence, counted from 1, or 0 for the root. `feats` holds the
word's morphological features, such as `Number=Plur|Person=3`.
"""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray

HEAD = "head"
FEATS = "feats"
POS = "pos"
ROOT = -1  # What `head_rows` gives a root, whose head has no row.
MOST_WORDS_IN_A_TREE = 1000  # The table of distances between a sentence's words grows with the square of their number.

_MOST_CHARACTERS_QUOTED = 20
_FEATURE = re.compile(r"([^=\s]+)\s*=\s*(.+)")
# A comma also joins the values of one feature, so a comma or a space separates features only before a name and its =.
_BETWEEN_FEATURES = re.compile(r"[|;]|[,\s]+(?=[^|;,=\s]+\s*=)")


def head_rows(words: pd.DataFrame) -> NDArray[np.intp]:
    """Return the row of each word's head, or `ROOT` for a root or a word with no head. The trees must be valid."""
    heads = _parse_whole_numbers(words[HEAD]).fillna(0).to_numpy(np.intp)
    sentence_starts = np.searchsorted(words["sentence"], words["sentence"])  # The first row of each word's sentence.
    return np.where(heads > 0, sentence_starts + heads - 1, ROOT)


def tree_faults(words: pd.DataFrame) -> dict[int, str]:
    """Return, by sentence number, the first reason why a sentence's heads form no tree.

    A sentence with no heads at all is unlabelled, which is no fault.
    """
    sentences = words["sentence"]
    heads = _parse_whole_numbers(words[HEAD])
    has_head = ~words[HEAD].isin(["", "_"])
    sizes = sentences.groupby(sentences).transform("size")
    roots = (heads == 0).groupby(sentences).transform("sum")
    in_range = heads <= sizes

    # For each message, the words that it is true of. Its fields are the columns of `details`.
    checks = {
        f"it has {{size:,}} words, over the limit of {MOST_WORDS_IN_A_TREE:,}": sizes > MOST_WORDS_IN_A_TREE,
        "word {word} has no head": ~has_head,
        "the head of word {word}, '{head}', is out of range (0 to {size})": ~in_range,
        "it has no root": roots == 0,
        "it has {roots} roots": roots > 1,
        "the heads above word {word} form a cycle": _never_reaches_a_root(words.assign(head=words[HEAD][in_range])),
    }
    details = pd.DataFrame(
        {
            "sentence": sentences,
            "word": _positions(sentences),
            "head": words[HEAD].str[:_MOST_CHARACTERS_QUOTED],
            "size": sizes,
            "roots": roots,
        }
    )

    faults: dict[int, str] = {}
    is_labelled = has_head.groupby(sentences).transform("any")
    for message, is_wrong in checks.items():
        first_wrong_words = details[is_wrong & is_labelled].drop_duplicates("sentence")
        for word in first_wrong_words.to_dict("records"):
            fields = {str(name): value for name, value in word.items()}
            faults.setdefault(word["sentence"], message.format(**fields))
    return dict(sorted(faults.items()))


def id_faults(sentences: pd.Series, ids: pd.Series) -> dict[int, str]:
    """Return, by sentence number, a message about the first word whose ID is not its position, counted from 1.

    If most sentences do not start at 1, the IDs number something else, and nothing is reported.
    """
    positions = _positions(sentences)
    is_wrong = _parse_whole_numbers(ids) != positions
    if is_wrong[positions == 1].mean() > 0.5:
        return {}
    faults = {}
    for row in sentences[is_wrong].drop_duplicates().index:
        faults[int(sentences[row])] = f"its word {positions[row]} has the ID {ids[row][:_MOST_CHARACTERS_QUOTED]}"
    return faults


def _positions(sentences: pd.Series) -> pd.Series:
    """Return each word's position in its sentence, counted from 1."""
    return sentences.groupby(sentences).cumcount() + 1


def _parse_whole_numbers(texts: pd.Series) -> pd.Series:
    """Return texts such as `3` or `3.0` as numbers, and any other as NaN."""
    return pd.to_numeric(texts.where(texts.str.fullmatch(r"[0-9]{1,9}(\.0+)?")))


def _never_reaches_a_root(words: pd.DataFrame) -> NDArray[np.bool_]:
    """Return for each word whether following its heads leads into a cycle."""
    ancestors = head_rows(words.fillna({HEAD: ""}))
    for _ in range(MOST_WORDS_IN_A_TREE.bit_length()):  # Each step doubles the distance to the ancestor.
        ancestors = np.where(ancestors == ROOT, ROOT, ancestors[ancestors])
    return ancestors != ROOT


def parse_feats(feats: str) -> dict[str, str]:
    """Parse one word's `feats`, such as `Number=Plur|Person=3`, into values by feature."""
    features = {}
    for part in _BETWEEN_FEATURES.split(feats):
        match = _FEATURE.fullmatch(part.strip())
        if match:
            features[match[1]] = match[2]
    return features


def feature_values(feats: pd.Series, feature: str) -> pd.Series:
    """Return each word's value of one feature, or "" for a word that lacks it."""
    values = {text: parse_feats(text).get(feature, "") for text in feats.unique()}
    return feats.map(values).astype("str")


def feature_counts(feats: pd.Series) -> pd.Series:
    """Return the number of words with each value of each feature, indexed by `feature` and `value`."""
    rows = []
    for text, count in feats.value_counts().items():
        for feature, value in parse_feats(str(text)).items():
            rows.append((feature, value, count))
    counts = pd.DataFrame(rows, columns=["feature", "value", "words"])
    return counts.groupby(["feature", "value"])["words"].sum()
