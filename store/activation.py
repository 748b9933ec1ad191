"""Making a command's weights, text, labels and imports the current versions of their names."""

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
from probestore.store.versions import ABSENT, Import, Text, Versions


class SplitData(Protocol):
    """One split of a corpus, as a command has read it."""

    @property
    def items(self) -> Items: ...
    @property
    def table(self) -> pd.DataFrame: ...
    @property
    def figures(self) -> Mapping[str, Any]: ...
    @property
    def credit(self) -> str: ...
    @property
    def tree_fault(self) -> str: ...
    @property
    def location(self) -> str:
        """An absolute path, or the name of data that is not on this disk."""

    @property
    def label_columns(self) -> Mapping[str, str]:
        """For a task's column, the one that `--label-column` named in its place."""

    @property
    def sibling_hashes(self) -> Mapping[str, str]:
        """The text hash of each split that it goes with, itself included. One that its corpus lacks is ABSENT."""


@dataclass(frozen=True)
class Update:
    """What a command makes current. Whatever else had these names or keys is set aside."""

    models: Mapping[str, Weights] = field(default_factory=dict)
    splits: Sequence[SplitData] = ()
    tables: Sequence[SplitData] = ()  # Splits whose text and labels are stored, whether or not they have been before.
    texts: Mapping[SplitName, Text] = field(default_factory=dict)  # Stored versions, for which no split was read.
    imports: Mapping[ImportName, Import] = field(default_factory=dict)
    tasks: Mapping[str, dict[str, Any]] = field(default_factory=dict)  # Users' own.
    results: Collection[Result] = ()

    @property
    def has_versions(self) -> bool:
        return bool(self.models or self.splits or self.texts or self.imports)


def activate_versions(update: Update, versions: Versions, snapshot: Snapshot) -> None:
    """Change `versions` as the update asks. What is stored under an unlisted name is listed first, so it is known."""
    for model, weights in update.models.items():
        earlier = [] if model in versions.models else snapshot.versions_of(model)
        for version in [*reversed(earlier), weights]:
            versions.activate_model(model, version)
    list_imports(update.imports, versions, snapshot)
    for place, values in update.imports.items():
        versions.activate_import(place, values)
    _list_texts({split.items.name for split in update.splits}, versions, snapshot)
    texts = {name: dict(text) for name, text in update.texts.items()}
    for split in update.splits:
        for name, text_hash in _hashes(split, versions).items():
            texts.setdefault(name, {})[split.items.unit] = text_hash
    _list_texts(set(texts), versions, snapshot)
    words = {split.items.name: split for split in update.splits if split.items.unit == "word"}
    for name, text in texts.items():
        current = next(iter(versions.texts.get(name, [])), {})
        # Where only the spacing of its words is corrected, the split's sentences stay.
        is_respaced = name in words and _is_respaced(words[name], current.get("word", ABSENT))
        versions.activate_text(name, current | text if is_respaced else text)


def list_imports(names: Collection[ImportName], versions: Versions, snapshot: Snapshot) -> None:
    """List as current the imports that are shown now, so that new vectors stay out of sight until their turn."""
    for name in set(names) - versions.imports.keys():
        shown = [group for group in snapshot.groups(Search({"model": [name.model]})) if group.import_name == name]
        versions.imports[name] = [{group.split: group.values_hash for group in shown}]


def _list_texts(splits: set[SplitName], versions: Versions, snapshot: Snapshot) -> None:
    if unlisted := splits - versions.texts.keys():
        stored = snapshot.published(Search({"corpus": sorted({name.corpus for name in unlisted})}))
        for group in sorted(stored, key=lambda group: group.published):
            if group.items.name in unlisted:
                versions.activate_text(group.items.name, {group.unit: group.text_hash})


def _is_respaced(split: SplitData, current_hash: str) -> bool:
    if current_hash in (ABSENT, split.items.text_hash):
        return current_hash != ABSENT
    return current_hash == items.text_hash(split.table[legacy.earlier_text_columns(split.table)])


def _hashes(split: SplitData, versions: Versions) -> dict[SplitName, str]:
    """Return a split's hash. If that is new, add the other splits', so that no train meets another corpus's test.

    Say the store has news/data, and bible/data comes with a test alone. Then the news train is set aside as well.
    """
    table = split.items
    earlier = versions.texts.get(table.name, [{}])[0].get(table.unit, ABSENT)
    if earlier in (table.text_hash, ABSENT):
        return {table.name: table.text_hash}
    return {replace(table.name, split=name): text_hash for name, text_hash in split.sibling_hashes.items()}


def write_tables(root: Path, update: Update) -> None:
    """Store the update's labels, in all its stored splits at once, so that none is left with earlier ones."""
    stored = [split for split in update.splits if files.exists(split.items.path(root))]
    for split in {split.items: split for split in (*stored, *update.tables)}.values():
        table, label_columns = as_stored(root, split)
        data = locations.portable_source(root, split.location)
        split.items.write(root, table, split.figures, split.credit, label_columns, data, split.tree_fault)


def as_stored(root: Path, split: SplitData) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """Return a split's table, and the columns that stand in for tasks' own. Those have their own name alone."""
    named = {}
    for column, stand_in in split.label_columns.items():
        both = split.items.fingerprints(split.table[[column, stand_in]])
        if not legacy.is_stored_twice(both, (about.fingerprints for about in split.items.every_about(root))):
            named[column] = [stand_in]
    return split.table.drop(columns=list(named)), named
