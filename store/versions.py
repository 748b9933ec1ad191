"""Decide which version each name stands for, and so which stored vectors and results the store shows.

A model's name, a split's text and an import (vectors that were made elsewhere) can each have several versions. All stay
on disk under their own hashes. `Versions` lists them with the current one first, and whatever belongs to another is
"set aside": kept, but hidden from queries until `prune` deletes it. So one write of that list switches versions, and
cannot be half done.

`shown` has the rules. Its terms:

- A *group* is the vectors of one model on one split, for one *unit*: "word" or "sentence".
- A *result* is the stored tables of an analysis. Its *notes* are facts kept beside them, and its *fingerprints* are
  hashes of the vectors and labels that it read.
- A *key* says what a group or a result is about. A result's key is its task, its part (such as "scores") and its
  *slot*, which holds its model, language, layer and so on.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

from probestore.store import checksums, files
from probestore.store.items import SplitName
from probestore.store.locks import lock
from probestore.store.provenance import Lineage, Weights
from probestore.store.results.result import ANALYSIS_SETTINGS, DIMENSIONS, StoredResult
from probestore.store.vectors.groups import Group, ImportName

FILE = "probestore-holders.json"  # The file of `Versions`. "Holders" is the store format's word for the versions.
ABSENT = ""  # Stands for the hash of a split that a corpus lacks.
TextVersion = dict[str, str]  # One version of a split: the hash of its words, of its sentences, or both, by unit.
ImportVersion = dict[str, str]  # One version of imported vectors: the hash of their values, by split.
Name = TypeVar("Name")
Stored = TypeVar("Stored", Group, StoredResult)


@dataclass
class Versions:
    """Each name's versions, the current one first. For a name that is not listed, every version counts as current."""

    models: dict[str, list[Weights]] = field(default_factory=dict)
    texts: dict[SplitName, list[TextVersion]] = field(default_factory=dict)
    imports: dict[ImportName, list[ImportVersion]] = field(default_factory=dict)
    # Names of removed models that now match other models. Say a model and a series of checkpoints were both called
    # "run". Once `remove --model run` has deleted the model, repeating it would delete the series. So commands that
    # delete refuse these names.
    retired: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, root: Path) -> "Versions":
        """Read the list of versions of the store at `root`. It is empty if the store has none."""
        versions = cls()
        record = checksums.read_attributes_if_there(root / FILE)
        if record is None:
            return versions
        for name, entries in record["models"].items():
            versions.models[name] = [Weights.from_record(entry) for entry in entries]
        for entry in record["texts"]:
            versions.texts[SplitName(*entry["name"])] = entry["versions"]
        for entry in record.get("imports", []):
            versions.imports[ImportName(*entry["name"])] = entry["versions"]
        versions.retired.update(record.get("retired", []))
        return versions

    def as_record(self) -> dict[str, Any]:
        """Return the list as it is written to JSON."""

        def as_entries(by_name: Mapping[Any, Any]) -> list[dict[str, Any]]:
            return [{"name": list(astuple(name)), "versions": by_name[name]} for name in sorted(by_name)]

        models = {}
        for name in sorted(self.models):
            models[name] = [asdict(weights) for weights in self.models[name]]
        return {
            "models": models,
            "texts": as_entries(self.texts),
            "imports": as_entries(self.imports),
            "retired": sorted(self.retired),
        }

    @property
    def current_models(self) -> dict[str, Weights]:
        """The current version of each listed model."""
        return {name: versions[0] for name, versions in self.models.items()}

    @property
    def has_series(self) -> bool:
        """Whether any model is a checkpoint in a series, which is the checkpoints of one training run."""
        return any(weights.lineage.series for weights in self.current_models.values())

    def current_weights(self, name: str) -> Weights | None:
        """Return a model's current version, or None if the model is not listed."""
        return self.models[name][0] if name in self.models else None

    def lineage(self, name: str) -> Lineage:
        """Return the series, step and base of a model's current version. They are empty if it is not listed."""
        weights = self.current_weights(name)
        return weights.lineage if weights else Lineage()

    def template(self, name: str) -> str:
        """Return the template that a model's current version reads its text in, or "" if it has none."""
        weights = self.current_weights(name)
        return weights.template if weights else ""

    def members(self, series: str) -> list[str]:
        """List the models of a series, in the order of their steps."""
        if not series:
            return []
        names = [name for name in self.models if self.lineage(name).series == series]
        return sorted(names, key=lambda name: (self.lineage(name).step, name))

    def is_current_model(self, name: str, weights: Weights) -> bool:
        return name not in self.models or self.models[name][0] == weights

    def is_current_text(self, name: SplitName, unit: str, text_hash: str) -> bool:
        """Return whether this is a split's current text. Any text is, for a unit that no listed version has."""
        versions = self.texts.get(name, [])
        if not any(unit in version for version in versions):
            return True
        return versions[0].get(unit) == text_hash

    def is_current_import(self, group: Group) -> bool:
        """Return whether a group belongs to the current import. Vectors that were not imported always pass."""
        if not group.values_hash:  # A hash of the vectors themselves, which only imported groups have.
            return True
        versions = self.imports.get(group.import_name)
        return not versions or versions[0].get(group.split) == group.values_hash

    def is_current_group(self, group: Group) -> bool:
        """Return whether a group's text, weights and any import are all current."""
        return (
            self.is_current_text(group.items.name, group.table_unit, group.text_hash)
            and self.is_current_model(group.model, group.weights)
            and self.is_current_import(group)
        )

    def activate_model(self, name: str, weights: Weights) -> None:
        """Make `weights` the current version of the model `name`."""
        self.retired -= {name, weights.lineage.series}
        # If these weights have overwritten others in the same folder, stop recording that folder for those others.
        for versions in self.models.values():
            for position, old in enumerate(versions):
                if old.was_overwritten_by(weights):
                    versions[position] = old.without_folder()
        others = [old for old in self.models.get(name, []) if old != weights]
        self.models[name] = [weights, *others]

    def activate_text(self, name: SplitName, text: TextVersion) -> None:
        self.texts[name] = _put_first(self.texts.get(name, []), text)

    def activate_import(self, name: ImportName, values: ImportVersion) -> None:
        self.imports[name] = _put_first(self.imports.get(name, []), values)

    def keep_only(
        self,
        models: Set[tuple[str, Weights | None]],
        texts: Set[tuple[SplitName, str]],
        imports: Set[tuple[ImportName, str]],
    ) -> None:
        """Forget the versions that nothing is stored of. Each argument has the (name, version or hash) pairs in use.

        An unused current version is kept while an earlier one is in use. Otherwise the earlier would become current.
        """
        for model, versions in list(self.models.items()):
            in_use = [weights for weights in versions if (model, weights) in models]
            if in_use:
                self.models[model] = list(dict.fromkeys([versions[0], *in_use]))
            else:
                del self.models[model]
        self.texts = _keep_in_use(self.texts, texts)
        self.imports = _keep_in_use(self.imports, imports)
        if not self.models:
            self.retired.clear()


def _put_first(versions: list[dict[str, str]], new: dict[str, str]) -> list[dict[str, str]]:
    """Return `versions` with `new` first, completed from the listed version that it belongs to.

    A version's parts (the units of a text, or the splits of an import) come and go together, though a command may
    give only some of them. For `new = {"word": a}`, the first of these cases that applies gives the current version:

    - `{"word": a, "sentence": b}` is listed. That version becomes current, with both its parts.
    - The current version is `{"sentence": b}`. It gains the words, and becomes `{"word": a, "sentence": b}`.
    - The current version is `{"word": c, "sentence": b}`. Both its parts are set aside, and `{"word": a}` is current.
    """
    same_version = _find_same_version(versions, new)
    others = [old for old in versions if old != same_version]
    return [same_version | new, *others]


def _find_same_version(versions: list[dict[str, str]], new: dict[str, str]) -> dict[str, str]:
    """Return the first version that shares parts with `new` and agrees on all of them.

    Failing that, return the current version if it shares no part with `new`, and otherwise an empty one.
    """
    for old in versions:
        shared_parts = old.keys() & new.keys()
        if shared_parts and all(old[part] == new[part] for part in shared_parts):
            return old
    if versions and versions[0].keys().isdisjoint(new):
        return versions[0]
    return {}


def _keep_in_use(
    versions_by_name: Mapping[Name, list[dict[str, str]]], hashes_in_use: Set[tuple[Name, str]]
) -> dict[Name, list[dict[str, str]]]:
    """Keep the versions that have a part whose hash is in use, and the current version of each name that has any."""
    remaining = {}
    for name, versions in versions_by_name.items():
        in_use = []
        for version in versions:
            if any((name, part_hash) in hashes_in_use for part_hash in version.values()):
                in_use.append(version)
        if in_use:
            current = versions[0]
            others = [version for version in in_use if version != current]
            remaining[name] = [current, *others]
    return remaining


@contextmanager
def editing(root: Path) -> Iterator[Versions]:
    """Yield the store's versions under a lock, and write any change to them in one step when the block ends."""
    with lock(root, "the names of models and splits"):
        versions = Versions.read(root)
        before = versions.as_record()
        yield versions
        if versions.as_record() == before:
            return
        if versions == Versions():
            files.delete(root / FILE)
        else:
            checksums.write_json(root / FILE, {"attributes": versions.as_record()})


# The rules for what is shown.


class StoreFacts(Protocol):
    """What the rules need to know about the rest of the store. `Snapshot` implements this, and reads lazily."""

    @property
    def versions(self) -> Versions: ...

    def shows_inputs_of(self, stored: StoredResult) -> bool:
        """Return whether all the vectors and labels that a result read are shown."""

    def has_set_aside_test_of(self, stored: StoredResult) -> bool:
        """Return whether the test labels that a model's own output was scored on are set aside."""

    def sources_of(self, stored: StoredResult) -> Iterable[StoredResult | None]:
        """Return the results among a result's inputs, with None for one that is gone."""

    def declared_dimensions(self, task: str) -> frozenset[str]:
        """Return the names of the dimensions, such as model and layer, that a task's analysis declares now."""


def shown(stored: Iterable[Stored], store: StoreFacts) -> list[Stored]:
    """Choose, among groups of vectors or among results, those that the store shows. All others are set aside.

    1. Only what is current counts.
       - A group is current if its weights, its text and any import are those that their names stand for.
       - A result that was computed from the store is current if the vectors and labels that it read are shown, and
         the results that it read are current.
       - A result that a model gave, as in fine-tuning, is current if its weights and its test labels are.
    2. Each key shows one: the group or the result that a command last wrote or asked for.
    3. A result that only repeats another with fewer seeds or baselines (untrained models to compare with) gives way to
       the one that has the most.
    4. Where an analysis has changed its dimensions (the columns of its key), a result with the new ones hides those
       that it replaces.

    A key says what a group or a result is about, such as its model, corpus and language. The list is sorted by key.
    """
    current_by_key: dict[Hashable, list[Any]] = {}
    for record in stored:
        if is_current(record, store):
            current_by_key.setdefault(record.key, []).append(record)

    shown_records: list[Any] = []
    results_by_part: dict[tuple[str, str], list[StoredResult]] = {}
    for rivals in current_by_key.values():
        if isinstance(rivals[0], Group):
            # `published` is when a group was finished. Reversed, so that a tie goes to the later in the list.
            shown_records.append(max(reversed(rivals), key=lambda group: group.published))
        else:
            winner = _choose_result(rivals)
            results_by_part.setdefault((winner.result.task, winner.result.part), []).append(winner)
    for entries in results_by_part.values():
        shown_records += _drop_replaced_dimensions(entries, store)
    return sorted(shown_records, key=lambda record: record.key)


def is_current(record: Group | StoredResult, store: StoreFacts) -> bool:
    """Apply rule 1 of `shown`: return whether all that a group or a result was made from is current."""
    if isinstance(record, Group):
        return store.versions.is_current_group(record)
    weights = record.result.weights
    if weights:
        return store.versions.is_current_model(record.slot.model, weights) and not store.has_set_aside_test_of(record)
    if not store.shows_inputs_of(record):
        return False
    return all(source and is_current(source, store) for source in store.sources_of(record))


def _choose_result(rivals: Sequence[StoredResult]) -> StoredResult:
    """Apply rules 2 and 3 to the results of one key: take the last activated, or one that covers it."""
    if len(rivals) == 1:
        return rivals[0]
    # `activated` is the time at which a command last wrote a result or asked for it.
    latest = max(rivals, key=lambda rival: rival.activated)
    covering = [rival for rival in rivals if _covers(rival, latest)]
    return max(covering, key=lambda rival: (rival.notes.seeds or 0, len(rival.result.fingerprints), rival.activated))


def _covers(wide: StoredResult, narrow: StoredResult) -> bool:
    """Return whether `wide` was computed as `narrow` was, with at least its seeds and its baselines."""
    if wide.slot.language:
        # Both are about one language, so any inputs that only `wide` has are the vectors of baselines.
        has_all_inputs = wide.result.fingerprints >= narrow.result.fingerprints
    else:
        # The slot names no language, as for a result over several languages. Extra inputs could be extra languages.
        has_all_inputs = wide.result.fingerprints == narrow.result.fingerprints
    has_all_seeds = (wide.notes.seeds or 0) >= (narrow.notes.seeds or 0)
    return has_all_inputs and has_all_seeds and _describe_method(wide) == _describe_method(narrow)


def _describe_method(stored: StoredResult) -> list[object]:
    """Return a value that is equal for results that were computed in the same way, but for their seeds."""
    settings = stored.result.settings
    analysis_settings = {name: value for name, value in settings.get(ANALYSIS_SETTINGS, {}).items() if name != "seeds"}
    # "task" describes the probing task, "training" what the model was trained on, and "best" the rule for the best
    # layer. "further" holds the extra values that an analysis passed to `Analysis.cell`, such as the settings of the
    # command whose output it scores. `notes.recipe` has the settings of the probe's training, and `version` is the
    # analysis's.
    other_settings = [settings.get(name) for name in ("task", "training", "further", "best")]
    return [stored.result.version, stored.notes.recipe, analysis_settings, other_settings]


def _drop_replaced_dimensions(entries: list[StoredResult], store: StoreFacts) -> list[StoredResult]:
    """Apply rule 4 to one task's results of one part, such as its scores.

    When an analysis gains or loses a dimension, its new results have other keys than those that they replace. So
    results are matched here on the dimensions that all of them have.
    """
    dimension_sets = [frozenset(entry.result.settings.get(DIMENSIONS, ())) for entry in entries]
    if len(set(dimension_sets)) < 2:
        return entries
    declared = store.declared_dimensions(entries[0].result.task)
    unshared = frozenset.union(*dimension_sets) - frozenset.intersection(*dimension_sets)
    up_to_date = []
    outdated = []
    for entry, dimensions in zip(entries, dimension_sets, strict=True):
        if dimensions == declared:
            up_to_date.append(entry)
        else:
            outdated.append(entry)
    replaced_slots = {entry.slot.without(*unshared).digest for entry in up_to_date}
    not_replaced = [entry for entry in outdated if entry.slot.without(*unshared).digest not in replaced_slots]
    return up_to_date + not_replaced
