"""Units: what a probe labels. Each says how its examples and their vectors come from the stored rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.core.tasks.baselines import BILSTM, CONTROL, TWIN, Baseline
from probestore.core.tasks.grammar import HEAD, POS, ROOT, head_rows
from probestore.core.tasks.metrics import entities

# The two kinds of row that a store holds, and the poolings that make each from subwords.
POOLINGS = {"word": ("first", "last", "mean", "first-piece"), "sentence": ("first", "last", "mean")}

_BLANK = "_"  # As CoNLL-U writes it, and so a table that was made from it.

Features = NDArray[np.float32]
ReadRows = Callable[[NDArray[np.intp]], Features]


@dataclass(frozen=True)
class Unit:
    """A unit with one example for each labelled row. Others override the two methods."""

    name: str
    stored: str  # The kind of row that it is made from.
    baseline: Baseline
    recurs: bool = True  # Whether one text comes up many times, so that a probe can memorise its label.
    reads_entity_tags: bool = False
    needs_trees: bool = False
    uses: tuple[str, ...] = ()  # Further columns that it reads, where a corpus has them.
    width: int = 1  # Of an example's vector, in stored vectors.
    shown: tuple[str, ...] = ()  # Those of its own columns that stand beside predictions.

    def examples(self, items: pd.DataFrame, labels: pd.Series, empty: NDArray[np.bool_]) -> pd.DataFrame:
        """A row for each example: `row`, `sentence`, `text`, `gold`, and `empty` if it has no vector."""
        table = items[["sentence", "text"]].assign(gold=labels, empty=empty)
        return table[labels.notna() & (labels != "")].reset_index(names="row")

    def features(self, examples: pd.DataFrame, read: ReadRows, empty_rows: list[int]) -> Features:
        """A vector for each of `examples`, none of which is empty. `read` takes rows in rising order."""
        return read(examples["row"].to_numpy())


class Mentions(Unit):
    """The spans that entity tags mark, labelled with their type. A span's vector is the mean of its words'."""

    def examples(self, items: pd.DataFrame, labels: pd.Series, empty: NDArray[np.bool_]) -> pd.DataFrame:
        texts, sentences = items["text"].tolist(), items["sentence"].tolist()
        mentions = [
            (start, sentences[start], " ".join(texts[start:stop]), kind, empty[start:stop].all(), stop)
            for start, stop, kind in entities(labels.tolist(), sentences)
        ]
        columns = {"row": int, "sentence": int, "text": "str", "gold": "str", "empty": bool, "stop": int}
        return pd.DataFrame(mentions, columns=list(columns)).astype(columns)

    def features(self, examples: pd.DataFrame, read: ReadRows, empty_rows: list[int]) -> Features:
        starts = examples["row"].to_numpy()
        if examples.empty:
            return read(starts)
        spans = [np.arange(start, stop) for start, stop in zip(starts, examples["stop"], strict=True)]
        rows = np.setdiff1d(np.concatenate(spans), empty_rows)
        firsts = np.searchsorted(rows, starts)
        sizes = np.diff(firsts, append=len(rows)).astype(np.float32)
        return np.add.reduceat(read(rows), firsts) / sizes[:, None]


class Arcs(Unit):
    """Each word but the root, with its head. Its vector is the head's, then its own, and its text is its own."""

    def examples(self, items: pd.DataFrame, labels: pd.Series, empty: NDArray[np.bool_]) -> pd.DataFrame:
        heads = head_rows(items)
        table = super().examples(items, labels.where((heads != ROOT) & (labels != _BLANK)), empty | empty[heads])
        own = heads[table["row"]]
        return table.assign(head_row=own, head_word=items["text"].array.take(own))

    def features(self, examples: pd.DataFrame, read: ReadRows, empty_rows: list[int]) -> Features:
        rows, places = np.unique(examples[["head_row", "row"]], return_inverse=True)
        vectors = read(rows)
        return vectors[places].reshape(len(examples), self.width * vectors.shape[1])


class Trees(Unit):
    """The words of sentences that have a tree. `gold` is the head's number, and `punctuation` goes by the UPOS tag."""

    def examples(self, items: pd.DataFrame, labels: pd.Series, empty: NDArray[np.bool_]) -> pd.DataFrame:
        table = super().examples(items, labels.where(labels != _BLANK), empty)
        punctuation = (items[POS].str.upper() == "PUNCT").to_numpy()[table["row"]] if POS in items else False
        return table.assign(gold=pd.to_numeric(table["gold"]).astype(int), punctuation=punctuation)


WORD = Unit("word", stored="word", baseline=CONTROL)
SPAN = Mentions("span", stored="word", baseline=CONTROL, reads_entity_tags=True)
SENTENCE = Unit("sentence", stored="sentence", baseline=BILSTM, recurs=False)
ARC = Arcs("arc", stored="word", baseline=CONTROL, needs_trees=True, uses=(HEAD,), width=2, shown=("head_word",))
TREE = Trees("tree", stored="word", baseline=TWIN, needs_trees=True, uses=(POS,))
# Those that a task of the user's can have.
UNITS = {unit.name: unit for unit in (WORD, SPAN, ARC, SENTENCE)}
