"""Words and sentences with their labels, row for row with the vectors."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from probestore.common.errors import DamageError, ProbestoreError
from probestore.common.spellings import find_column
from probestore.store import checksums, files
from probestore.store.hashing import digest, digest_frame, slug
from probestore.store.locks import lock

# The surface text that starts at each word, with any space after it; "" for a multiword token's later parts. A table
# of words has it only where that differs from a space after each word.
AS_WRITTEN = "as_written"
_TEXT = ("sentence", "text", AS_WRITTEN)
# Every other column holds labels, with "" for an unlabelled item.
STRUCTURE = ("sentence", "id", "text", AS_WRITTEN)
# A column of one of these names says which document an item is from.
_DOCUMENT_COLUMNS = ("document", "document_id", "doc_id", "docid", "doc", "article_id")
# Names that the store and its views use for themselves.
_RESERVED = {*STRUCTURE, "word", "layer", "dim", "row", "empty", "corpus", "language", "split"}
_NAME = re.compile(r"(train|dev|test)\.(word|sentence)\.([0-9a-f]{16})(\.earlier-[0-9a-f]{16})?\.parquet")


@dataclass(frozen=True, order=True)
class SplitName:
    corpus: str
    language: str
    split: str


@dataclass(frozen=True)
class About:
    """What a table says of itself."""

    fingerprints: dict[str, str] = field(default_factory=dict)  # One for each column of labels or ids.
    figures: dict[str, Any] = field(default_factory=dict)
    credit: str = ""
    # For a task's column, those that `--label-column` named in its place.
    label_columns: dict[str, list[str]] = field(default_factory=dict)
    data: str = ""  # Where its labels last came from, as a study file of the store gives it.
    also_at: list[str] = field(default_factory=list)  # Other places that the same text and labels were read from.
    tree_fault: str = ""  # What is wrong with its trees, and where in their file.

    def columns_for(self, column: str) -> list[str]:
        """Those that hold the labels of a task that reads `column`."""
        return [name for name in (column, *self.label_columns.get(column, [])) if name in self.fingerprints]

    def conflicts(self, other: "About") -> list[str]:
        """The columns that both have, with other values."""
        return [name for name, own in self.fingerprints.items() if other.fingerprints.get(name, own) != own]


@dataclass(frozen=True)
class Items:
    """The address of one table. Another text is another table, so vectors never meet the wrong words."""

    corpus: str
    language: str
    split: str
    unit: str
    text_hash: str

    @property
    def name(self) -> SplitName:
        return SplitName(self.corpus, self.language, self.split)

    def path(self, root: Path) -> Path:
        return folder(root, self.corpus, self.language) / f"{self.split}.{self.unit}.{self.text_hash}.parquet"

    def read(self, root: Path, expected: Collection[str] = ()) -> pd.DataFrame:
        """The table. A task's own column, where it has none, stands for the last that `--label-column` named.

        `expected` are fingerprints that an analysis was planned with.
        """
        file, record = checksums.read_described(self.path(root))
        frame, about = file.read(use_threads=False).to_pandas(), About(**record)
        if not set(expected) <= set(about.fingerprints.values()):
            raise ProbestoreError(f"The labels of {self.corpus} {self.language} changed meanwhile. Repeat the command.")
        return frame.assign(**{name: frame[own[-1]] for name, own in about.label_columns.items() if name not in frame})

    def sentence_numbers(self, root: Path) -> NDArray[Any]:
        """Each row's, without reading its text."""
        return self.read_columns(root, ["sentence"])["sentence"].to_numpy()

    def read_columns(self, root: Path, names: Iterable[str | None]) -> pd.DataFrame:
        """Read only these columns. None stands for one that the table lacks."""
        file, _ = checksums.read_described(self.path(root))
        return file.read([name for name in names if name], use_threads=False).to_pandas()

    def about(self, root: Path) -> About:
        return read_about(self.path(root))

    def fingerprint(self, frame: pd.DataFrame, column: str) -> str:
        return digest([vars(self), column, digest_frame(frame[[column]])])

    def fingerprints(self, frame: pd.DataFrame) -> dict[str, str]:
        return {name: self.fingerprint(frame, name) for name in frame if name not in _TEXT}

    def every_about(self, root: Path) -> Iterator[About]:
        """That of the table, and of those that held its earlier labels."""
        path = self.path(root)
        for table in tables_in(path.parent):
            if table.path.name.startswith(path.stem):
                with suppress(DamageError):
                    yield read_about(table.path)

    def write(
        self,
        root: Path,
        frame: pd.DataFrame,
        figures: Mapping[str, Any],
        credit: str,
        label_columns: Mapping[str, list[str]] | None = None,
        data: str = "",
        tree_fault: str = "",
    ) -> None:
        """Store `frame` beside the columns that are stored. If it changes any, the earlier table is set aside."""
        path, fingerprints = self.path(root), self.fingerprints(frame)
        with lock_table(root, path):
            old, is_stored = About(), False
            with suppress(DamageError):
                old, is_stored = self.about(root), True
            named = dict(old.label_columns)
            for column, own in (label_columns or {}).items():
                named[column] = list(dict.fromkeys([*named.get(column, []), *own]))
            new = About(
                old.fingerprints | fingerprints, old.figures | dict(figures), credit, named, old.data, old.also_at
            )
            new = replace(new, tree_fault=tree_fault if "head" in frame else old.tree_fault)
            places = [] if old.conflicts(new) else [old.data, *old.also_at]
            is_from_a_new_place = old.data and data not in ("", *places)
            if new == old and is_stored and not is_from_a_new_place:
                return
            new = replace(new, data=data, also_at=[place for place in places if place not in ("", data)])
            if old.conflicts(new):
                earlier = path.with_suffix(f".earlier-{digest(old.fingerprints)}.parquet")
                files.write_atomically(earlier, checksums.read_checked(path))
            if kept := [name for name in old.fingerprints if name not in frame]:
                frame = pd.concat([frame, checksums.read_table(path)[kept]], axis=1)
            checksums.write_table(path, frame, asdict(new))
            files.delete(path.with_suffix(f".earlier-{digest(new.fingerprints)}.parquet"))


@dataclass(frozen=True)
class TableFile:
    """A table on disk, as its name describes it."""

    path: Path
    split: str
    unit: str
    text_hash: str
    is_earlier: bool  # Whether it was set aside when its labels changed.

    def address(self, corpus: str, language: str) -> Items:
        return Items(corpus, language, self.split, self.unit, self.text_hash)

    def fingerprints(self) -> set[str]:
        """Empty if it is damaged."""
        with suppress(DamageError):
            return set(read_about(self.path).fingerprints.values())
        return set()


def label_name(name: str) -> str:
    """The name that a column of labels is stored under."""
    return f"{name}_label" if name.lower() in _RESERVED else name


def folder(root: Path, corpus: str, language: str) -> Path:
    return root / "items" / slug(corpus) / slug(language)


def tables_in(place: Path) -> list[TableFile]:
    matches = filter(None, map(_NAME.fullmatch, files.names_in(place)))
    return [TableFile(place / match[0], match[1], match[2], match[3], bool(match[4])) for match in matches]


def all_tables(root: Path) -> list[TableFile]:
    places = (language for corpus in files.folders_in(root / "items") for language in files.folders_in(corpus))
    return [table for place in places for table in tables_in(place)]


def read_about(path: Path) -> About:
    return About(**checksums.read_described(path)[1])


def lock_table(root: Path, path: Path) -> AbstractContextManager[None]:
    # In one letter case, since some disks ignore it.
    return lock(root, path.parent.relative_to(root).as_posix().casefold())


def word_types(table: pd.DataFrame, column: str = "text") -> pd.Series:
    """A word's type is its NFC form, with its case kept. Each distinct spelling is normalised once, to save memory."""
    codes, spellings = pd.factorize(table[column])
    return pd.Series(spellings.str.normalize("NFC").take(codes), table.index, name=column)


def sentence_texts(table: pd.DataFrame) -> pd.Series:
    """Return each sentence in NFC. In a table of words, those are joined by spaces."""
    import pyarrow.compute as pc

    edges = np.flatnonzero(np.diff(table["sentence"], prepend=-1, append=-1))
    flat = pa.table({"text": word_types(table)})["text"].combine_chunks()
    return pc.binary_join(pa.LargeListArray.from_arrays(edges, flat), pa.scalar(" ", flat.type)).to_pandas()


def text_hash(frame: pd.DataFrame) -> str:
    return digest_frame(frame[[name for name in _TEXT if name in frame]])


def document_column(columns: Iterable[str]) -> str | None:
    """Return the column that says which document an item is from, if there is one."""
    return find_column(columns, *_DOCUMENT_COLUMNS)


def documents_by_sentence(items: pd.DataFrame, column: str) -> pd.Series:
    """Return each sentence's document, or NaN. A name may stand on a document's first row alone."""
    names = items[column].replace("", None).ffill()
    return names.groupby(items["sentence"]).first()
