"""Sentences in several languages, with the ids that link translations."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.analysis.engine.selection import Selection, by
from probestore.analysis.inputs.documents import Clusters, document_fingerprints
from probestore.analysis.inputs.layer import filled_rows
from probestore.common.errors import ProbestoreError, listing
from probestore.core.resources.languages import display_name
from probestore.core.settings.declaring import Setting
from probestore.core.tasks.units import Features
from probestore.store.records import Group

Pivot = Annotated[str, Setting("The language whose translations the others are set beside.")]
DEFAULT_PIVOT = "eng"


def is_sentences(group: Group) -> bool:
    return group.unit == "sentence"


def has_ids(selection: Selection, group: Group) -> bool:
    return is_sentences(group) and "id" in selection.fingerprints(group)


def translated_languages(selection: Selection) -> list[list[str]]:
    """The chosen languages of each corpus that has translations in two or more of them."""
    try:
        linked = selection.groups("language", lambda group: has_ids(selection, group))
    except ProbestoreError:
        return []
    languages = [list(dict.fromkeys(group.language for group in same)) for same in by(linked, "corpus")]
    return [own for own in languages if len(own) > 1]


def sentence_table(root: Path, group: Group) -> pd.DataFrame:
    """The sentences that have a vector, by row. With no ids, none is a translation of another."""
    items = group.items.read(root).drop(index=group.empty_rows)
    own = f"{group.language} {group.split} " + items["sentence"].astype(str)
    ids = items["id"].where(items["id"] != "", own) if "id" in items else own
    return pd.DataFrame({"language": group.language, "id": ids, "text": items["text"]})


def aligned_rows(root: Path, pair: tuple[Group, Group]) -> list[NDArray[np.intp]]:
    """Where, among each side's vectors, the sentences that both sides have stand."""
    own, pivot = pair
    ids = [pd.Index(sentence_table(root, group)["id"]) for group in pair]
    if not all(side.is_unique for side in ids):
        raise ProbestoreError(
            f"{own.corpus} repeats an id within one language, so translations are ambiguous. Make them unique."
        )
    shared = ids[0].intersection(ids[1])
    if len(shared) < 2:
        raise ProbestoreError(
            f"{own.corpus} {own.language} shares no translations with {pivot.language}. Check the ids."
        )
    return [side.get_indexer(shared) for side in ids]


def lack_of_pivot(pivot: str, corpus: str, languages: Sequence[str]) -> str:
    return (
        f"The pivot {display_name(pivot)} is not stored for {corpus}. Extract it, or choose --pivot from: "
        f"{listing(languages)}."
    )


def inputs(selection: Selection, groups: Sequence[Group]) -> list[str]:
    ids = (selection.fingerprints(group).get("id") for group in groups)
    documents = (name for group in groups for name in document_fingerprints(selection.fingerprints(group)))
    return [*(group.fingerprint for group in groups), *filter(None, ids), *documents]


@dataclass(frozen=True)
class Sentences:
    """One split of several languages, end to end."""

    groups: tuple[Group, ...]

    @property
    def split(self) -> str:
        return self.groups[0].split

    def table(self, root: Path) -> pd.DataFrame:
        return pd.concat([sentence_table(root, group) for group in self.groups], ignore_index=True)

    def clusters(self, root: Path, table: pd.DataFrame) -> pd.Series:
        """Return what each row of its `table` is resampled with: its translations, and any document of theirs."""
        for group in self.groups:
            clusters = Clusters.read(root, [group.items])
            if clusters.by_sentence is not None:
                ids = sentence_table(root, group)["id"]
                documents = {name: f"document {own}" for name, own in zip(ids, clusters.of(ids.index), strict=True)}
                return table["id"].map(documents).fillna(table["id"])
        return table["id"]

    def features(self, root: Path, layer: int) -> Features:
        return np.concatenate([filled_rows(root, group, layer) for group in self.groups])
