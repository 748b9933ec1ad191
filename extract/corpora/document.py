"""What every reader returns."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.common.errors import ProbestoreError, listing
from probestore.common.text_columns import text_array
from probestore.store.records import AS_WRITTEN


@dataclass(frozen=True)
class Document:
    """Sentences and, if the source marks them, their words. Labels are text; "" is no label.

    `sentences` has `sentence` (0, 1, …), `text`, and perhaps `id`, `language`, `split` and labels.
    `words` has `sentence`, `text`, labels and, from a treebank, `as_written`.
    """

    sentences: pd.DataFrame
    words: pd.DataFrame | None = None
    layout: str = ""  # How the file was read, in words.
    notes: tuple[str, ...] = ()  # What was skipped or changed.
    tally: Mapping[str, int] = field(default_factory=dict)  # The same, for what is counted.
    by_line: bool = False  # Whether it is plain text, whose lines may be translations of another file's.
    # By unit, each row's place among all that were read. Imported vectors come in that order.
    positions: Mapping[str, NDArray[np.intp]] = field(default_factory=dict)
    tree_faults: Mapping[int, str] = field(default_factory=dict)  # By sentence, why its heads cannot be used.

    def select(self, keep: NDArray[np.bool_]) -> "Document":
        """The sentences where `keep` is true, renumbered."""
        sentences = self.sentences[keep].reset_index(drop=True).assign(sentence=np.arange(keep.sum()))
        kept, words = {"sentence": keep}, self.words
        numbers = np.cumsum(keep) - 1
        if words is not None:
            kept["word"] = keep[words["sentence"]]
            words = words[kept["word"]].reset_index(drop=True)
            words = words.assign(sentence=numbers[words["sentence"]])
        positions = {unit: own[kept[unit]] for unit, own in self.positions.items()}
        faults = {int(numbers[at]): fault for at, fault in self.tree_faults.items() if keep[at]}
        return replace(self, sentences=sentences, words=words, positions=positions, tree_faults=faults)

    def in_documents(self, starts: Sequence[int]) -> "Document":
        """With its documents numbered, if the file marks any. `starts` are the positions of their first words."""
        if not starts or self.words is None or "document" in self.sentences:
            return self
        first_words = np.searchsorted(self.words["sentence"], self.sentences["sentence"])
        numbers = np.searchsorted(starts, first_words, "right")
        return replace(self, sentences=self.sentences.assign(document=text_array(numbers)))

    def table(self, unit: str) -> pd.DataFrame | None:
        return self.words if unit == "word" else self.sentences

    @property
    def sizes(self) -> dict[str, int]:
        """By each unit that it has, the number of rows."""
        return dict(zip(("sentence", "word"), map(len, self.tables()), strict=False))

    def tables(self) -> list[pd.DataFrame]:
        return [self.sentences] if self.words is None else [self.sentences, self.words]


def from_columns(sentences: Mapping[str, Sequence[Any]], words: Mapping[str, Any] | None = None) -> Document:
    """Build a document. Sentences that have no text of their own get that of their words."""
    table = pd.DataFrame(dict(sentences), dtype="str")
    if "id" in table:  # Some programs save 548 as 548.0, which would part it from its translations.
        table["id"] = table["id"].str.replace(r"^(\d+)\.0+$", r"\1", regex=True)
    if words is None:
        return Document(table.assign(sentence=np.arange(len(table))))
    numbers, texts = np.asarray(words["sentence"], np.int64), words["text"]
    edges = np.searchsorted(numbers, np.arange(numbers[-1] + 2 if len(numbers) else 1))
    own = table["text"].tolist() if "text" in table else [""] * (len(edges) - 1)
    written = words.get(AS_WRITTEN)
    whole = [
        text or ("".join(written[start:stop]).rstrip(" ") if written else " ".join(texts[start:stop]))
        for text, start, stop in zip(own, edges, edges[1:], strict=False)
    ]
    table = table.reindex(range(len(whole))).assign(text=text_array(whole), sentence=np.arange(len(whole)))
    labelled = {name: text_array(values) for name, values in words.items() if name != "sentence"}
    return Document(table, pd.DataFrame({"sentence": numbers, **labelled}))


def total_tally(documents: Iterable[Document]) -> Counter[str]:
    return sum((Counter(document.tally) for document in documents), Counter())


def joined(shards: Mapping[Any, Document]) -> Document:
    """The shards of one file, by their origin, as one document."""
    filled = {origin: shard for origin, shard in shards.items() if len(shard.sentences)}
    if len(filled) < 2:
        return next(iter((filled or shards).values()))
    if len({shard.words is None for shard in filled.values()}) > 1:
        raise ProbestoreError(f"The shards {listing(filled, 4)} do not all hold words. Export them again together.")
    parts, count = [], 0
    faults: dict[int, str] = {}
    for number, shard in enumerate(filled.values()):
        tables = [table.assign(sentence=table["sentence"] + count) for table in shard.tables()]
        if number and "document" in tables[0] and tables[0]["document"].iloc[0] in ("0", "1"):  # Numbered afresh.
            tables[0] = tables[0].assign(document=f"{number}." + tables[0]["document"])
        parts.append(tables)
        faults |= {count + at: fault for at, fault in shard.tree_faults.items()}
        count += len(shard.sentences)
    sentences, *words = (pd.concat(tables, ignore_index=True).fillna("") for tables in zip(*parts, strict=True))
    notes = tuple(note for shard in filled.values() for note in shard.notes)
    whole = replace(next(iter(filled.values())), notes=notes, tally=total_tally(filled.values()))
    return replace(whole, sentences=sentences, words=words[0] if words else None, tree_faults=faults)
