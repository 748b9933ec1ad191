"""Sentences in several languages, as the language and retrieval analyses read them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from probestore.analysis.probes import Features
from probestore.analysis.selection import Selection
from probestore.store.groups import Group


def is_sentences(group: Group) -> bool:
    return group.unit == "sentence"


def sentence_table(root: Path, group: Group) -> pd.DataFrame:
    """The sentences that have a vector, by row. With no ids, none is a translation of another."""
    items = group.items.read(root).drop(index=group.empty_rows)
    own = f"{group.language} {group.split} " + items["sentence"].astype(str)
    ids = items["id"].where(items["id"] != "", own) if "id" in items else own
    return pd.DataFrame({"language": group.language, "id": ids, "text": items["text"]})


def inputs(selection: Selection, groups: Sequence[Group]) -> list[str]:
    ids = (selection.fingerprints(group).get("id") for group in groups)
    return [*(group.fingerprint for group in groups), *filter(None, ids)]


@dataclass(frozen=True)
class Sentences:
    """One split of several languages, end to end."""

    groups: tuple[Group, ...]

    @property
    def split(self) -> str:
        return self.groups[0].split

    @property
    def rows(self) -> int:
        return sum(group.rows for group in self.groups)

    def table(self, root: Path) -> pd.DataFrame:
        return pd.concat([sentence_table(root, group) for group in self.groups], ignore_index=True)

    def features(self, root: Path, layer: int) -> Features:
        from probestore.store.arrays import read_layer

        rows = (np.setdiff1d(np.arange(group.rows), group.empty_rows) for group in self.groups)
        return np.concatenate(
            [read_layer(root, group, layer, own) for group, own in zip(self.groups, rows, strict=True)]
        )


def unit_length(features: Features) -> Features:
    lengths = np.linalg.norm(features, axis=1, keepdims=True)
    return np.divide(features, lengths, out=np.zeros_like(features), where=lengths > 0)
