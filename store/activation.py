"""Activate a command's weights, text, labels and imported vectors: make them the current versions of their names.

A command describes what it brings in an `Update`. `Writer.activate_names` then calls `activate_versions` and
`write_tables`. Whatever the names stood for before is set aside, which means that it is kept on disk but not shown.

- A *name* is a model's, a split's, or that of an *import* (vectors that were made elsewhere).
- A name is *listed* once it is in `Versions`, the store's list of each name's versions.
- A *group* is the stored vectors of one model on one split.
- A *unit* is "word" or "sentence", and a split has a table for each. A *text hash* identifies such a table's text.

`root` is the store's folder.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

import pandas as pd

from probestore.store import files, items, legacy, locations
from probestore.store.items import Items, SplitName
from probestore.store.partitions import Search
from probestore.store.provenance import Weights
from probestore.store.results.result import Result
from probestore.store.snapshot import Snapshot
from probestore.store.vectors.groups import ImportName
from probestore.store.versions import ABSENT, ImportVersion, TextVersion, Versions


class SplitData(Protocol):
    """One split of a corpus, as a command has read it from the user's files."""

    @property
    def items(self) -> Items:
        """Identifies the split's table in the store."""

    @property
    def table(self) -> pd.DataFrame:
        """The words or sentences, with their labels."""

    @property
    def figures(self) -> Mapping[str, Any]:
        """Statistics of the split, such as its overlap with train, which the task `audit` shows."""

    @property
    def credit(self) -> str:
        """Whom to cite for a built-in corpus."""

    @property
    def tree_fault(self) -> str:
        """What is wrong with its dependency trees, or ""."""

    @property
    def location(self) -> str:
        """An absolute path, or the name of data that is not on this disk."""

    @property
    def label_columns(self) -> Mapping[str, str]:
        """For the column that a task usually reads, the one that `--label-column` named in its place."""

    @property
    def sibling_hashes(self) -> Mapping[str, str]:
        """The text hash of each split in the same files, this one included. It is ABSENT for a split they lack."""


@dataclass(frozen=True)
class Update:
    """What a command makes current. Whatever else had these names, or these results' subjects, is set aside."""

    models: Mapping[str, Weights] = field(default_factory=dict)  # `Weights` identifies one version of a model.
    # Splits whose text becomes current. Their labels are stored too, if the store has their table already.
    splits: Sequence[SplitData] = ()
    tables: Sequence[SplitData] = ()  # Splits whose table of text and labels is written even if it is new.
    # Versions of text that are stored already, and become current with no split being read, as in `restore`.
    texts: Mapping[SplitName, TextVersion] = field(default_factory=dict)
    imports: Mapping[ImportName, ImportVersion] = field(default_factory=dict)
    tasks: Mapping[str, dict[str, Any]] = field(default_factory=dict)  # The settings of users' probing tasks, by name.
    results: Collection[Result] = ()  # Analyses' results, each to be shown in place of others about the same thing.

    @property
    def has_versions(self) -> bool:
        """Whether it touches the store's list of versions."""
        return bool(self.models or self.splits or self.texts or self.imports)


def activate_versions(update: Update, versions: Versions, snapshot: Snapshot) -> None:
    """Change `versions` in place, so that the update's models, imports and texts are current.

    If the store holds work under a name that is not listed yet, that work's versions are listed first, so that they
    are known as earlier ones. `snapshot` is the view of the store in which that work is found.
    """
    for model, weights in update.models.items():
        if model not in versions.models:
            for earlier in reversed(snapshot.versions_of(model)):
                versions.activate_model(model, earlier)
        versions.activate_model(model, weights)
    register_stored_imports(update.imports, versions, snapshot)
    for name, hashes_by_split in update.imports.items():
        versions.activate_import(name, hashes_by_split)
    _activate_texts(update, versions, snapshot)


def register_stored_imports(names: Collection[ImportName], versions: Versions, snapshot: Snapshot) -> None:
    """List the vectors that are shown now as the current version of each of these imports that is not listed yet.

    Newly imported vectors then stay hidden until they are activated. An import's version is the hash of its vectors
    (`values_hash`) in each split.
    """
    for name in set(names) - versions.imports.keys():
        shown = snapshot.groups(Search({"model": [name.model]}))
        hashes_by_split = {group.split: group.values_hash for group in shown if group.import_name == name}
        versions.imports[name] = [hashes_by_split]


def _activate_texts(update: Update, versions: Versions, snapshot: Snapshot) -> None:
    """Make the update's texts current: those of the splits that it read, and the stored ones that it names."""
    _register_stored_texts({split.items.name for split in update.splits}, versions, snapshot)
    texts = {name: dict(text) for name, text in update.texts.items()}
    for split in update.splits:
        for name, text_hash in _hashes_to_activate(split, versions).items():
            texts.setdefault(name, {})[split.items.unit] = text_hash
    _register_stored_texts(set(texts), versions, snapshot)

    word_splits = {split.items.name: split for split in update.splits if split.items.unit == "word"}
    for name, text in texts.items():
        current = _current_text(versions, name)
        if name in word_splits and _has_same_words(word_splits[name], current.get("word", ABSENT)):
            # The words are the same, except perhaps for their recorded spacing. So keep the sentences current too.
            text = current | text
        versions.activate_text(name, text)


def _current_text(versions: Versions, name: SplitName) -> TextVersion:
    """Return a split's current text hashes by unit, or none if the split is not listed."""
    listed = versions.texts.get(name)
    return listed[0] if listed else {}


def _register_stored_texts(splits: set[SplitName], versions: Versions, snapshot: Snapshot) -> None:
    """List the texts that have stored vectors, for those of `splits` that are not listed yet. The newest is current."""
    unlisted = splits - versions.texts.keys()
    if not unlisted:
        return
    corpora = sorted({name.corpus for name in unlisted})
    published = snapshot.published(Search({"corpus": corpora}))
    # A group's `published` is the time at which it was finished.
    for group in sorted(published, key=lambda group: group.published):
        if group.items.name in unlisted:
            versions.activate_text(group.items.name, {group.table_unit: group.text_hash})


def _has_same_words(split: SplitData, current_hash: str) -> bool:
    """Return whether `current_hash` is the hash of a split's words, with their spacing or without it."""
    if current_hash == ABSENT:
        return False
    if current_hash == split.items.text_hash:
        return True
    without_spacing = split.table[legacy.earlier_text_columns(split.table)]
    return current_hash == items.text_hash(without_spacing)


def _hashes_to_activate(split: SplitData, versions: Versions) -> dict[SplitName, str]:
    """Return a split's text hash by its name and, if that replaces another text, the hashes of its sibling splits.

    This keeps one corpus's train from being paired with another's test. Say the store has the corpus news/data, and
    bible/data comes under the same name with only a test split. Then the train of the news is set aside as well.
    """
    table = split.items
    current_hash = _current_text(versions, table.name).get(table.unit, ABSENT)
    if current_hash in (table.text_hash, ABSENT):
        return {table.name: table.text_hash}
    return {replace(table.name, split=name): text_hash for name, text_hash in split.sibling_hashes.items()}


def write_tables(root: Path, update: Update) -> None:
    """Write the update's tables of text and labels.

    Besides `update.tables`, write each of `update.splits` that is stored already, so that corrected labels reach it.
    """
    stored_splits = [split for split in update.splits if files.exists(split.items.path(root))]
    split_by_table = {split.items: split for split in (*stored_splits, *update.tables)}
    for split in split_by_table.values():
        table, label_columns = prepare_table(root, split)
        data = locations.record_source(root, split.location)
        split.items.write(root, table, split.figures, split.credit, label_columns, data, split.tree_fault)


def prepare_table(root: Path, split: SplitData) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """Return a split's table as it is to be stored, and the column that stands in for each task's usual one.

    With `--label-column`, a user has a task read its labels from another column. That column is in the split's table
    twice: under its own name, and under that of the task's usual column. It is stored under its own name alone, unless
    an older format has stored both.
    """
    stand_ins = {}
    for column, stand_in in split.label_columns.items():
        # A fingerprint is a hash of one column's values.
        both_columns = split.items.fingerprints(split.table[[column, stand_in]])
        stored_tables = (metadata.fingerprints for metadata in split.items.read_all_metadata(root))
        if not legacy.is_stored_twice(both_columns, stored_tables):
            stand_ins[column] = [stand_in]
    return split.table.drop(columns=list(stand_ins)), stand_ins
