"""`restore`: bringing back a version that was set aside, under its own name or a new one, with none of its files."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from probestore.common.errors import ProbestoreError, UnknownNameError
from probestore.common.messages import counted, progress, say
from probestore.store import extraction_settings, set_aside
from probestore.store.activation import Update
from probestore.store.earlier_versions import EarlierVersion
from probestore.store.maintenance import removal
from probestore.store.provenance import is_baselines_name
from probestore.store.repository import Repository
from probestore.store.results import result_folders
from probestore.store.results.result import Result, StoredResult
from probestore.store.results.slots import MODEL_DIMENSIONS
from probestore.store.study_records import StudyRecord
from probestore.store.vectors.copies import copy_group
from probestore.store.vectors.groups import Group


def restore(repository: Repository, hashes: Sequence[str], name: str | None) -> None:
    """Make versions current again or, with `name`, make a model of their own of them."""
    update = _joined(_versions_named(repository, hashes))
    if name is not None:
        _rename(repository, update, name.strip())
        return
    changes = repository.changes(update)
    repository.announce([replace(change, keeping_both=_keeping_both(update)) for change in changes])
    with repository.writing(update, announce=False) as writer:
        writer.activate_names()
    say(f"{', '.join(hashes)} {'are' if hashes[1:] else 'is'} current again.")


def _keeping_both(update: Update) -> str:
    return "--corpus NEW_NAME to `extract`" if update.texts else "--as NEW_NAME to `restore`"


def _versions_named(repository: Repository, hashes: Sequence[str]) -> list[EarlierVersion]:
    earlier: dict[str, EarlierVersion] = {}
    for versions in repository.at_one_moment(set_aside.find).versions.values():
        earlier |= {version.hash: version for version in versions}
    wanted = [text.rpartition(":")[2].strip().lower() for text in hashes or [""]]
    for text in wanted:
        if text not in earlier:
            unknown = UnknownNameError.among("version", text, sorted(map(str, earlier.values())))
            raise UnknownNameError(f"{unknown} `probestore info` says what each is.")
    return [earlier[text] for text in wanted]


def _joined(versions: Iterable[EarlierVersion]) -> Update:
    joined: dict[str, dict[Any, Any]] = {"models": {}, "texts": {}, "imports": {}}
    for version in versions:
        for kind, by_name in joined.items():
            for name, value in getattr(version.update, kind).items():
                known = by_name.setdefault(name, value)
                if kind == "texts" and known.keys().isdisjoint(value):  # A split's words, and its sentences.
                    by_name[name] = known | value
                elif known != value:
                    raise ProbestoreError("Two of these hashes are versions of one name. Give one of them.")
    return Update(models=joined["models"], texts=joined["texts"], imports=joined["imports"])


def _rename(repository: Repository, update: Update, name: str) -> None:
    """Write a version's vectors and results again under `name`, and then delete them under the old one.

    A name is part of each address, so nothing can simply be moved. If this is interrupted, the same command carries on.
    """
    if update.texts or len(update.models) != 1:
        raise ProbestoreError("--as renames a version of one model. To keep two texts, extract one with --corpus NAME.")
    if not name or set(name) & set("=*?[") or is_baselines_name(name):
        raise ProbestoreError("Give --as a name that has none of = * ? [ and does not start with untrained-.")
    ((model, weights),) = update.models.items()
    old = _work_of(repository, update)
    renamed = _Renamed(model, name, old.groups, old.results)
    _require_free(repository, renamed, update)
    if lack := repository.lack_of_space(sum(group.size for group in old.groups)):
        raise ProbestoreError(f"{lack} Renaming writes the vectors again. Free some with `prune --vectors`.")
    # Its step in a series now belongs to the weights that took its name.
    alone = replace(weights, lineage=replace(weights.lineage, series="", step=None))
    imports = {replace(place, model=name): values for place, values in update.imports.items()}
    with (
        repository.using([entry.result for entry in old.results], old.groups),
        repository.writing(Update(models={name: alone}, imports=imports), announce=False) as writer,
        progress(f"Renaming {model}", len(old.groups) + len(old.results)) as advance,
    ):
        writer.activate_names()
        root = repository.path
        for group in old.groups:
            settings = extraction_settings.write_renamed(root, group, name, weights.folder)
            copy_group(root, group, root, replace(group, model=name, settings=settings), with_vectors=True)
            advance(1)
        for entry in sorted(old.results, key=lambda entry: entry.written):
            renamed.stored(entry).copy_to(root)
            advance(1)
        writer.record_studies(renamed.study(record.narrowed(old.results)) for record in repository.studies())
    with removal.deleting(repository, lambda: _still_set_aside(repository, old)) as doomed:
        removal.delete(root, doomed)
    what = f"{counted(len(old.groups), 'group')} of vectors and {counted(len(old.results), 'result')}"
    say(f"That version of {model} is now the model {name}, with {what}.")


def _still_set_aside(repository: Repository, work: removal.Doomed) -> removal.Doomed:
    """An import can have a split in common with the current one, and that stays under both names."""
    aside = set_aside.find(repository.now())
    names = {*(group.fingerprint for group in aside.groups), *(entry.result.address for entry in aside.results)}
    groups = [group for group in work.groups if group.fingerprint in names]
    return removal.Doomed(groups, [entry for entry in work.results if entry.result.address in names])


def _work_of(repository: Repository, update: Update) -> removal.Doomed:
    """Find the groups of a model's version, and the results that came from them or from its weights."""
    ((model, weights),) = update.models.items()
    groups = []
    for group in repository.snapshot.published():
        values = update.imports.get(group.import_name, {}).get(group.split, "")
        if (group.model, group.weights, group.values_hash) == (model, weights, values):
            groups.append(group)
    stored = result_folders.readable(repository.path)
    names = {group.fingerprint for group in groups}
    names |= {entry.result.address for entry in stored if (entry.slot.model, entry.result.weights) == (model, weights)}
    results: list[StoredResult] = []
    while more := [entry for entry in stored if not names.isdisjoint([entry.result.address, *entry.result.inputs])]:
        results += more
        names |= {entry.result.address for entry in more}
        stored = [entry for entry in stored if entry.result.address not in names]
    return removal.Doomed(groups, results)


class _Renamed:
    """The fingerprints and addresses that a version's work has under its new name."""

    def __init__(self, old: str, new: str, groups: Iterable[Group], results: Iterable[StoredResult]) -> None:
        self.old, self.new = old, new
        self.names = {group.fingerprint: replace(group, model=new).fingerprint for group in groups}
        self._results = {entry.result.address: entry.result for entry in results}

    def stored(self, entry: StoredResult) -> StoredResult:
        result = Result.from_record(self._changed(entry.result.as_record()))
        notes, dependencies = self._changed(entry.recorded), self._changed(entry.dependencies)
        return replace(entry, result=result, recorded=notes, dependencies=dependencies)

    def study(self, record: StudyRecord) -> StudyRecord:
        models = {name: table for name, table in record.models.items() if name != self.old}
        if self.old in record.models:
            table = record.models[self.old]
            models[self.new] = {key: value for key, value in table.items() if key not in ("series", "step")}
        return replace(record, results=sorted(self._changed(record.results)), models=models)

    def _changed(self, value: Any) -> Any:
        if isinstance(value, Mapping):
            changed = {key: self._changed(item) for key, item in value.items()}
            return changed | {key: self.new for key in MODEL_DIMENSIONS if value.get(key) == self.old}
        if isinstance(value, list):
            return [self._changed(item) for item in value]
        if not isinstance(value, str):
            return value
        if value in self._results and value not in self.names:
            self.names[value] = Result.from_record(self._changed(self._results[value].as_record())).address
        return self.names.get(value, value)


def _require_free(repository: Repository, renamed: _Renamed, update: Update) -> None:
    """Refuse a name that is taken, unless by an interrupted renaming or by this import's other languages."""
    name, listed = renamed.new, repository.versions
    ours, places = set(renamed.names.values()), {replace(place, model=name) for place in update.imports}
    others = [group for group in repository.every_group() if group.model == name and group.fingerprint not in ours]
    has_other_vectors = any(not places or group.import_name in places for group in others)
    has_other_weights = not listed.is_current_model(name, update.models[renamed.old])
    if name == renamed.old or listed.members(name) or has_other_vectors or has_other_weights:
        raise ProbestoreError(f"The store has a model or a series {name} already. Give --as another name.")
