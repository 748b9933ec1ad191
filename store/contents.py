"""What a store shows and what it has set aside, at one moment. It reads each file once, and only when asked."""

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from probestore.declarations.cautions import EARLIER_EXTRACTION, MIXED_WEIGHTS, SOURCE_SET_ASIDE, in_words
from probestore.errors import listing
from probestore.messages import warn, warn_once
from probestore.store import cell_folders, cells, groups, items
from probestore.store.cells import OWN_SETTINGS, StoredCell
from probestore.store.groups import Group, GroupKey
from probestore.store.holders import Holders, SplitName, Weights
from probestore.store.provenance import BILSTM_NAME
from probestore.store.shelves import EVERYWHERE, LEVELS, Search
from probestore.store.slots import Slot


@dataclass
class _Fingerprints:
    """Of the groups and label columns that have been read so far."""

    shown: set[str] = field(default_factory=set)
    set_aside: set[str] = field(default_factory=set)


class Contents:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.undecided: set[str] = set()  # Fingerprints, among the groups that have been read.
        self._fingerprints = _Fingerprints()
        self._on_shelf: dict[Path, list[Group]] = {}
        self._labels_read: set[tuple[str, str]] = set()
        self._searched: set[tuple[str, ...]] = set()
        self._mixed: dict[str, bool] = {}
        self._cells: dict[Path, list[StoredCell]] = {}
        self._outdated: set[str] = set()  # Fingerprints.
        self._decoders: set[str] = set()  # Models.

    @cached_property
    def holders(self) -> Holders:
        return Holders.read(self.root)

    # Groups.

    def published(self, search: Search = EVERYWHERE) -> list[Group]:
        """The finished groups, set aside or not."""
        if search is EVERYWHERE:
            return self._all_published
        return [group for place in groups.shelves(self.root, search) for group in self._read_shelf(place)]

    @cached_property
    def _all_published(self) -> list[Group]:
        return [group for place in groups.shelves(self.root) for group in self._read_shelf(place)]

    def groups(self, search: Search = EVERYWHERE) -> list[Group]:
        """Those that are shown, with their vectors or pruned of them."""
        return sorted(filter(self.shows, self.published(search)), key=lambda group: group.key)

    def shows(self, group: Group) -> bool:
        """For a group that `published` gave."""
        return group.fingerprint in self._fingerprints.shown

    def is_held(self, group: Group) -> bool:
        """Whether its weights and its text are those that their names stand for."""
        holders = self.holders
        has_text = holders.holds_text(group.items.name, group.unit, group.text_hash)
        if group.values_hash and not holders.holds_import(group.import_name, group.split, group.values_hash):
            return False
        return has_text and holders.holds_model(group.model, group.weights)

    def _read_shelf(self, place: Path) -> list[Group]:
        if place not in self._on_shelf:
            found = self._on_shelf[place] = groups.published_on(place)
            newest = {group.key: group.fingerprint for group in found if self.is_held(group)}
            self._fingerprints.shown.update(newest.values())
            self._fingerprints.set_aside.update({group.fingerprint for group in found} - set(newest.values()))
            self._outdated.update(group.fingerprint for group in found if group.is_outdated)
            self._decoders.update(own.model for own in found if own.provenance.blueprint.decoder and self.is_held(own))
            self._note_undecided([group for group in found if self.is_held(group)])
        return self._on_shelf[place]

    def _note_undecided(self, held: list[Group]) -> None:
        """Versions of one key are all held only if the file of holders was lost. Then nothing says which is meant."""
        versions: dict[GroupKey, set[tuple[Weights, str]]] = {}
        for group in held:
            versions.setdefault(group.key, set()).add((group.weights, group.text_hash))
        for group in (group for group in held if len(versions[group.key]) > 1):
            self.undecided.add(group.fingerprint)
            warn_once(
                f"{self.root} does not say which version of {group.model} on {group.corpus} is meant, and shows the "
                "last that was extracted. Repeat the `extract` that you mean."
            )

    def is_mixed(self, model: str) -> bool:
        """Whether a name stands for several sets of weights, as format 1 allowed."""
        if model not in self._mixed:
            own = [] if model in self.holders.models else self.published(Search({"model": [model]}))
            self._mixed[model] = len({group.weights for group in own if group.model == model}) > 1
        return self._mixed[model]

    def versions_of(self, model: str) -> list[Weights]:
        """All that a model's name has stood for: its holder first, and then the most recent."""
        search = Search({"model": [model]})
        dated = [(group.published, group.weights) for group in groups.begun(self.root, search) if group.model == model]
        if model not in self.holders.models:
            folders = (
                folder for part in cell_folders.all_parts(self.root) for folder in cell_folders.folders_in(part, search)
            )
            entries = (entry for entry in cell_folders.read_all(self.root, folders, True) if entry.slot.model == model)
            dated += [(entry.written, entry.cell.weights) for entry in entries if entry.cell.weights]
        recent = (weights for _, weights in sorted(dated, key=lambda pair: -pair[0]))
        return list(dict.fromkeys([*self.holders.models.get(model, []), *recent]))

    # Labels.

    def _read_labels(self, corpus: str, language: str) -> None:
        if (corpus, language) in self._labels_read:
            return
        self._labels_read.add((corpus, language))
        shown: set[str] = set()
        others: set[str] = set()
        for table in items.tables_in(items.folder(self.root, corpus, language)):
            is_held = self.holders.holds_text(SplitName(corpus, language, table.split), table.unit, table.text_hash)
            (shown if is_held and not table.is_earlier else others).update(table.fingerprints())
        self._fingerprints.shown |= shown
        self._fingerprints.set_aside |= others - shown

    # Cells.

    def stored(self, task: str, part: str, search: Search = EVERYWHERE, skip_damaged: bool = False) -> list[StoredCell]:
        """A part's cells, current or not."""
        folder = cell_folders.part_folder(self.root, task, part)
        found = self._cells.get(folder)
        if found is None:
            # An upgrade beside us can show one cell in both its places.
            read = cell_folders.read_all(self.root, cell_folders.folders_in(folder, search), skip_damaged)
            found = list({entry.cell.address: entry for entry in read if entry.cell.task == task}.values())
            if search is EVERYWHERE and not skip_damaged:
                self._cells[folder] = found
        return found

    def current(self, entries: Iterable[StoredCell]) -> list[StoredCell]:
        """Those whose weights, text and labels are the ones that their names stand for."""
        return [self._in_context(entry) for entry in entries if self.is_current(entry)]

    def _in_context(self, entry: StoredCell) -> StoredCell:
        found = [MIXED_WEIGHTS.of()] if entry.slot.model and self.is_mixed(entry.slot.model) else []
        if not self._outdated.isdisjoint(entry.cell.fingerprints):
            found.append(EARLIER_EXTRACTION.of())
        # A cell that reads no vector can quote results that are not among its inputs, as fine-tuning quotes probes.
        if not entry.cell.fingerprints:
            quoted = cells.ADDRESS.findall(json.dumps(entry.cell.settings))
            found += [] if all(self._is_current_at(address, entry) for address in quoted) else [SOURCE_SET_ASIDE.of()]
        lineage = self.holders.lineage(entry.slot.model)
        return replace(entry, cautions=tuple(found), lineage=lineage, is_of_decoder=entry.slot.model in self._decoders)

    def has_lost_inputs(self, entry: StoredCell) -> bool:
        """Whether vectors or labels that it was computed from have gone from the store, as no command makes them."""
        if entry.is_of_format_1 or self.is_current(entry):
            return False
        known, fingerprints = self._fingerprints, entry.cell.fingerprints
        return fingerprints.isdisjoint(known.set_aside) and not fingerprints <= known.shown

    def is_current(self, entry: StoredCell) -> bool:
        cell, known = entry.cell, self._fingerprints
        if cell.weights:
            self._read_labels(cell.slot.corpus, cell.slot.language)
            has_its_labels = known.set_aside.isdisjoint(entry.notes.test_columns)
            return has_its_labels and self.holders.holds_model(cell.slot.model, cell.weights)
        fingerprints, addresses = cell.fingerprints, set(cell.inputs) - cell.fingerprints
        for read_more in self._further_and_further(cell.slot):
            if fingerprints <= known.shown or not fingerprints.isdisjoint(known.set_aside):
                break
            read_more()
        return fingerprints <= known.shown and all(self._is_current_at(address, entry) for address in addresses)

    def _is_current_at(self, address: str, reader: StoredCell) -> bool:
        folder = cells.locate(self.root, address, reader.slot)
        return any(map(self.is_current, cell_folders.read_all(self.root, [folder], skip_damaged=True)))

    def _further_and_further(self, slot: Slot) -> Iterator[Callable[[], None]]:
        """A cell's inputs are most often on its own shelf, then on its model's for that corpus, and rarely anywhere."""
        yield lambda: self._read_around(slot.model, slot.corpus, slot.language)
        yield lambda: self._read_around(slot.model, slot.corpus, "")
        yield lambda: self._read_around("", "", "")

    def _read_around(self, *names: str) -> None:
        """The groups that have these names, with their baselines and labels. "" stands for any name."""
        if names in self._searched:
            return
        self._searched.add(names)
        wanted = {level: [name] for level, name in zip(LEVELS, names, strict=True) if name}
        found = self.published(Search(wanted))
        baselines = {BILSTM_NAME, *(group.provenance.blueprint.twin for group in found)} - {""}
        self.published(Search(wanted | {"model": sorted(baselines)}))
        for group in found:
            self._read_labels(group.corpus, group.language)


def warn_of_outdated(found: Iterable[Group]) -> None:
    """Give one warning for all the groups that an earlier version of extraction made."""
    if models := [group.model for group in found if group.is_outdated]:
        warn(f"{listing(models, 6)}: {in_words([EARLIER_EXTRACTION.of()])}.")


def shown_cells(current: Iterable[StoredCell]) -> list[StoredCell]:
    """The one cell that each slot shows."""
    by_slot: dict[str, list[StoredCell]] = {}
    for entry in current:
        by_slot.setdefault(entry.slot.digest, []).append(entry)
    return [_shown(by_slot[slot]) for slot in sorted(by_slot)]


def _shown(rivals: Sequence[StoredCell]) -> StoredCell:
    """The last that was asked for, unless it only repeats another with fewer seeds or baselines."""
    if len(rivals) == 1:
        return rivals[0]
    last = max(rivals, key=lambda entry: entry.chosen)
    covering = (entry for entry in rivals if _covers(entry, last))
    return max(covering, key=lambda entry: (entry.notes.seeds or 0, len(entry.cell.fingerprints), entry.chosen))


def _covers(entry: StoredCell, other: StoredCell) -> bool:
    ours, theirs = entry.cell.fingerprints, other.cell.fingerprints
    # For one language, further inputs are baselines. For a group of them, they would make another group.
    reads_as_much = ours >= theirs if entry.slot.language else ours == theirs
    return reads_as_much and (entry.notes.seeds or 0) >= (other.notes.seeds or 0) and _method(entry) == _method(other)


def _method(entry: StoredCell) -> list[object]:
    """How a cell was computed, but for its seeds."""
    settings = entry.cell.settings
    own = {name: value for name, value in settings.get(OWN_SETTINGS, {}).items() if name != "seeds"}
    rest = [settings.get(name) for name in ("task", "training", "further", "best")]
    return [entry.cell.version, entry.notes.recipe, own, rest]
