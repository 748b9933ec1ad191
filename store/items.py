"""Read and write tables of items: the words or sentences of one split, with their labels, row for row with vectors.

A user can have a task read its labels from another column than its usual one, with `--label-column`.

A table is a Parquet file that is named by a hash of its text, so vectors can never be paired with the wrong words.
Labels are no part of that hash, so they can be corrected without running a model again. Instead each label column has
a fingerprint (a hash of its values), by which a result records the labels that it was computed from.
"""

import json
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
from probestore.common.label_sets import are_label_sets
from probestore.common.spellings import find_column
from probestore.store import checksums, files
from probestore.store.hashing import digest, digest_frame, slug
from probestore.store.locks import lock
from probestore.store.published.bundles import METADATA_SUFFIX

# The column with the text as it was written, starting at each word and including any space after it. It is "" for the
# later words of a multiword token. A table of words has this column only if its sentences are not simply the words
# with a space after each.
AS_WRITTEN = "as_written"
# A table of sentences has this column if each row is a pair of texts. Its `text` is then the first of the two.
SECOND_TEXT = "second_text"
# A table of words has these columns if each row is one target word, which counts as a sentence of its own. They hold
# the rest of that sentence, with any space beside the word.
TEXT_BEFORE = "text_before"
TEXT_AFTER = "text_after"
CONTEXT_COLUMNS = (SECOND_TEXT, TEXT_BEFORE, TEXT_AFTER)  # What a model reads together with a row's `text`.
_TEXT_COLUMNS = ("sentence", "text", AS_WRITTEN, *CONTEXT_COLUMNS)  # The columns that the text hash covers.
# The columns that hold no labels. In every other column, "" marks an unlabelled item.
NON_LABEL_COLUMNS = ("sentence", "id", "text", AS_WRITTEN, *CONTEXT_COLUMNS)
# A column of one of these names says which document an item is from.
_DOCUMENT_COLUMNS = ("document", "document_id", "doc_id", "docid", "doc", "article_id")
# Names that the store and its queries use for columns and coordinates of their own.
_RESERVED = {*NON_LABEL_COLUMNS, "word", "layer", "dim", "row", "empty", "corpus", "language", "split"}
_FILE_NAME = re.compile(
    r"(?P<split>train|dev|test)\.(?P<unit>word|sentence)\.(?P<text_hash>[0-9a-f]{16})"
    r"(?P<earlier>\.earlier-[0-9a-f]{16})?\.parquet"
)


@dataclass(frozen=True, order=True)
class SplitName:
    """Names one split of one language of a corpus, whichever version of its text is meant."""

    corpus: str
    language: str
    split: str


@dataclass(frozen=True)
class TableMetadata:
    """The metadata that is stored with a table of items. The names of the fields are part of the format."""

    fingerprints: dict[str, str] = field(default_factory=dict)  # By column, for each column of labels or ids.
    figures: dict[str, Any] = field(default_factory=dict)  # Statistics of the corpus, which the task `audit` shows.
    credit: str = ""  # Whom to cite. Only a built-in corpus has this.
    # For the column that a task usually reads, the columns that `--label-column` named in its place.
    label_columns: dict[str, list[str]] = field(default_factory=dict)
    data: str = ""  # Where its labels were last read from, in the form that `store/locations.py` describes.
    also_at: list[str] = field(default_factory=list)  # Other locations that gave the same text and labels.
    tree_fault: str = ""  # What is wrong with its dependency trees, and where in their file.
    label_sets: list[str] = field(default_factory=list)  # The columns that hold several labels for each item.

    def columns_for(self, column: str) -> list[str]:
        """List the stored columns that hold labels for a task that usually reads `column`."""
        candidates = [column, *self.label_columns.get(column, [])]
        return [name for name in candidates if name in self.fingerprints]

    def conflicts(self, other: "TableMetadata") -> list[str]:
        """List the columns that both tables have, but with different values."""
        columns = []
        for column, fingerprint in self.fingerprints.items():
            if column in other.fingerprints and other.fingerprints[column] != fingerprint:
                columns.append(column)
        return columns


@dataclass(frozen=True)
class Items:
    """Identifies one table of items, and reads or writes it. Each method's `root` is the store's folder."""

    corpus: str
    language: str
    split: str
    unit: str  # "word" or "sentence".
    text_hash: str

    @property
    def name(self) -> SplitName:
        return SplitName(self.corpus, self.language, self.split)

    def path(self, root: Path) -> Path:
        return tables_folder(root, self.corpus, self.language) / f"{self.split}.{self.unit}.{self.text_hash}.parquet"

    def read(self, root: Path, expected: Collection[str] = ()) -> pd.DataFrame:
        """Read the table. Fill in a task's missing label column from the column last named by `--label-column`.

        `expected` are the fingerprints of the labels that an analysis was planned with. Raise if any has changed.
        """
        file, record = checksums.open_table(self.path(root))
        frame = file.read(use_threads=False).to_pandas()
        metadata = TableMetadata(**record)
        if not set(expected) <= set(metadata.fingerprints.values()):
            raise ProbestoreError(f"The labels of {self.corpus} {self.language} changed meanwhile. Repeat the command.")
        added_columns = {}
        for column, stand_ins in metadata.label_columns.items():
            if column not in frame:
                added_columns[column] = frame[stand_ins[-1]]
        return frame.assign(**added_columns)

    def sentence_numbers(self, root: Path) -> NDArray[Any]:
        """Return the number of each row's sentence, without decoding the text."""
        return self.read_columns(root, ["sentence"])["sentence"].to_numpy()

    def read_columns(self, root: Path, names: Iterable[str | None]) -> pd.DataFrame:
        """Read only these columns. A None among them is skipped, so a caller can pass an optional column."""
        file, _ = checksums.open_table(self.path(root))
        return file.read([name for name in names if name], use_threads=False).to_pandas()

    def list_context_columns(self, root: Path) -> list[str]:
        """List which of `CONTEXT_COLUMNS` the table has, without reading its rows."""
        file, record = checksums.open_table(self.path(root))
        label_columns = TableMetadata(**record).fingerprints
        return [name for name in CONTEXT_COLUMNS if name in file.schema_arrow.names and name not in label_columns]

    def drop_labels_named_like_text(self, root: Path, frame: pd.DataFrame) -> pd.DataFrame:
        """Return the table without any labels that are named like `CONTEXT_COLUMNS`, as release 0.2.0 allowed."""
        names = [name for name in CONTEXT_COLUMNS if name in frame]
        if not names:
            return frame
        context_columns = self.list_context_columns(root)
        return frame.drop(columns=[name for name in names if name not in context_columns])

    def read_metadata(self, root: Path) -> TableMetadata:
        """Read the table's metadata. Raise `DamageError` if the table is missing or damaged."""
        return read_metadata(self.path(root))

    def fingerprint(self, frame: pd.DataFrame, column: str) -> str:
        """Return a hash of one column of `frame`, and of which table it belongs to."""
        return digest([vars(self), column, digest_frame(frame[[column]])])

    def fingerprints(self, frame: pd.DataFrame) -> dict[str, str]:
        """Return the fingerprint of each column of labels or ids in `frame`."""
        return {name: self.fingerprint(frame, name) for name in frame if name not in _TEXT_COLUMNS}

    def read_all_metadata(self, root: Path) -> Iterator[TableMetadata]:
        """Yield the metadata of this table, and of the files that keep its earlier labels. Skip damaged files."""
        path = self.path(root)
        for table in tables_in(path.parent):
            if table.path.name.startswith(path.stem):
                with suppress(DamageError):
                    yield read_metadata(table.path)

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
        """Store `frame`, keeping any stored label columns that it lacks.

        If `frame` changes the values of a stored column, the stored table is first copied to a file whose name has
        "earlier" in it. The other parameters are fields of the table's metadata, and are described there.
        """
        path = self.path(root)
        fingerprints = self.fingerprints(frame)
        set_columns = {name for name in fingerprints if are_label_sets(frame[name].unique())}
        with lock_table(root, path):
            stored = None
            with suppress(DamageError):  # The table is missing or damaged, so it is written afresh.
                stored = self.read_metadata(root)
            old = stored or TableMetadata()
            new = replace(
                old,
                fingerprints=old.fingerprints | fingerprints,
                figures=old.figures | dict(figures),
                credit=credit,
                label_columns=_merge_label_columns(old.label_columns, label_columns or {}),
                label_sets=sorted({*old.label_sets}.difference(fingerprints) | set_columns),
                # A frame without "head", the column of dependency heads, has no trees, so the stored fault stands.
                tree_fault=tree_fault if "head" in frame else old.tree_fault,
            )
            changes_labels = bool(old.conflicts(new))
            # The locations that are known to give the labels as they will be stored.
            known_locations = [] if changes_labels else [old.data, *old.also_at]
            is_from_new_location = old.data and data and data not in known_locations
            if new == stored and not is_from_new_location:
                return
            other_locations = [location for location in known_locations if location not in ("", data)]
            new = replace(new, data=data, also_at=other_locations)

            if changes_labels:
                files.write_atomically(_earlier_path(path, old), checksums.read_checked(path))
            other_columns = [name for name in old.fingerprints if name not in frame]
            if other_columns:
                frame = pd.concat([frame, checksums.read_table(path)[other_columns]], axis=1)
            checksums.write_table(path, frame, asdict(new))
            files.delete(_earlier_path(path, new))  # If these labels were replaced once, they are now current again.


def _merge_label_columns(stored: Mapping[str, list[str]], added: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Join two values of `TableMetadata.label_columns`, with the `added` columns last and no repeats."""
    merged = dict(stored)
    for column, stand_ins in added.items():
        merged[column] = list(dict.fromkeys([*merged.get(column, []), *stand_ins]))
    return merged


def _earlier_path(path: Path, metadata: TableMetadata) -> Path:
    """Return where the table at `path` is kept once the labels that `metadata` describes have been replaced."""
    return path.with_suffix(f".earlier-{digest(metadata.fingerprints)}.parquet")


@dataclass(frozen=True)
class TableFile:
    """A table's file that was found on disk, with what its name says about it."""

    path: Path
    split: str
    unit: str
    text_hash: str
    is_earlier: bool  # Whether it is a copy of the table from before its labels were replaced.

    def as_items(self, corpus: str, language: str) -> Items:
        """Return the table's identifier. The names must be given, since folders have only safe forms of them."""
        return Items(corpus, language, self.split, self.unit, self.text_hash)

    def fingerprints(self) -> set[str]:
        """Read the fingerprints of its label columns. Return none if the file is damaged."""
        with suppress(DamageError):
            return set(read_metadata(self.path).fingerprints.values())
        return set()


def stored_label_name(name: str) -> str:
    """Return the name that a column of labels is stored under: a reserved name such as "word" gets a suffix."""
    return f"{name}_label" if name.lower() in _RESERVED else name


def tables_folder(root: Path, corpus: str, language: str) -> Path:
    return root / "items" / slug(corpus) / slug(language)


def tables_in(folder: Path) -> list[TableFile]:
    """List the tables in one language's folder, of every version of their text and labels."""
    tables = []
    for name in files.names_in(folder):
        match = _FILE_NAME.fullmatch(name)
        if match:
            is_earlier = bool(match["earlier"])
            tables.append(TableFile(folder / name, match["split"], match["unit"], match["text_hash"], is_earlier))
    return tables


def all_tables(root: Path) -> list[TableFile]:
    """List every table in the store, of every version of its text and labels."""
    tables = []
    for corpus_folder in files.folders_in(root / "items"):
        for language_folder in files.folders_in(corpus_folder):
            tables += tables_in(language_folder)
    return tables


def read_metadata(path: Path) -> TableMetadata:
    """Read a table's metadata. A store at an address has it beside the table, so that no text is fetched for it."""
    beside = files.is_published(path) and files.read_if_there(path.parent / (path.name + METADATA_SUFFIX))
    if beside:
        return TableMetadata(**json.loads(beside))
    _, record = checksums.open_table(path)
    return TableMetadata(**record)


def lock_table(root: Path, path: Path) -> AbstractContextManager[None]:
    """Return the lock for changing the table at `path`, which all the tables in its folder share."""
    # Casefolded, since on some disks "News" and "news" are one folder, and so need one lock.
    return lock(root, path.parent.relative_to(root).as_posix().casefold())


# Helpers for a table that has been read.


def word_types(table: pd.DataFrame, column: str = "text") -> pd.Series:
    """Return each word's type, which is its spelling in Unicode's normal form NFC, with its case kept."""
    codes, spellings = pd.factorize(table[column])  # Each distinct spelling is normalised once, to save memory.
    return pd.Series(spellings.str.normalize("NFC").take(codes), table.index, name=column)


def sentence_texts(table: pd.DataFrame) -> pd.Series:
    """Return the text of each sentence in NFC. A table's words are joined by spaces, and a pair's texts by a tab."""
    import pyarrow.compute as pc

    if SECOND_TEXT in table:
        return word_types(table) + "\t" + word_types(table, SECOND_TEXT)
    if has_target_words(table):
        return word_types(table, TEXT_BEFORE) + word_types(table) + word_types(table, TEXT_AFTER)
    # The first row of each sentence, and then the number of rows.
    offsets = np.flatnonzero(np.diff(table["sentence"], prepend=-1, append=-1))
    words = pa.table({"text": word_types(table)})["text"].combine_chunks()
    sentences = pa.LargeListArray.from_arrays(offsets, words)
    return pc.binary_join(sentences, pa.scalar(" ", words.type)).to_pandas()


def has_target_words(table: pd.DataFrame) -> bool:
    """Return whether each row of a table is one target word, with the rest of its sentence beside it."""
    return TEXT_BEFORE in table and TEXT_AFTER in table


def find_shared_texts(table: pd.DataFrame) -> pd.Series | None:
    """Return the text that ties each row to others: a pair's first text, or a target word's sentence.

    Rows that share it are not independent. It is given in lower case, and is None for any other kind of table.
    """
    if SECOND_TEXT in table:
        texts = word_types(table)
    elif has_target_words(table):
        texts = sentence_texts(table)
    else:
        return None
    return texts.str.casefold().str.split().str.join(" ").astype("str")


def text_hash(frame: pd.DataFrame) -> str:
    """Return the hash of a table's text and sentence boundaries, which leaves out its labels."""
    columns = [name for name in _TEXT_COLUMNS if name in frame]
    return digest_frame(frame[columns])


def find_document_column(columns: Iterable[str]) -> str | None:
    """Return the column that says which document an item is from, if there is one."""
    return find_column(columns, *_DOCUMENT_COLUMNS)


def documents_by_sentence(items: pd.DataFrame, column: str) -> pd.Series:
    """Return each sentence's document, or NaN. A document's name may be given on its first row alone."""
    names = items[column].replace("", None).ffill()
    return names.groupby(items["sentence"]).first()
