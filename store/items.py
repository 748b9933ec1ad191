"""Words and sentences with their labels, row for row with the vectors."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.errors import DamageError
from probestore.store import files
from probestore.store.root import lock

# Every other column holds labels, with "" for an unlabelled item.
STRUCTURE = ("sentence", "id", "text")


@dataclass(frozen=True)
class Items:
    """The address of one table. Another text is another table, so vectors never meet the wrong words."""

    corpus: str
    language: str
    split: str
    unit: str
    text_hash: str

    def path(self, root: Path) -> Path:
        folder = root / "items" / files.slug(self.corpus) / files.slug(self.language)
        return folder / f"{self.split}.{self.unit}.{self.text_hash}.parquet"

    def read(self, root: Path) -> pd.DataFrame:
        return files.read_table(self.path(root))

    def about(self, root: Path) -> dict[str, Any]:
        """`fingerprints` (one for each column of labels or ids), `figures` and `credit`."""
        return files.read_about(self.path(root))

    def fingerprint(self, frame: pd.DataFrame, column: str) -> str:
        return files.digest([vars(self), column, files.digest_frame(frame[[column]])])

    def write(self, root: Path, frame: pd.DataFrame, figures: Mapping[str, Any], credit: str) -> None:
        """Store `frame`. Columns and figures that were stored before stay, unless they are given anew."""
        fingerprints = {name: self.fingerprint(frame, name) for name in frame if name not in ("sentence", "text")}
        with lock(root, self.corpus, self.language, self.split, self.unit):
            old: dict[str, Any] = {"fingerprints": {}, "figures": {}}
            with suppress(DamageError):
                old = self.about(root)
            new = {
                "fingerprints": old["fingerprints"] | fingerprints,
                "figures": old["figures"] | dict(figures),
                "credit": credit,
            }
            if new == old:
                return
            if kept := [name for name in old["fingerprints"] if name not in frame]:
                frame = pd.concat([frame, self.read(root)[kept]], axis=1)
            files.write_table(self.path(root), frame, new)


def word_types(table: pd.DataFrame) -> pd.Series:
    """A word's type is its NFC form, with its case kept. Each distinct spelling is normalised once, to save memory."""
    codes, spellings = pd.factorize(table["text"])
    return pd.Series(spellings.str.normalize("NFC").take(codes), table.index, name="text")


def text_hash(frame: pd.DataFrame) -> str:
    return files.digest_frame(frame[["sentence", "text"]])
