"""Which version each name stands for, and which of the stored vectors and results are shown.

Every version stays where it was written, under its own hash. So one write of the list of versions sets one aside and
brings another back, and cannot be half done. `shown` has the rules.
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
from probestore.store.results.result import DIMENSIONS, OWN_SETTINGS, StoredResult
from probestore.store.vectors.groups import Group, ImportName

FILE = "probestore-holders.json"
ABSENT = ""  # In place of the hash of a split that a corpus lacks.
Text = dict[str, str]  # One version of a split: the hash of its words, of its sentences, or both, by unit.
Import = dict[str, str]  # One version of imported vectors: the hash of their values, by split.
Name = TypeVar("Name")
Stored = TypeVar("Stored", Group, StoredResult)


@dataclass
class Versions:
    """Each name's versions, the current one first. Every version of a name that is not listed counts as current."""

    models: dict[str, list[Weights]] = field(default_factory=dict)
    texts: dict[SplitName, list[Text]] = field(default_factory=dict)
    imports: dict[ImportName, list[Import]] = field(default_factory=dict)
    # Names of models that were removed, and that would now fit others. A command that deletes refuses them.
    retired: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, root: Path) -> "Versions":
        record = checksums.read_attributes_if_there(root / FILE)
        if record is None:
            return cls()
        return cls(
            {name: list(map(Weights.from_record, versions)) for name, versions in record["models"].items()},
            {SplitName(*entry["name"]): entry["versions"] for entry in record["texts"]},
            {ImportName(*entry["name"]): entry["versions"] for entry in record.get("imports", [])},
            set(record.get("retired", [])),
        )

    def as_record(self) -> dict[str, Any]:
        def listed(by_name: Mapping[Any, Any]) -> list[dict[str, Any]]:
            return [{"name": list(astuple(name)), "versions": by_name[name]} for name in sorted(by_name)]

        return {
            "models": {name: list(map(asdict, self.models[name])) for name in sorted(self.models)},
            "texts": listed(self.texts),
            "imports": listed(self.imports),
            "retired": sorted(self.retired),
        }

    @property
    def current_models(self) -> dict[str, Weights]:
        return {name: versions[0] for name, versions in self.models.items()}

    @property
    def has_series(self) -> bool:
        return any(weights.lineage.series for weights in self.current_models.values())

    def lineage(self, name: str) -> Lineage:
        return self.models[name][0].lineage if name in self.models else Lineage()

    def members(self, series: str) -> list[str]:
        """List the models of a series, in the order of their steps."""
        found = [name for name in self.models if series and self.lineage(name).series == series]
        return sorted(found, key=lambda name: (self.lineage(name).step, name))

    def is_current_model(self, name: str, weights: Weights) -> bool:
        return name not in self.models or self.models[name][0] == weights

    def is_current_text(self, name: SplitName, unit: str, text_hash: str) -> bool:
        versions = self.texts.get(name, [])
        return not any(unit in version for version in versions) or versions[0].get(unit) == text_hash

    def is_current_import(self, group: Group) -> bool:
        """A model's own vectors belong to no import, and so pass."""
        versions = self.imports.get(group.import_name) if group.values_hash else None
        return not versions or versions[0].get(group.split) == group.values_hash

    def is_current_group(self, group: Group) -> bool:
        has_text = self.is_current_text(group.items.name, group.unit, group.text_hash)
        return has_text and self.is_current_model(group.model, group.weights) and self.is_current_import(group)

    def activate_model(self, name: str, weights: Weights) -> None:
        self.retired -= {name, weights.lineage.series}
        # Under any name, earlier weights from the same folder are no longer there.
        for listed in self.models.values():
            listed[:] = [old.without_folder() if old.was_overwritten_by(weights) else old for old in listed]
        self.models[name] = [weights, *(old for old in self.models.get(name, []) if old != weights)]

    def activate_text(self, name: SplitName, text: Text) -> None:
        self.texts[name] = _with_first(self.texts.get(name, []), text)

    def activate_import(self, name: ImportName, values: Import) -> None:
        self.imports[name] = _with_first(self.imports.get(name, []), values)

    def keep_only(
        self,
        models: Set[tuple[str, Weights | None]],
        texts: Set[tuple[SplitName, str]],
        imports: Set[tuple[ImportName, str]],
    ) -> None:
        """Forget the versions that nothing is stored of. A current one stays while it keeps others aside."""
        for model, all_weights in list(self.models.items()):
            stored = [weights for weights in all_weights if (model, weights) in models]
            self.models[model] = list(dict.fromkeys([all_weights[0], *stored]))
            if not stored:
                del self.models[model]
        self.texts = _still_stored(self.texts, texts)
        self.imports = _still_stored(self.imports, imports)
        if not self.models:
            self.retired.clear()


def _with_first(versions: list[dict[str, str]], new: dict[str, str]) -> list[dict[str, str]]:
    """Put a version first. Its parts come and go together, though a command may give only some of them.

    So `{"word": a}` brings back `{"word": a, "sentence": b}` whole, joins a first version that has only sentences, and
    replaces `{"word": c, "sentence": b}` whole. The same goes for the splits of an import.
    """
    agreeing = [old for old in versions if all(old.get(part, value) == value for part, value in new.items())]
    sharing_a_part = [old for old in agreeing if not old.keys().isdisjoint(new)]
    current = [old for old in versions[:1] if old in agreeing]
    known: dict[str, str] = next(iter(sharing_a_part or current), {})
    return [known | new, *(old for old in versions if old != known)]


def _still_stored(by_name: Mapping[Name, list[Text]], stored: Set[tuple[Name, str]]) -> dict[Name, list[Text]]:
    """Keep the versions that have a part among the `stored` hashes, and each first version that hides one."""
    found = {}
    for name, (first, *others) in by_name.items():
        kept = [version for version in (first, *others) if any((name, value) in stored for value in version.values())]
        if kept:
            found[name] = [first, *(version for version in kept if version != first)]
    return found


@contextmanager
def editing(root: Path) -> Iterator[Versions]:
    """Give the versions, and store any change to them in one step. No other process changes them meanwhile."""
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


class Surroundings(Protocol):
    """What the rules ask of the rest of the store. `Snapshot` answers, and reads no more than it must."""

    @property
    def versions(self) -> Versions: ...

    def shows_inputs_of(self, stored: StoredResult) -> bool:
        """Tell whether all the vectors and labels that a result read are shown."""

    def has_set_aside_test_of(self, stored: StoredResult) -> bool:
        """Tell whether the labels that a model's own output was scored on are set aside."""

    def sources_of(self, stored: StoredResult) -> Iterable[StoredResult | None]:
        """Give the results among a result's inputs, with None for one that is gone."""

    def declared_dimensions(self, task: str) -> frozenset[str]: ...


def shown(stored: Iterable[Stored], store: Surroundings) -> list[Stored]:
    """Choose, among groups of vectors or among results, those that the store shows. All others are set aside.

    1. Only what is current counts.
       - A group is current if its weights, its text and any import are those that their names stand for.
       - A result that was computed from the store is current if the vectors and labels that it read are shown, and
         the results that it read are current.
       - A result that a model gave, as in fine-tuning, is current if its weights and its test labels are.
    2. Each key shows one: of groups the last that was published, and of results the last that was activated.
    3. A result that only repeats another with fewer seeds or baselines gives way to the widest of those.
    4. Where an analysis has changed its dimensions, a result under the declared ones hides those that it replaces.
    """
    by_key: dict[Hashable, list[Stored]] = {}
    for record in stored:
        if is_current(record, store):
            by_key.setdefault(record.key, []).append(record)
    groups: list[Any] = []
    by_part: dict[tuple[str, str], list[StoredResult]] = {}
    for rivals in by_key.values():
        if isinstance(first := rivals[0], Group):
            groups.append(max(reversed(rivals), key=_time_of))
        else:
            by_part.setdefault(first.key[:2], []).append(_widest(max(rivals, key=_time_of), rivals))
    results: list[Any] = [entry for entries in by_part.values() for entry in _under_declared_dimensions(entries, store)]
    return sorted([*groups, *results], key=lambda record: record.key)


def is_current(record: Group | StoredResult, store: Surroundings) -> bool:
    """Apply the first rule of `shown`."""
    if isinstance(record, Group):
        return store.versions.is_current_group(record)
    if weights := record.result.weights:
        return store.versions.is_current_model(record.slot.model, weights) and not store.has_set_aside_test_of(record)
    if not store.shows_inputs_of(record):
        return False
    return all(source and is_current(source, store) for source in store.sources_of(record))


def _time_of(record: Group | StoredResult) -> float:
    return record.published if isinstance(record, Group) else record.activated


def _widest(last: Any, rivals: Sequence[Any]) -> StoredResult:
    if len(rivals) == 1:
        return last
    covering = (rival for rival in rivals if _covers(rival, last))
    return max(covering, key=lambda rival: (rival.notes.seeds or 0, len(rival.result.fingerprints), rival.activated))


def _covers(wide: StoredResult, narrow: StoredResult) -> bool:
    ours, theirs = wide.result.fingerprints, narrow.result.fingerprints
    # For one language, further inputs are baselines. For a group of them, they would make another group.
    reads_as_much = ours >= theirs if wide.slot.language else ours == theirs
    has_as_many_seeds = (wide.notes.seeds or 0) >= (narrow.notes.seeds or 0)
    return reads_as_much and has_as_many_seeds and _method(wide) == _method(narrow)


def _method(stored: StoredResult) -> list[object]:
    """Describe how a result was computed, but for its seeds."""
    settings = stored.result.settings
    declared = {name: value for name, value in settings.get(OWN_SETTINGS, {}).items() if name != "seeds"}
    rest = [settings.get(name) for name in ("task", "training", "further", "best")]
    return [stored.result.version, stored.notes.recipe, declared, rest]


def _under_declared_dimensions(entries: list[StoredResult], store: Surroundings) -> list[StoredResult]:
    """When an analysis gains or loses a dimension, its new results have other keys than those that they replace."""
    layouts = [frozenset(entry.result.settings.get(DIMENSIONS, ())) for entry in entries]
    if len(set(layouts)) < 2:
        return entries
    declared = store.declared_dimensions(entries[0].result.task)
    differing = frozenset.union(*layouts) - frozenset.intersection(*layouts)
    places = [entry.slot.without(*differing).digest for entry in entries]
    taken = {place for place, layout in zip(places, layouts, strict=True) if layout == declared}
    described = zip(entries, places, layouts, strict=True)
    return [entry for entry, place, layout in described if layout == declared or place not in taken]
