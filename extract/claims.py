"""Giving names to the weights, text and labels of a command, and saying beforehand what that sets aside."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from probestore.errors import DamageError, listing
from probestore.extract.corpora.loading import Split
from probestore.extract.recorded import recorded_data
from probestore.messages import counted, size_in_words, warn
from probestore.store import cell_folders, holders, items, settings
from probestore.store.cells import SCORES, StoredCell
from probestore.store.contents import Contents, shown_cells
from probestore.store.groups import Group
from probestore.store.holders import Holders, Import, ImportName, SplitName, Text, Weights
from probestore.store.items import About
from probestore.store.provenance import IMPORTED, IN_MEMORY
from probestore.store.shelves import Search
from probestore.studies.models import SERVICE
from probestore.studies.names import SPLITS

_ABSENT = ""  # In place of the hash of a split that a corpus lacks.


@dataclass(frozen=True)
class Change:
    what: str
    keeping_both: str  # The flag that would; "" if what is set aside was wrong.
    groups: Sequence[Group] = ()
    labels: Sequence[str] = ()  # Fingerprints.
    model: Mapping[str, Weights] = field(default_factory=dict)  # The new holder, if it is a model that changes.
    awaits_check: bool = False  # Whether a sample may yet show that the stored vectors will do.


@dataclass(frozen=True)
class Claim:
    root: Path
    models: Mapping[str, Weights] = field(default_factory=dict)
    splits: Sequence[Split] = ()
    stores_test: bool = False  # Even without vectors, so that a later change to it is seen.
    imports: Mapping[ImportName, Import] = field(default_factory=dict)

    def reserve_imports(self) -> None:
        """List the imports that are shown now, so that new vectors stay out of sight until `take`."""
        with holders.editing(self.root) as names:
            self._adopt_imports(names, Contents(self.root))

    def _adopt_imports(self, names: Holders, contents: Contents) -> None:
        for name in self.imports.keys() - names.imports.keys():
            shown = [group for group in contents.groups(Search({"model": [name.model]})) if group.import_name == name]
            names.imports[name] = [{group.split: group.values_hash for group in shown}]

    def take(self) -> None:
        """Whatever else held these names is set aside."""
        with holders.editing(self.root) as names:
            self._give(names, Contents(self.root))
        # All at once, so that no split is left with the earlier labels.
        for split in self.splits:
            if split.items.path(self.root).exists() or (self.stores_test and split.name == "test"):
                write_items(self.root, split)

    def _give(self, names: Holders, contents: Contents) -> None:
        """What format 1 stored under a name gets it first, so that it is known as an earlier version."""
        for model, weights in self.models.items():
            earlier = [] if model in names.models else contents.versions_of(model)
            for version in [*reversed(earlier), weights]:
                names.give_model(model, version)
        self._adopt_imports(names, contents)
        for place, values in self.imports.items():
            names.give_import(place, values)
        self._adopt(names, contents, {split.items.name for split in self.splits})
        texts: dict[SplitName, Text] = {}
        for split in self.splits:
            for name, own in _hashes(split, names).items():
                texts.setdefault(name, {})[split.unit] = own
        self._adopt(names, contents, set(texts))
        spaced = {split.items.name: split.spaced_hash for split in self.splits if split.unit == "word"}
        for name, text in texts.items():
            held = next(iter(names.texts.get(name, [])), {})
            # Where only the spacing of its words is corrected, the split's sentences stay.
            is_respaced = name in spaced and held.get("word") == spaced[name]
            names.give_text(name, held | text if is_respaced else text)

    def _adopt(self, names: Holders, contents: Contents, splits: set[SplitName]) -> None:
        if unheld := splits - names.texts.keys():
            stored = contents.published(Search({"corpus": sorted({name.corpus for name in unheld})}))
            for group in sorted(stored, key=lambda group: group.published):
                if group.items.name in unheld:
                    names.give_text(group.items.name, {group.unit: group.text_hash})

    def _on_corpora(self, contents: Contents) -> list[Group]:
        corpora = sorted({split.corpus for split in self.splits})
        return contents.groups(Search({"corpus": corpora})) if corpora else []

    def changes(self) -> list[Change]:
        contents = Contents(self.root)
        after = deepcopy(contents.holders)
        self._give(after, contents)
        of_text = [*self._of_text(contents, after)] or self._of_tests(contents, after)
        return [*self._of_weights(contents), *of_text, *self._of_labels(), *self._of_imports(contents, after)]

    def _of_imports(self, contents: Contents, after: Holders) -> Iterator[Change]:
        for model in {name.model for name in self.imports}:
            lost = []
            for group in contents.groups(Search({"model": [model]})):
                is_replaced = not after.holds_import(group.import_name, group.split, group.values_hash)
                if is_replaced and after.holds_model(model, group.weights):
                    lost.append(group)
            if lost:
                places = listing((f"{group.corpus} {group.language} {group.split}" for group in lost), 6)
                yield Change(f"{model} now has other vectors for {places}", "another name", lost)

    def _of_weights(self, contents: Contents) -> Iterator[Change]:
        for model, weights in self.models.items():
            held = contents.holders.models.get(model, [])[:1] or contents.versions_of(model)
            if others := [old for old in held if old != weights]:
                own = (group for group in contents.groups(Search({"model": [model]})) if group.model == model)
                same = all(old.revision == weights.revision for old in others)
                what = "tokenizer options or another length limit" if same else "weights"
                if same and any(own.lineage.borrowed for own in (weights, *others)):
                    what = "files of its base or its run, or other tokenizer options"
                what = "vectors" if weights.revision == IMPORTED else what
                has_no_path = weights.revision == IMPORTED or weights.folder == IN_MEMORY
                yield Change(
                    f"The name {model} now means other {what} "
                    f"({self._origin(weights)}; before, {listing(map(self._origin, others))})",
                    "another name" if has_no_path else f"--model NEW_NAME={self._location(weights)}",
                    [group for group in own if group.weights != weights],
                    model={model: weights},
                )

    def _location(self, weights: Weights) -> str:
        if weights.folder == IN_MEMORY:
            return "a model in memory"
        return str(settings.folder_of(self.root, weights.folder) or weights.source or "an unrecorded folder")

    def _origin(self, weights: Weights) -> str:
        if weights.revision == IMPORTED:
            return f"imported, with {weights.options}"
        if weights.source.startswith(SERVICE):
            server = weights.also_known_as or weights.revision
            return f"{weights.source} on server {server.removeprefix(weights.source).lstrip('@') or 'unknown'}"
        return f"{self._location(weights)} at {weights.revision[:8]}"

    def _of_text(self, contents: Contents, after: Holders) -> Iterator[Change]:
        lost = [g for g in self._on_corpora(contents) if not after.holds_text(g.items.name, g.unit, g.text_hash)]
        sizes = {(split.items.name, split.unit): len(split.table) for split in self.splits}
        for corpus in dict.fromkeys(group.corpus for group in lost):
            own, places = [group for group in lost if group.corpus == corpus], {}
            for group in own:
                place, rows = f"{group.language} {group.split}", sizes.get((group.items.name, group.unit))
                if rows is not None:
                    places[place] = f"{place} ({rows:,} {group.unit}s; before, {group.rows:,})"
                places.setdefault(place, place)
            what = f"The corpus {corpus} now has other text in {listing(places.values(), 6)}"
            yield Change(what, "--corpus NEW_NAME", own)

    def _of_tests(self, contents: Contents, after: Holders) -> Iterator[Change]:
        """For text that has no vectors."""
        for corpus, language in dict.fromkeys((split.corpus, split.language) for split in self.splits):
            for table in items.tables_in(items.folder(self.root, corpus, language)):
                version = (SplitName(corpus, language, table.split), table.unit, table.text_hash)
                if not table.is_earlier and contents.holders.holds_text(*version) and not after.holds_text(*version):
                    what = f"The corpus {corpus} now has other text in {language} {table.split}"
                    yield Change(what, "--corpus NEW_NAME", labels=list(table.fingerprints()))

    def _of_labels(self) -> Iterator[Change]:
        found: dict[str, dict[str, str]] = {}
        for split in self.splits:
            with suppress(DamageError):  # Nothing is stored yet.
                old = split.items.about(self.root)
                for column in old.conflicts(About(split.items.fingerprints(_as_stored(self.root, split)[0]))):
                    place = f"{split.language} {split.name} ({column})"
                    found.setdefault(split.corpus, {})[old.fingerprints[column]] = place
        for corpus, places in found.items():
            what = f"The corpus {corpus} now has other labels in {listing(places.values(), 6)}"
            yield Change(what, "--corpus NEW_NAME", labels=list(places))


def write_items(root: Path, split: Split) -> None:
    table, label_columns = _as_stored(root, split)
    data = recorded_data(split.settings, root)
    split.items.write(root, table, split.figures, split.credit, label_columns, data, split.tree_fault)


def _as_stored(root: Path, split: Split) -> tuple[pd.DataFrame, dict[str, list[str]]]:
    """A split's table, and the columns that stand in for tasks' own. Those are stored under their own name alone."""
    named = {task.column: [task.label_column] for task in split.tasks if task.label_column}
    for column, (own,) in list(named.items()):
        both = split.items.fingerprints(split.table[[column, own]])
        # Format 1 stored it under the task's name too, and its results stand there.
        if any(both.items() <= about.fingerprints.items() for about in split.items.every_about(root)):
            del named[column]
    return split.table.drop(columns=list(named)), named


def _hashes(split: Split, names: Holders) -> dict[SplitName, str]:
    """A split's hash. If that is new, the other splits' too, so that no train meets the test of another corpus.

    Say the store has news/data, and bible/data comes with a test alone. Then the news train is set aside as well.
    """
    own = split.items
    earlier = names.texts.get(own.name, [{}])[0].get(own.unit, _ABSENT)
    if earlier in (own.text_hash, _ABSENT):
        return {own.name: own.text_hash}
    lacking = {} if split.settings.splits else dict.fromkeys(SPLITS, _ABSENT)
    hashes = lacking | split.text_hashes
    return {replace(own.name, split=name): hashes[name] for name in hashes}


def announce(root: Path, changes: Sequence[Change]) -> None:
    if not changes:
        return
    current = Contents(root).current(cell_folders.readable(root))
    for change in changes:
        lost = [f"{counted(_results_lost(change, current), 'cell')} of scores"]
        if change.groups:
            size = size_in_words(sum(group.size for group in change.groups))
            models = listing((group.model for group in change.groups if not group.provenance.baseline), 6)
            lost.insert(0, f"{counted(len(change.groups), 'group')} of vectors ({size}, of {models})")
        if change.labels:
            lost.insert(0, "the earlier labels")
        way_back = (
            "Repeating the earlier command brings them back, and only `probestore prune` deletes them. To keep both in "
            f"use, pass {change.keeping_both}."
            if change.keeping_both
            else "`probestore analyse` scores the new vectors, and only `probestore prune` deletes the old."
        )
        unless, at_most = (", unless a sample shows them right", "at most ") if change.awaits_check else ("", "")
        warn(f"{change.what}{unless}. This sets aside {at_most}{' and '.join(lost)}. {way_back}")


def _results_lost(change: Change, current: Iterable[StoredCell]) -> int:
    gone = {*change.labels, *(group.fingerprint for group in change.groups)}
    scores: dict[str, list[StoredCell]] = {}
    for entry in current:
        weights = entry.cell.weights
        has_other_weights = weights != change.model.get(entry.slot.model, weights)
        if weights and (has_other_weights or not gone.isdisjoint(entry.notes.test_columns)):
            gone.add(entry.cell.address)
        if entry.cell.part == SCORES:
            scores.setdefault(entry.cell.task, []).append(entry)
    shown = (entry for own in scores.values() for entry in shown_cells(own))
    return sum(not gone.isdisjoint(entry.cell.inputs) for entry in shown)
