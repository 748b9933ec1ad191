"""Reads sentence vectors in several languages, with the ids that link translations.

The analyses that compare languages use these: language identification, retrieval and similarity.

- A *group* is the stored hidden states of one model for one language and split. `root` is the store's folder.
- A group's `items` is its table of sentences, and its `empty_rows` are those that gave no token.
- The *pivot* is the language that others are compared with.
- A *fingerprint* is a hash that identifies a group or a column.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.engine.selection import Selection, group_by
from probestore.analysis.inputs.documents import Clusters, document_fingerprints
from probestore.analysis.inputs.layer import read_nonempty_rows
from probestore.common.errors import ProbestoreError, join_names
from probestore.core.resources.language_codes import language_name
from probestore.core.tasks.units import Features
from probestore.store.records import Group


def is_sentences(group: Group) -> bool:
    return group.unit == "sentence"


def has_ids(selection: Selection, group: Group) -> bool:
    """Return whether a group holds sentences with an `id` column, by which translations can be found."""
    return is_sentences(group) and "id" in selection.fingerprints(group)


def translated_languages(selection: Selection) -> list[list[str]]:
    """Return the selected languages of each corpus that has sentence ids in two or more of them."""
    try:
        groups = selection.groups("language", lambda group: has_ids(selection, group))
    except ProbestoreError:  # None of the selected groups has sentence ids.
        return []
    languages_by_corpus = []
    for corpus_groups in group_by(groups, "corpus"):
        languages = list(dict.fromkeys(group.language for group in corpus_groups))
        if len(languages) > 1:
            languages_by_corpus.append(languages)
    return languages_by_corpus


def sentence_table(root: Path, group: Group) -> pd.DataFrame:
    """Return the `language`, `id` and `text` of each sentence that has a vector, indexed by its stored row.

    A sentence with no id gets a unique one, so that it is the translation of no other.
    """
    items = group.items.read(root).drop(index=group.empty_rows)
    ids = f"{group.language} {group.split} " + items["sentence"].astype(str)
    if "id" in items:
        ids = items["id"].where(items["id"] != "", ids)
    return pd.DataFrame({"language": group.language, "id": ids, "text": items["text"]})


def aligned_rows(root: Path, pair: tuple[Group, Group]) -> list[NDArray[np.intp]]:
    """Return, for each of two groups, the positions among its vectors of the sentences that both have, in one order."""
    group, pivot = pair
    ids = pd.Index(sentence_table(root, group)["id"])
    pivot_ids = pd.Index(sentence_table(root, pivot)["id"])
    if not (ids.is_unique and pivot_ids.is_unique):
        raise ProbestoreError(
            f"{group.corpus} repeats an id within one language, so translations are ambiguous. Make them unique."
        )
    shared_ids = ids.intersection(pivot_ids)
    if len(shared_ids) < 2:
        raise ProbestoreError(
            f"{group.corpus} {group.language} shares no translations with {pivot.language}. Check the ids."
        )
    return [ids.get_indexer(shared_ids), pivot_ids.get_indexer(shared_ids)]


def missing_pivot_message(pivot: str, corpus: str, languages: Sequence[str]) -> str:
    """Return the message for a pivot that is not among a corpus's stored `languages`."""
    return (
        f"The pivot {language_name(pivot)} is not stored for {corpus}. Extract it, or choose --pivot from: "
        f"{join_names(languages)}."
    )


def input_fingerprints(selection: Selection, groups: Sequence[Group]) -> list[str]:
    """Return the fingerprints of the groups' vectors, ids and documents, for the hash that names a result."""
    of_ids = []
    of_documents = []
    for group in groups:
        columns = selection.fingerprints(group)
        if "id" in columns:
            of_ids.append(columns["id"])
        of_documents += document_fingerprints(columns)
    return [group.fingerprint for group in groups] + of_ids + of_documents


@dataclass(frozen=True)
class Sentences:
    """One split of several languages, end to end. `groups` has one group for each language."""

    groups: tuple[Group, ...]

    @property
    def split(self) -> str:
        return self.groups[0].split

    def table(self, root: Path) -> pd.DataFrame:
        """Return the `language`, `id` and `text` of each sentence that has a vector."""
        return pd.concat([sentence_table(root, group) for group in self.groups], ignore_index=True)

    def features(self, root: Path, layer: int) -> Features:
        """Return a vector for each row of `table`."""
        return np.concatenate([read_nonempty_rows(root, group, layer) for group in self.groups])

    def clusters(self, root: Path, table: pd.DataFrame) -> pd.Series:
        """Return for each row of `table` a name that it shares with the rows that it is resampled with.

        Those are its translations and, if any language marks documents, the rest of its document.
        """
        for group in self.groups:
            clusters = Clusters.read(root, [group.items])
            if clusters.by_sentence is None:  # This language marks no documents, or too few to resample.
                continue
            ids = sentence_table(root, group)["id"]
            document_by_id = {}
            for sentence_id, document in zip(ids, clusters.for_sentences(ids.index), strict=True):
                document_by_id[sentence_id] = f"document {document}"
            return table["id"].map(document_by_id).fillna(table["id"])
        return table["id"]
