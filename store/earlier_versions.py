"""Name the versions of models, texts and imports that are no longer current, so that `restore` can bring them back.

`probestore info` shows each version's short hash beside that version's work, which is "set aside": kept on disk but not
shown. The work is groups (the vectors of one model on one split) and results (stored tables of an analysis).

An import is vectors that were made elsewhere. `Versions` lists each name's versions, the current one first, and
`Weights` identifies one version of a model. A text is a split's words or sentences, and an `Update` lists the versions
that a command makes current.
"""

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
    """A version of a model, a text or an import that is not the current one."""

    hash: str  # Eight hexadecimal digits, which the user gives to `restore`.
    update: Update  # The update that makes it current again.
    language: str = ""  # Only for a text or an import, whose versions are those of one language.

    def __str__(self) -> str:
        return f"{self.language}:{self.hash}" if self.language else self.hash

    @classmethod
    def of_model(cls, name: str, weights: Weights) -> "EarlierVersion":
        """Return the version in which the model `name` has these weights."""
        return cls(_short_hash(name, weights.revision, weights.options), Update(models={name: weights}))


def _short_hash(*parts: object) -> str:
    return digest(parts)[:8]


def find_earlier_versions(record: Group | StoredResult, versions: Versions) -> Iterator[EarlierVersion]:
    """Yield the versions that a group or a result belongs to, and that are not current."""
    if isinstance(record, StoredResult):
        # The slot says what a result is about. Only a model's own output, as from fine-tuning, has `weights`.
        yield from _model_versions(record.slot.model, record.result.weights, versions)
    elif not versions.is_current_text(record.items.name, record.unit, record.text_hash):
        # Its weights may be an earlier version too. That is reported only once its text has been restored.
        yield from _text_versions(record, versions)
    elif record.values_hash:  # Only imported vectors have this hash.
        yield from _import_versions(record, versions)
    else:
        yield from _model_versions(record.model, record.weights, versions)


def _model_versions(model: str, weights: Weights | None, versions: Versions) -> Iterator[EarlierVersion]:
    """Yield the earlier version of `model` that has these weights, if it is listed."""
    listed = versions.models.get(model, [])
    # Use the listed copy rather than `weights`, since only that says which folder the weights came from.
    for earlier in listed[1:]:
        if earlier != weights:
            continue
        if earlier.was_overwritten_by(listed[0]):  # Its folder now holds the current weights.
            earlier = earlier.without_folder()
        yield EarlierVersion.of_model(model, earlier)


def _import_versions(group: Group, versions: Versions) -> Iterator[EarlierVersion]:
    """Yield each import that included this group's vectors, unless they are current."""
    if versions.is_current_import(group) and versions.is_current_model(group.model, group.weights):
        return
    for hashes_by_split in versions.imports.get(group.import_name, []):
        if hashes_by_split.get(group.split) == group.values_hash:
            update = Update(models={group.model: group.weights}, imports={group.import_name: hashes_by_split})
            yield EarlierVersion(_short_hash(group.import_name, hashes_by_split), update, group.language)


def _text_versions(group: Group, versions: Versions) -> Iterator[EarlierVersion]:
    """Yield a version for each set of files that gave this group's text.

    A language's splits come back together, as those files had them. A split that they lacked becomes absent.
    """
    listed_splits = set()
    for name in versions.texts:
        if name.corpus == group.corpus and name.language == group.language:
            listed_splits.add(name.split)
    # For each study file (the settings of a run) that made the group, this gives the text hash of every split.
    for hashes_by_split in group.settings.values():
        texts = {}
        for split in listed_splits | set(hashes_by_split):
            texts[replace(group.items.name, split=split)] = {group.table_unit: hashes_by_split.get(split, ABSENT)}
        version_hash = _short_hash(group.corpus, group.language, hashes_by_split)
        yield EarlierVersion(version_hash, Update(texts=texts), group.language)
