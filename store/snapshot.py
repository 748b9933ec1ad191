"""A lazy, cached view of a store at one moment, which knows what is shown and what is set aside.

"Set aside" means kept on disk but hidden, because a name now stands for another version. The rules for that are in
`versions.shown`, and `Snapshot` reads the files that those rules need: each once, and only when it is asked.

- A *group* is the vectors of one model on one split. It is *published* once it is finished.
- A *fingerprint* is the hash that names a group or a column of labels.
- A *result* is a folder of an analysis's tables, identified by its *address* (its path). It lists the fingerprints that
  it read, and its *slot* says which model, language and layer it is about.
- The store's *list of versions* says which weights or text each name now stands for. Those are *current*.
- A *partition* is a folder <model>/<corpus>/<language>, and a `Search` picks partitions by name.
"""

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
    """The groups, labels and results of the store at `root`, as they were when each was first read.

    `declared_dimensions` returns the names of the columns, such as model and layer, that tell a task's results apart.
    """

    def __init__(self, root: Path, declared_dimensions: Callable[[str], frozenset[str]]) -> None:
        self.root = root
        self._declared_dimensions = declared_dimensions
        # These four hold fingerprints, and cover only the groups and label columns that have been read so far.
        self.undecided: set[str] = set()  # See `_note_undecided`.
        self._shown: set[str] = set()
        self._set_aside: set[str] = set()
        self._outdated: set[str] = set()  # Groups that an earlier version of extraction made.
        self._decoder_models: set[str] = set()
        # Caches.
        self._groups_by_partition: dict[Path, list[Group]] = {}
        self._results_by_part_folder: dict[Path, list[StoredResult]] = {}
        self._result_by_address: dict[str, StoredResult | None] = {}
        self._is_mixed_by_model: dict[str, bool] = {}
        self._labels_read: set[tuple[str, str]] = set()  # (corpus, language)
        self._inputs_read: set[tuple[str, str, str]] = set()  # (model, corpus, language)

    @cached_property
    def versions(self) -> Versions:
        return Versions.read(self.root)

    def declared_dimensions(self, task: str) -> frozenset[str]:
        return self._declared_dimensions(task)

    # Groups.

    def published(self, search: Search = EVERYWHERE) -> list[Group]:
        """List the finished groups in the partitions that `search` finds, set aside or not."""
        if search is EVERYWHERE:
            return self._all_published
        return self._read_published(search)

    @cached_property
    def _all_published(self) -> list[Group]:
        return self._read_published(EVERYWHERE)

    def _read_published(self, search: Search) -> list[Group]:
        published = []
        for partition in groups.partitions(self.root, search):
            published += self._read_partition(partition)
        return published

    def groups(self, search: Search = EVERYWHERE) -> list[Group]:
        """List the groups that are shown, sorted by key. That includes those whose vectors were deleted."""
        shown = [group for group in self.published(search) if self.shows(group)]
        return sorted(shown, key=lambda group: group.key)

    def groups_of(self, models: Collection[str]) -> list[Group]:
        """List the groups that are shown for models of exactly these names."""
        return [group for group in self.groups(Search({"model": sorted(models)})) if group.model in models]

    def shows(self, group: Group) -> bool:
        """Return whether a group is shown. The group must have come from `published`, or it has not been judged."""
        return group.fingerprint in self._shown

    def _read_partition(self, partition: Path) -> list[Group]:
        """Return one partition's finished groups. The first call also notes which of them are shown."""
        if partition in self._groups_by_partition:
            return self._groups_by_partition[partition]
        published = groups.read_published(partition)
        self._groups_by_partition[partition] = published
        shown = {group.fingerprint for group in versions.shown(published, self)}
        self._shown |= shown
        current = []
        for group in published:
            if group.fingerprint not in shown:
                self._set_aside.add(group.fingerprint)
            if group.is_outdated:
                self._outdated.add(group.fingerprint)
            if self.versions.is_current_group(group):
                current.append(group)
        self._decoder_models |= {group.model for group in current if group.provenance.model_info.decoder}
        self._note_undecided(current)
        return published

    def _note_undecided(self, current: list[Group]) -> None:
        """Note and warn of groups that share a key but differ in weights or text, and yet all count as current.

        That happens when the store's list of versions has been lost, since any version of an unlisted name is current.
        """
        # A group's key is its model, corpus, language, split, unit (word or sentence) and pooling.
        versions_by_key: dict[GroupKey, set[tuple[Weights, str]]] = {}
        for group in current:
            versions_by_key.setdefault(group.key, set()).add((group.weights, group.text_hash))
        for group in current:
            if len(versions_by_key[group.key]) > 1:
                self.undecided.add(group.fingerprint)
                warn_once(
                    f"{self.root} does not say which version of {group.model} on {group.corpus} is meant, and shows "
                    "the last that was extracted. Repeat the `extract` that you mean."
                )

    def is_mixed(self, model: str) -> bool:
        """Return whether a model has vectors from several sets of weights, and no listed version to choose one."""
        if model not in self._is_mixed_by_model:
            all_weights = set()
            if model not in self.versions.models:
                published = self.published(Search({"model": [model]}))
                all_weights = {group.weights for group in published if group.model == model}
            self._is_mixed_by_model[model] = len(all_weights) > 1
        return self._is_mixed_by_model[model]

    def versions_of(self, model: str) -> list[Weights]:
        """List every version that a model's name has stood for: the current one first, and then the most recent."""
        search = Search({"model": [model]})
        dated: list[tuple[float, Weights]] = []  # `group.published` and `entry.written` are Unix times.
        for group in groups.read_all_groups(self.root, search):
            if group.model == model:
                dated.append((group.published, group.weights))
        if model not in self.versions.models:
            for entry in result_folders.read_undamaged(self.root, search):
                if entry.slot.model == model and entry.result.weights:
                    dated.append((entry.written, entry.result.weights))
        dated.sort(key=lambda pair: pair[0], reverse=True)
        newest_first = [weights for _, weights in dated]
        return list(dict.fromkeys(self.versions.models.get(model, []) + newest_first))

    # Labels.

    def _read_labels(self, corpus: str, language: str) -> None:
        """Note which of one language's label columns are shown, and which are set aside."""
        if (corpus, language) in self._labels_read:
            return
        self._labels_read.add((corpus, language))
        shown: set[str] = set()
        others: set[str] = set()
        for table in items.tables_in(items.tables_folder(self.root, corpus, language)):
            name = SplitName(corpus, language, table.split)
            if self.versions.is_current_text(name, table.unit, table.text_hash) and not table.is_earlier:
                shown |= table.fingerprints()
            else:
                others |= table.fingerprints()
        self._shown |= shown
        self._set_aside |= others - shown

    # Results.

    def stored(
        self, task: str, part: str, search: Search = EVERYWHERE, skip_damaged: bool = False
    ) -> list[StoredResult]:
        """List a task's results of one part, such as "scores", set aside or not.

        This may include results that `search` rules out. A damaged result raises, unless `skip_damaged`.
        """
        part_folder = result_folders.part_folder(self.root, task, part)
        if part_folder in self._results_by_part_folder:
            return self._results_by_part_folder[part_folder]
        folders = result_folders.folders_in(part_folder, search)
        # Keyed by address, because an upgrade in another process can make one result turn up in two folders.
        by_address = {}
        for entry in result_folders.read_all(self.root, folders, skip_damaged):
            if entry.result.task == task:
                by_address[entry.result.address] = entry
        entries = list(by_address.values())
        if search is EVERYWHERE and not skip_damaged:
            self._results_by_part_folder[part_folder] = entries
        return entries

    def shown(self, entries: Iterable[StoredResult]) -> list[StoredResult]:
        """Return those of `entries` that are shown, with what the rest of the store says about each filled in."""
        return [self._add_context(entry) for entry in versions.shown(entries, self)]

    def is_current(self, entry: StoredResult) -> bool:
        """Return whether all that a result was made from is current. Another may still be shown in its place."""
        return versions.is_current(entry, self)

    def _add_context(self, entry: StoredResult) -> StoredResult:
        """Return a result with its warnings, its model's training run, and whether its model is a decoder."""
        model = entry.slot.model
        warnings = []
        if model and self.is_mixed(model):
            warnings.append(MIXED_WEIGHTS.of())
        if not self._outdated.isdisjoint(entry.result.fingerprints):
            warnings.append(EARLIER_EXTRACTION.of())
        # A result that reads no vector can repeat the scores of others that are not among its inputs, as fine-tuning's
        # repeats those of probes. It stays shown if those are set aside, so it needs a warning.
        if not entry.result.fingerprints and not self._has_current_dependencies(entry):
            warnings.append(SOURCE_SET_ASIDE.of())
        lineage = self.versions.lineage(model)
        return replace(entry, warnings=tuple(warnings), lineage=lineage, is_of_decoder=model in self._decoder_models)

    def _has_current_dependencies(self, entry: StoredResult) -> bool:
        """Return whether every result that this one was computed from is still stored, and is current."""
        for address in entry.dependencies:
            dependency = self._read_result(address, entry)
            if dependency is None or not self.is_current(dependency):
                return False
        return True

    def has_lost_inputs(self, entry: StoredResult) -> bool:
        """Return whether vectors or labels that a result read are gone altogether, which only damage causes."""
        if entry.may_lack_inputs or self.is_current(entry):  # The store's first format deleted replaced inputs.
            return False
        fingerprints = entry.result.fingerprints
        return fingerprints.isdisjoint(self._set_aside) and not fingerprints <= self._shown

    def has_set_aside_test_of(self, stored: StoredResult) -> bool:
        """Return whether the test labels of a model's own output, as from fine-tuning, are set aside."""
        self._read_labels(stored.slot.corpus, stored.slot.language)
        return not self._set_aside.isdisjoint(stored.notes.test_columns)

    def shows_inputs_of(self, stored: StoredResult) -> bool:
        """Return whether all the vectors and labels that a result read are shown."""
        fingerprints = stored.result.fingerprints
        slot = stored.slot
        # Widen the search only as far as needed. The inputs are most often in the result's own partition, then in
        # its model's other languages of that corpus, and rarely anywhere else.
        for names in ((slot.model, slot.corpus, slot.language), (slot.model, slot.corpus, ""), ("", "", "")):
            if fingerprints <= self._shown or not fingerprints.isdisjoint(self._set_aside):
                break
            self._read_inputs(names)
        return fingerprints <= self._shown

    def sources_of(self, stored: StoredResult) -> Iterator[StoredResult | None]:
        """Yield the results among a result's inputs, with None for one that is gone."""
        for address in stored.result.source_addresses:
            yield self._read_result(address, stored)

    def _read_result(self, address: str, dependant: StoredResult) -> StoredResult | None:
        """Read the result at `address`, looking first beside `dependant`. Return None if it is gone or damaged."""
        # A missing result is looked for again each time, because a copy that is under way may bring it.
        if self._result_by_address.get(address) is None:
            folder = locate(self.root, address, dependant.slot)
            self._result_by_address[address] = result_folders.read_if_intact(self.root, folder)
        return self._result_by_address[address]

    def _read_inputs(self, names: tuple[str, str, str]) -> None:
        """Read the groups of a (model, corpus, language), with their baselines and labels. "" stands for any name."""
        if names in self._inputs_read:
            return
        self._inputs_read.add(names)
        names_by_level = {level: [name] for level, name in zip(LEVELS, names, strict=True) if name}
        published = self.published(Search(names_by_level))
        # The baselines are each model's twin (its copy with random weights) and the untrained BiLSTM.
        twins = {group.provenance.model_info.twin for group in published} - {""}
        self.published(Search(names_by_level | {"model": sorted(twins | {BILSTM_NAME})}))
        for group in published:
            self._read_labels(group.corpus, group.language)
