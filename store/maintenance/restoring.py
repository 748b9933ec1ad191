"""The command `restore`: bring back an earlier version of a model, a text or an import, without its original files.

An earlier version's work is "set aside": still on disk, but hidden. Making the version current again shows it. With
`--as NAME`, a model's version instead becomes a model of its own, so that both can be used.

- A *group* is the vectors of one model on one split. Its *fingerprint* identifies it.
- A *result* is a folder of an analysis's tables. Its *address* identifies it. Both addresses and fingerprints are made
  of hashes that cover the model's name.
- An *import* is vectors that were made elsewhere. A *text* is one split's words or sentences.
- A *series* is the checkpoints of one training run.
- An `Update` lists the versions to make current, and `Weights` identifies one version of a model.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from probestore.common.errors import ProbestoreError, UnknownNameError
from probestore.common.messages import counted, progress, say
from probestore.store import extraction_settings, set_aside
from probestore.store.activation import Update
from probestore.store.earlier_versions import EarlierVersion
from probestore.store.items import SplitName
from probestore.store.maintenance import removal
from probestore.store.provenance import Weights, is_baseline_name
from probestore.store.repository import Repository
from probestore.store.results import result_folders
from probestore.store.results.result import Result, StoredResult
from probestore.store.results.slots import MODEL_DIMENSIONS
from probestore.store.study_records import StudyRecord
from probestore.store.vectors.copies import copy_group
from probestore.store.vectors.groups import Group, ImportName
from probestore.store.versions import ImportVersion, TextVersion

_FORBIDDEN_IN_NAMES = set("=*?[")  # These would make a name look like NAME=PATH, or like a glob.


def restore(repository: Repository, hashes: Sequence[str], name: str | None) -> None:
    """Make the versions with these hashes, as `probestore info` shows them, current again.

    With `name`, make that version a model of its own under this name instead.
    """
    update = _merge_updates(_find_versions(repository, hashes))
    if name is not None:
        _rename(repository, update, name.strip())
        return
    flag_to_keep_both = "--corpus NEW_NAME to `extract`" if update.texts else "--as NEW_NAME to `restore`"
    changes = repository.find_changes(update)
    repository.announce([replace(change, flag_to_keep_both=flag_to_keep_both) for change in changes])
    with repository.writing(update, announce=False) as writer:
        writer.activate_names()
    verb = "are" if len(hashes) > 1 else "is"
    say(f"{', '.join(hashes)} {verb} current again.")


def _find_versions(repository: Repository, hashes: Sequence[str]) -> list[EarlierVersion]:
    """Return the earlier version that each hash names. Raise, listing the known ones, for an unknown hash or none."""
    by_hash: dict[str, EarlierVersion] = {}
    for versions in repository.at_one_moment(set_aside.find).versions.values():
        for version in versions:
            by_hash[version.hash] = version
    named_versions = []
    for typed in hashes or [""]:
        version_hash = typed.rpartition(":")[2].strip().lower()  # `info` shows some as LANGUAGE:HASH.
        if version_hash not in by_hash:
            error = UnknownNameError.with_choices("version", version_hash, sorted(map(str, by_hash.values())))
            raise UnknownNameError(f"{error} `probestore info` says what each is.")
        named_versions.append(by_hash[version_hash])
    return named_versions


def _merge_updates(versions: Iterable[EarlierVersion]) -> Update:
    """Return one update that makes all these versions current. Raise if two are versions of the same name."""
    models: dict[str, Weights] = {}
    texts: dict[SplitName, TextVersion] = {}
    imports: dict[ImportName, ImportVersion] = {}
    for version in versions:
        for model, weights in version.update.models.items():
            _add_version(models, model, weights)
        for split, text in version.update.texts.items():
            if split in texts and texts[split].keys().isdisjoint(text):  # One has its words, the other its sentences.
                texts[split] = texts[split] | text
            else:
                _add_version(texts, split, text)
        for import_name, hashes_by_split in version.update.imports.items():
            _add_version(imports, import_name, hashes_by_split)
    return Update(models=models, texts=texts, imports=imports)


def _add_version(by_name: dict[Any, Any], name: Any, version: Any) -> None:
    """Add a name's version to a dict. Raise if the dict has another version of that name."""
    if by_name.setdefault(name, version) != version:
        raise ProbestoreError("Two of these hashes are versions of one name. Give one of them.")


def _rename(repository: Repository, update: Update, name: str) -> None:
    """Write a version's vectors and results again under `name`, and then delete them under the old name.

    Nothing can simply be moved, since the name is hashed into every path. If this is interrupted, the same command
    carries on.
    """
    if update.texts or len(update.models) != 1:
        raise ProbestoreError("--as renames a version of one model. To keep two texts, extract one with --corpus NAME.")
    if not name or set(name) & _FORBIDDEN_IN_NAMES or is_baseline_name(name):
        raise ProbestoreError("Give --as a name that has none of = * ? [ and does not start with untrained-.")
    model, weights = next(iter(update.models.items()))
    old_groups = _find_groups(repository, update, model)
    old_results = _find_results(repository, model, weights, old_groups)
    renaming = _Renaming(model, name, old_groups, old_results)
    _require_free_name(repository, renaming, update)
    shortage = repository.describe_space_shortage(sum(group.size for group in old_groups))
    if shortage:
        raise ProbestoreError(f"{shortage} Renaming writes the vectors again. Free some with `prune --vectors`.")

    # The renamed model leaves any series of checkpoints, as its step now belongs to the weights that have its old name.
    new_weights = replace(weights, lineage=replace(weights.lineage, series="", step=None))
    imports = {replace(import_name, model=name): hashes for import_name, hashes in update.imports.items()}
    root = repository.path
    with (
        repository.using([entry.result for entry in old_results], old_groups),
        repository.writing(Update(models={name: new_weights}, imports=imports), announce=False) as writer,
        progress(f"Renaming {model}", len(old_groups) + len(old_results)) as advance,
    ):
        writer.activate_names()
        for group in old_groups:
            settings = extraction_settings.write_renamed(root, group, name, weights.folder)
            copy_group(root, group, root, replace(group, model=name, settings=settings), group.layers)
            advance(1)
        for entry in sorted(old_results, key=lambda entry: entry.written):
            renaming.rename_result(entry).copy_to(root)
            advance(1)
        writer.record_studies(renaming.rename_study(record.restrict_to(old_results)) for record in repository.studies())
    with removal.deleting(repository, lambda: _still_set_aside(repository, old_groups, old_results)) as deletion:
        removal.delete(root, deletion)
    what = f"{counted(len(old_groups), 'group')} of vectors and {counted(len(old_results), 'result')}"
    say(f"That version of {model} is now the model {name}, with {what}.")


def _find_groups(repository: Repository, update: Update, model: str) -> list[Group]:
    """List the groups of the version of `model` that `update` names."""
    groups = []
    for group in repository.snapshot.published():
        # The hash of the vectors that the update imports for this split. Like the group's own, it is "" if there are
        # none.
        values_hash = update.imports.get(group.import_name, {}).get(group.split, "")
        if group.model == model and group.weights == update.models[model] and group.values_hash == values_hash:
            groups.append(group)
    return groups


def _find_results(repository: Repository, model: str, weights: Weights, groups: Iterable[Group]) -> list[StoredResult]:
    """List the results that came from these groups or weights, directly or through other results."""
    remaining = result_folders.read_undamaged(repository.path)
    identifiers = {group.fingerprint for group in groups}
    for entry in remaining:
        if entry.slot.model == model and entry.result.weights == weights:
            identifiers.add(entry.result.address)
    results: list[StoredResult] = []
    while True:
        newly_found = []
        for entry in remaining:
            if entry.result.address in identifiers or not identifiers.isdisjoint(entry.result.inputs):
                newly_found.append(entry)
        if not newly_found:
            return results
        results += newly_found
        identifiers.update(entry.result.address for entry in newly_found)
        remaining = [entry for entry in remaining if entry.result.address not in identifiers]


def _still_set_aside(
    repository: Repository, groups: Iterable[Group], results: Iterable[StoredResult]
) -> removal.Deletion:
    """Return those of the groups and results that are hidden under the old name, and so can be deleted.

    An earlier import can have a split in common with the current one, and that split stays under both names.
    """
    hidden = set_aside.find(repository.freeze())
    fingerprints = {group.fingerprint for group in hidden.groups}
    addresses = {entry.result.address for entry in hidden.results}
    return removal.Deletion(
        [group for group in groups if group.fingerprint in fingerprints],
        [entry for entry in results if entry.result.address in addresses],
    )


class _Renaming:
    """Rewrites the records of one version's work for a new name, with the new fingerprints and addresses in them."""

    def __init__(self, old_name: str, new_name: str, groups: Iterable[Group], results: Iterable[StoredResult]) -> None:
        self.old_name = old_name
        self.new_name = new_name
        # The new fingerprint or address for each old one. An address is added when it is first needed, because it
        # depends on the new addresses of that result's inputs.
        self.new_identifiers = {group.fingerprint: replace(group, model=new_name).fingerprint for group in groups}
        self._result_by_address = {entry.result.address: entry.result for entry in results}

    def rename_result(self, entry: StoredResult) -> StoredResult:
        """Return a stored result with a rewritten description. Its folder is still the old one, to copy from."""
        result = Result.from_record(self._rewrite(entry.result.as_record()))
        notes = self._rewrite(entry.raw_notes)
        dependencies = self._rewrite(entry.dependencies)
        return replace(entry, result=result, raw_notes=notes, dependencies=dependencies)

    def rename_study(self, record: StudyRecord) -> StudyRecord:
        """Return the record of a study (a run's settings) for the renamed model, which is now in no series."""
        models = dict(record.models)
        if self.old_name in models:
            settings = models.pop(self.old_name)
            models[self.new_name] = {key: value for key, value in settings.items() if key not in ("series", "step")}
        return replace(record, results=sorted(self._rewrite(record.results)), models=models)

    def _rewrite(self, value: Any) -> Any:
        """Return nested dicts and lists with the model's name, and every old fingerprint and address, replaced."""
        if isinstance(value, Mapping):
            rewritten = {key: self._rewrite(item) for key, item in value.items()}
            for key in MODEL_DIMENSIONS:  # The keys whose values are names of models.
                if value.get(key) == self.old_name:
                    rewritten[key] = self.new_name
            return rewritten
        if isinstance(value, list):
            return [self._rewrite(item) for item in value]
        if not isinstance(value, str):
            return value
        if value in self._result_by_address and value not in self.new_identifiers:
            record = self._rewrite(self._result_by_address[value].as_record())
            self.new_identifiers[value] = Result.from_record(record).address
        return self.new_identifiers.get(value, value)


def _require_free_name(repository: Repository, renaming: _Renaming, update: Update) -> None:
    """Raise if the new name is taken.

    What an interrupted attempt at this renaming wrote does not count. Nor do imported vectors of another language,
    since an import is renamed one language at a time.
    """
    name = renaming.new_name
    versions = repository.versions
    our_fingerprints = set(renaming.new_identifiers.values())
    our_imports = {replace(import_name, model=name) for import_name in update.imports}
    has_other_vectors = False
    for group in repository.every_group():
        is_other_group = group.model == name and group.fingerprint not in our_fingerprints
        if is_other_group and (not our_imports or group.import_name in our_imports):
            has_other_vectors = True
    has_other_weights = not versions.is_current_model(name, update.models[renaming.old_name])
    if name == renaming.old_name or versions.members(name) or has_other_vectors or has_other_weights:
        raise ProbestoreError(f"The store has a model or a series {name} already. Give --as another name.")
