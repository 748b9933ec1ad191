"""The versions of models, texts and imports that are set aside, each with a hash that a user can name it by."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from probestore.store.activation import Update
from probestore.store.hashing import digest
from probestore.store.provenance import Weights
from probestore.store.results.result import StoredResult
from probestore.store.vectors.groups import Group
from probestore.store.versions import ABSENT, Versions


@dataclass(frozen=True)
class EarlierVersion:
    hash: str
    update: Update  # What makes it current again.
    language: str = ""  # For a text or an import.

    def __str__(self) -> str:
        return f"{self.language}:{self.hash}" if self.language else self.hash

    @classmethod
    def of_model(cls, name: str, weights: Weights) -> "EarlierVersion":
        return cls(_short_hash(name, weights.revision, weights.options), Update(models={name: weights}))


def _short_hash(*parts: object) -> str:
    return digest(parts)[:8]


def earlier_versions(record: Group | StoredResult, versions: Versions) -> Iterator[EarlierVersion]:
    """Yield the versions that a group or a result is of, and that are not current."""
    if isinstance(record, StoredResult):
        yield from _of_weights(record.slot.model, record.result.weights, versions)
    elif not versions.is_current_text(record.items.name, record.unit, record.text_hash):
        yield from _of_text(record, versions)  # Any other reason shows once its text is back.
    elif record.values_hash:
        yield from _of_import(record, versions)
    else:
        yield from _of_weights(record.model, record.weights, versions)


def _of_weights(model: str, weights: Weights | None, versions: Versions) -> Iterator[EarlierVersion]:
    # The listed one also says where the weights came from.
    for listed in versions.models.get(model, [])[1:]:
        if listed == weights:
            is_gone = listed.was_overwritten_by(versions.models[model][0])
            yield EarlierVersion.of_model(model, listed.without_folder() if is_gone else listed)


def _of_import(group: Group, versions: Versions) -> Iterator[EarlierVersion]:
    if versions.is_current_import(group) and versions.is_current_model(group.model, group.weights):
        return
    for values in versions.imports.get(group.import_name, []):
        if values.get(group.split) == group.values_hash:
            update = Update(models={group.model: group.weights}, imports={group.import_name: values})
            yield EarlierVersion(_short_hash(group.import_name, values), update, group.language)


def _of_text(group: Group, versions: Versions) -> Iterator[EarlierVersion]:
    """A language's splits come back together, as its files had them."""
    name = group.items.name
    for hashes in group.settings.values():
        splits = {listed.split for listed in versions.texts if replace(listed, split=name.split) == name} | set(hashes)
        texts = {replace(name, split=split): {group.unit: hashes.get(split, ABSENT)} for split in splits}
        yield EarlierVersion(_short_hash(group.corpus, group.language, hashes), Update(texts=texts), group.language)
