"""A store at one moment. It reads each file once, and only when it is asked for what is in it."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from probestore.common.messages import warn_once
from probestore.declarations.score_warnings import EARLIER_EXTRACTION, MIXED_WEIGHTS, SOURCE_SET_ASIDE
from probestore.store import items, versions
from probestore.store.items import SplitName
from probestore.store.partitions import EVERYWHERE, LEVELS, Search
from probestore.store.provenance import BILSTM_NAME, Weights
from probestore.store.results import result_folders
from probestore.store.results.result import StoredResult, locate
from probestore.store.vectors import groups
from probestore.store.vectors.groups import Group, GroupKey
from probestore.store.versions import Versions


class Snapshot:
    """It gathers what `versions.shown` needs to know, and applies that."""

    def __init__(self, root: Path, declared_dimensions: Callable[[str], frozenset[str]]) -> None:
        self.root, self._declared_dimensions = root, declared_dimensions
        # These hold fingerprints, of the groups and label columns that have been read so far.
        self.undecided: set[str] = set()
        self._shown: set[str] = set()
        self._set_aside: set[str] = set()
        self._outdated: set[str] = set()
        self._decoders: set[str] = set()  # Models.
        self._in_partition: dict[Path, list[Group]] = {}
        self._in_part: dict[Path, list[StoredResult]] = {}
        self._at_address: dict[str, StoredResult | None] = {}
        self._labels_read: set[tuple[str, str]] = set()
        self._searched: set[tuple[str, ...]] = set()
        self._mixed: dict[str, bool] = {}

    @cached_property
    def versions(self) -> Versions:
        return Versions.read(self.root)

    def declared_dimensions(self, task: str) -> frozenset[str]:
        return self._declared_dimensions(task)

    # Groups.

    def published(self, search: Search = EVERYWHERE) -> list[Group]:
        """List the finished groups, set aside or not."""
        return self._all_published if search is EVERYWHERE else self._published_in(search)

    @cached_property
    def _all_published(self) -> list[Group]:
        return self._published_in(EVERYWHERE)

    def _published_in(self, search: Search) -> list[Group]:
        return [group for place in groups.partitions(self.root, search) for group in self._read_partition(place)]

    def groups(self, search: Search = EVERYWHERE) -> list[Group]:
        """List those that are shown, with their vectors or pruned of them."""
        return sorted(filter(self.shows, self.published(search)), key=lambda group: group.key)

    def groups_of(self, models: Collection[str]) -> list[Group]:
        """List the groups that are shown for models of exactly these names."""
        return [group for group in self.groups(Search({"model": sorted(models)})) if group.model in models]

    def shows(self, group: Group) -> bool:
        """Tell whether a group that `published` gave is shown."""
        return group.fingerprint in self._shown

    def _read_partition(self, place: Path) -> list[Group]:
        if place not in self._in_partition:
            found = self._in_partition[place] = groups.published_on(place)
            shown = {group.fingerprint for group in versions.shown(found, self)}
            current = list(filter(self.versions.is_current_group, found))
            self._shown |= shown
            self._set_aside |= {group.fingerprint for group in found} - shown
            self._outdated |= {group.fingerprint for group in found if group.is_outdated}
            self._decoders |= {group.model for group in current if group.provenance.model_info.decoder}
            self._note_undecided(current)
        return self._in_partition[place]

    def _note_undecided(self, current: list[Group]) -> None:
        """Warn of keys that have several current versions, as after the list of versions was lost."""
        by_key: dict[GroupKey, set[tuple[Weights, str]]] = {}
        for group in current:
            by_key.setdefault(group.key, set()).add((group.weights, group.text_hash))
        for group in (group for group in current if len(by_key[group.key]) > 1):
            self.undecided.add(group.fingerprint)
            warn_once(
                f"{self.root} does not say which version of {group.model} on {group.corpus} is meant, and shows the "
                "last that was extracted. Repeat the `extract` that you mean."
            )

    def is_mixed(self, model: str) -> bool:
        """Tell whether a name that is not listed stands for several sets of weights."""
        if model not in self._mixed:
            found = [] if model in self.versions.models else self.published(Search({"model": [model]}))
            self._mixed[model] = len({group.weights for group in found if group.model == model}) > 1
        return self._mixed[model]

    def versions_of(self, model: str) -> list[Weights]:
        """List all that a model's name has stood for: its current version first, and then the most recent."""
        search = Search({"model": [model]})
        dated = [(group.published, group.weights) for group in groups.begun(self.root, search) if group.model == model]
        if model not in self.versions.models:
            for entry in result_folders.readable(self.root, search):
                if entry.slot.model == model and entry.result.weights:
                    dated.append((entry.written, entry.result.weights))
        recent = (weights for _, weights in sorted(dated, key=lambda pair: -pair[0]))
        return list(dict.fromkeys([*self.versions.models.get(model, []), *recent]))

    # Labels.

    def _read_labels(self, corpus: str, language: str) -> None:
        if (corpus, language) in self._labels_read:
            return
        self._labels_read.add((corpus, language))
        shown: set[str] = set()
        others: set[str] = set()
        for table in items.tables_in(items.folder(self.root, corpus, language)):
            name = SplitName(corpus, language, table.split)
            is_shown = self.versions.is_current_text(name, table.unit, table.text_hash) and not table.is_earlier
            (shown if is_shown else others).update(table.fingerprints())
        self._shown |= shown
        self._set_aside |= others - shown

    # Results.

    def stored(
        self, task: str, part: str, search: Search = EVERYWHERE, skip_damaged: bool = False
    ) -> list[StoredResult]:
        """List a part's results, set aside or not."""
        folder = result_folders.part_folder(self.root, task, part)
        found = self._in_part.get(folder)
        if found is None:
            # An upgrade beside us can show one result in both its places.
            read = result_folders.read_all(self.root, result_folders.folders_in(folder, search), skip_damaged)
            found = list({entry.result.address: entry for entry in read if entry.result.task == task}.values())
            if search is EVERYWHERE and not skip_damaged:
                self._in_part[folder] = found
        return found

    def shown(self, entries: Iterable[StoredResult]) -> list[StoredResult]:
        """Choose the results that are shown, and add what the rest of the store says of each."""
        return [self._in_context(entry) for entry in versions.shown(entries, self)]

    def is_current(self, entry: StoredResult) -> bool:
        return versions.is_current(entry, self)

    def _in_context(self, entry: StoredResult) -> StoredResult:
        model = entry.slot.model
        cautions = [MIXED_WEIGHTS.of()] if model and self.is_mixed(model) else []
        if not self._outdated.isdisjoint(entry.result.fingerprints):
            cautions.append(EARLIER_EXTRACTION.of())
        # A result that reads no vector can quote others that are not among its inputs, as fine-tuning quotes probes.
        if not entry.result.fingerprints:
            quoted = (self._result_at(address, entry) for address in entry.dependencies)
            if not all(other and self.is_current(other) for other in quoted):
                cautions.append(SOURCE_SET_ASIDE.of())
        lineage = self.versions.lineage(model)
        return replace(entry, cautions=tuple(cautions), lineage=lineage, is_of_decoder=model in self._decoders)

    def has_lost_inputs(self, entry: StoredResult) -> bool:
        """Tell whether vectors or labels that a result read have gone from the store, as no command makes them."""
        if entry.may_lack_inputs or self.is_current(entry):
            return False
        fingerprints = entry.result.fingerprints
        return fingerprints.isdisjoint(self._set_aside) and not fingerprints <= self._shown

    def has_set_aside_test_of(self, stored: StoredResult) -> bool:
        self._read_labels(stored.slot.corpus, stored.slot.language)
        return not self._set_aside.isdisjoint(stored.notes.test_columns)

    def shows_inputs_of(self, stored: StoredResult) -> bool:
        fingerprints, slot = stored.result.fingerprints, stored.slot
        # They are most often in its own partition, then in its model's for that corpus, and rarely anywhere.
        for names in ((slot.model, slot.corpus, slot.language), (slot.model, slot.corpus, ""), ("", "", "")):
            if fingerprints <= self._shown or not fingerprints.isdisjoint(self._set_aside):
                break
            self._read_around(*names)
        return fingerprints <= self._shown

    def sources_of(self, stored: StoredResult) -> Iterator[StoredResult | None]:
        return (self._result_at(address, stored) for address in stored.result.source_addresses)

    def _result_at(self, address: str, reader: StoredResult) -> StoredResult | None:
        if self._at_address.get(address) is None:  # A copy that is under way may bring it.
            folder = locate(self.root, address, reader.slot)
            self._at_address[address] = next(result_folders.read_all(self.root, [folder], skip_damaged=True), None)
        return self._at_address[address]

    def _read_around(self, *names: str) -> None:
        """Read the groups that have these names, with their baselines and labels. "" stands for any name."""
        if names in self._searched:
            return
        self._searched.add(names)
        wanted = {level: [name] for level, name in zip(LEVELS, names, strict=True) if name}
        found = self.published(Search(wanted))
        baselines = {BILSTM_NAME, *(group.provenance.model_info.twin for group in found)} - {""}
        self.published(Search(wanted | {"model": sorted(baselines)}))
        for group in found:
            self._read_labels(group.corpus, group.language)
