"""The units that a probe can label: words, entity spans, dependency arcs, trees and sentences.

The *store* (the folder of vectors and results) holds only two kinds of row, words and sentences, each with a vector. A
unit says how a probe's examples, and their vectors, are made from those rows. A row is *empty* if its text gave no
token, so that it has no vector.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.core.tasks.baselines import BILSTM, CONTROL, TWIN, Baseline
from probestore.core.tasks.entity_tags import entities
from probestore.core.tasks.grammar import HEAD, POS, ROOT, head_rows
from probestore.store.records import CONTEXT_COLUMNS

# For each kind of stored row, the poolings that can make its vector from those of its subwords. Add a new one
# at the end: the `pooling` analysis tests the others against the earliest that is stored.
POOLINGS = {"word": ("first", "last", "mean", "first-piece"), "sentence": ("first", "last", "mean")}
# These combine all the tokens of a word or sentence. The others take one token's hidden state.
ALL_TOKEN_POOLINGS = ("mean",)

_BLANK = "_"  # "No value" in CoNLL-U, and so in any table that was made from it.

Features = NDArray[np.float32]
ReadRows = Callable[[NDArray[np.intp]], Features]  # Reads the vectors of stored rows, given in rising order.


@dataclass(frozen=True)
class Unit:
    """A unit with one example for each labelled row. Other units override the two methods.

    Attributes
    ----------
    name
        What a run's settings call it.
    stored
        The kind of stored row that it is made from: `word` or `sentence`.
    baseline
        What a probe of this unit is compared with by default: a control task (`CONTROL`), the model with random weights
        (`TWIN`) or an untrained BiLSTM (`BILSTM`).
    recurs
        Whether one text comes up many times, as words do and sentences do not, so that a probe can memorise its label.
    reads_entity_tags
        Whether its labels must be tags such as B-LOC.
    needs_trees
        Whether the corpus must have valid dependency trees.
    uses
        Further columns that it reads if a corpus has them, such as `pos`, by which trees find punctuation.
    width
        How many stored vectors are joined to make an example's vector.
    shown
        The columns of its examples that are shown beside predictions, in addition to the usual ones.
    """

    name: str
    stored: str
    baseline: Baseline
    recurs: bool = True
    reads_entity_tags: bool = False
    needs_trees: bool = False
    uses: tuple[str, ...] = ()
    width: int = 1
    shown: tuple[str, ...] = ()

    def examples(self, items: pd.DataFrame, labels: pd.Series, empty: NDArray[np.bool_]) -> pd.DataFrame:
        """Return a table of examples, from the stored rows, each row's label and whether each row is empty.

        Its columns are `row` (the stored row), `sentence`, `text`, `gold` (the label) and `empty`. A pair also has
        its second text, and a target word the rest of its sentence.
        """
        table = items.filter(["sentence", "text", *CONTEXT_COLUMNS]).assign(gold=labels, empty=empty)
        is_labelled = labels.notna() & (labels != "")
        return table[is_labelled].reset_index(names="row")

    def features(self, examples: pd.DataFrame, read_rows: ReadRows, empty_rows: list[int]) -> Features:
        """Return a vector for each of `examples`, none of which may be empty."""
        return read_rows(examples["row"].to_numpy())


class Mentions(Unit):
    """The spans that entity tags mark, labelled with their type. A span's vector is the mean of its words' vectors."""

    def examples(self, items: pd.DataFrame, labels: pd.Series, empty: NDArray[np.bool_]) -> pd.DataFrame:
        """Return a row for each span. `row` is its first word, and `stop` is the row after its last."""
        texts = items["text"].tolist()
        sentences = items["sentence"].tolist()
        mentions = []
        for start, stop, entity_type in entities(labels.tolist(), sentences):
            text = " ".join(texts[start:stop])
            mentions.append((start, sentences[start], text, entity_type, empty[start:stop].all(), stop))
        columns = {"row": int, "sentence": int, "text": "str", "gold": "str", "empty": bool, "stop": int}
        return pd.DataFrame(mentions, columns=list(columns)).astype(columns)

    def features(self, examples: pd.DataFrame, read_rows: ReadRows, empty_rows: list[int]) -> Features:
        """Return for each span the mean of its words' vectors, without the empty words."""
        starts = examples["row"].to_numpy()
        if examples.empty:
            return read_rows(starts)
        spans = [np.arange(start, stop) for start, stop in zip(starts, examples["stop"], strict=True)]
        rows = np.setdiff1d(np.concatenate(spans), empty_rows)
        span_offsets = np.searchsorted(rows, starts)  # Where each span begins among `rows`.
        span_sizes = np.diff(span_offsets, append=len(rows)).astype(np.float32)
        return np.add.reduceat(read_rows(rows), span_offsets) / span_sizes[:, None]


class Arcs(Unit):
    """The dependency arcs: each word but the root, with its head. An arc's text and label are the dependent's."""

    def examples(self, items: pd.DataFrame, labels: pd.Series, empty: NDArray[np.bool_]) -> pd.DataFrame:
        """Return a row for each arc, with the further columns `head_row` and `head_word`."""
        heads = head_rows(items)
        arc_labels = labels.where((heads != ROOT) & (labels != _BLANK))
        table = super().examples(items, arc_labels, empty | empty[heads])
        example_heads = heads[table["row"]]
        return table.assign(head_row=example_heads, head_word=items["text"].array.take(example_heads))

    def features(self, examples: pd.DataFrame, read_rows: ReadRows, empty_rows: list[int]) -> Features:
        """Return for each arc the head's vector, followed by the dependent's."""
        rows, positions = np.unique(examples[["head_row", "row"]], return_inverse=True)
        vectors = read_rows(rows)
        return vectors[positions].reshape(len(examples), self.width * vectors.shape[1])


class Trees(Unit):
    """The words of the sentences that have a dependency tree."""

    def examples(self, items: pd.DataFrame, labels: pd.Series, empty: NDArray[np.bool_]) -> pd.DataFrame:
        """Return a row for each word. `gold` is the number of its head, and `punctuation` is true for PUNCT."""
        table = super().examples(items, labels.where(labels != _BLANK), empty)
        table = table.assign(gold=pd.to_numeric(table["gold"]).astype(int))
        if POS not in items:
            return table.assign(punctuation=False)
        is_punctuation = (items[POS].str.upper() == "PUNCT").to_numpy()
        return table.assign(punctuation=is_punctuation[table["row"]])


WORD = Unit("word", stored="word", baseline=CONTROL)
SPAN = Mentions("span", stored="word", baseline=CONTROL, reads_entity_tags=True)
SENTENCE = Unit("sentence", stored="sentence", baseline=BILSTM, recurs=False)
ARC = Arcs("arc", stored="word", baseline=CONTROL, needs_trees=True, uses=(HEAD,), width=2, shown=("head_word",))
TREE = Trees("tree", stored="word", baseline=TWIN, needs_trees=True, uses=(POS,))
# The units that a user's own task can have, by name.
UNITS = {unit.name: unit for unit in (WORD, SPAN, ARC, SENTENCE)}
