"""What every reader returns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

# Names that the store and its views use for themselves.
_RESERVED = {"sentence", "text", "id", "word", "layer", "dim", "row", "empty", "corpus", "language", "split"}


@dataclass(frozen=True)
class Document:
    """Sentences and, if the source marks them, their words. Labels are text; "" is no label.

    `sentences` has `sentence` (0, 1, …), `text`, and perhaps `id`, `language`, `split` and labels.
    `words` has `sentence`, `text` and labels.
    """

    sentences: pd.DataFrame
    words: pd.DataFrame | None = None

    def select(self, keep: NDArray[np.bool_]) -> "Document":
        """The sentences where `keep` is true, renumbered."""
        sentences = self.sentences[keep].reset_index(drop=True).assign(sentence=np.arange(keep.sum()))
        if self.words is None:
            return Document(sentences)
        words = self.words[keep[self.words["sentence"]]].reset_index(drop=True)
        return Document(sentences, words.assign(sentence=(np.cumsum(keep) - 1)[words["sentence"]]))

    def table(self, unit: str) -> pd.DataFrame | None:
        return self.words if unit == "word" else self.sentences

    def tables(self) -> list[pd.DataFrame]:
        return [self.sentences] if self.words is None else [self.sentences, self.words]


def label_name(name: str) -> str:
    return f"{name}_label" if name.lower() in _RESERVED else name


def from_columns(sentences: Mapping[str, Sequence[Any]], words: Mapping[str, Any] | None = None) -> Document:
    """Build a document. Sentences that have no text of their own get their words, joined by spaces."""
    table = pd.DataFrame(dict(sentences), dtype="str")
    if "id" in table:  # Some programs save 548 as 548.0, which would part it from its translations.
        table["id"] = table["id"].str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    if words is None:
        return Document(table.assign(sentence=np.arange(len(table))))
    numbers, texts = np.asarray(words["sentence"], np.int64), words["text"]
    edges = np.searchsorted(numbers, np.arange(numbers[-1] + 2 if len(numbers) else 1))
    own = table["text"].tolist() if "text" in table else [""] * (len(edges) - 1)
    joined = [text or " ".join(texts[start:stop]) for text, start, stop in zip(own, edges, edges[1:], strict=False)]
    table = table.reindex(range(len(joined))).assign(text=pd.array(joined, "str"), sentence=np.arange(len(joined)))
    labelled = {name: pd.array(values, "str") for name, values in words.items() if name != "sentence"}
    return Document(table, pd.DataFrame({"sentence": numbers, **labelled}))
