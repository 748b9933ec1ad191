"""Units: what a probe labels. Each says how its examples and their vectors come from the stored rows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.metrics import entities
from probestore.studies.baselines import BILSTM, CONTROL, Baseline

# The two kinds of row that a store holds, and the poolings that make each from subwords.
POOLINGS = {"word": ("first", "last", "mean", "first-piece"), "sentence": ("first", "last", "mean")}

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


WORD = Unit("word", stored="word", baseline=CONTROL)
SPAN = Mentions("span", stored="word", baseline=CONTROL, reads_entity_tags=True)
SENTENCE = Unit("sentence", stored="sentence", baseline=BILSTM, recurs=False)
UNITS = {unit.name: unit for unit in (WORD, SPAN, SENTENCE)}
