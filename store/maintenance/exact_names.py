"""Resolve the models, corpora and tasks that a user named to a command that deletes.

Queries accept other spellings of a name, and short forms. Deleting cannot be undone, so it accepts only exact names,
paths and globs.

A group is the stored vectors of one model on one split. A result is a stored folder of an analysis's tables, and its
slot says which model and corpus it is about. A `Repository` reads and writes the store that holds them.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from probestore.common.errors import ProbestoreError, UnknownNameError
from probestore.common.spellings import as_list, split_at_commas
from probestore.store.repository import Repository
from probestore.store.results.result import StoredResult
from probestore.store.results.slots import Slot
from probestore.store.vectors.groups import Group


@dataclass(frozen=True)
class Scope:
    """The stored models and corpora that a command may delete from. None stands for all of them."""

    models: Collection[str] | None = None
    corpora: Collection[str] | None = None

    @classmethod
    def resolve(
        cls, repository: Repository, groups: Iterable[Group], results: Iterable[StoredResult], model: Any, corpus: Any
    ) -> "Scope":
        """Resolve `model` and `corpus`, each one name, several or None, among those of `groups` and `results`."""
        records: list[Group | Slot] = list(groups)
        records += [entry.slot for entry in results]
        models = None
        if model is not None:
            stored_models = {record.model for record in records} - {""}
            models = _exact_models(repository, model, sorted(stored_models))
        corpora = None
        if corpus is not None:
            stored_corpora = {record.corpus for record in records} - {""}
            corpora = exact_names("corpus", corpus, sorted(stored_corpora))
        return cls(models, corpora)

    def includes(self, record: Group | Slot) -> bool:
        """Return whether a group of vectors, or a result's slot, has one of the models and one of the corpora."""
        has_model = self.models is None or record.model in self.models
        has_corpus = self.corpora is None or record.corpus in self.corpora
        return has_model and has_corpus


def names_as_text(kind: str, names: Any) -> list[str]:
    """Return one name or several as a list of strings. Raise for an empty one, as from an unset shell variable."""
    texts = [str(name) for name in as_list(names)]
    if not texts or not all(text.strip() for text in texts):
        raise ProbestoreError(f"Name what to remove: the {kind} is empty, so nothing was deleted.")
    return texts


def exact_names(kind: str, names: Any, stored: Collection[str]) -> set[str]:
    """Return the `stored` names that `names` give, exactly or by a glob. Raise for one that matches nothing."""

    def find(text: str) -> list[str]:
        return [text] if text in stored else [name for name in stored if fnmatchcase(name, text)]

    selected: set[str] = set()
    for text in split_at_commas(names_as_text(kind, names), lambda text: bool(find(text))):
        matching = find(text)
        if not matching:
            raise _unknown_name_error(kind, text, stored)
        selected.update(matching)
    return selected


def _exact_models(repository: Repository, names: Any, stored: Collection[str]) -> set[str]:
    """Return the `stored` models that `names` give. A model can also be named by its folder or its training run."""
    texts = []
    for typed in names_as_text("model", names):
        texts += _split_list_of_names(repository, typed, stored)
    selected: set[str] = set()
    for text in texts:
        matching = repository.lookup.models_to_delete(repository, text, stored)
        if not matching:
            raise _unknown_name_error("model", text, stored)
        selected.update(matching)
    return selected


def _split_list_of_names(repository: Repository, text: str, stored: Collection[str]) -> list[str]:
    """Split a text at its commas, unless a part is a path: `runs/lr1,bs8` may be a folder that has been deleted."""
    versions = repository.versions
    # A name that was removed stays whole too, so that repeating a command cannot delete the models in its parts.
    parts = repository.split_names("model", [text], [*stored, *versions.retired])
    for part in parts:
        is_name = part in stored or versions.members(part)
        if not is_name and re.search(r"[/\\]", part):
            return [text]
    return parts


def _unknown_name_error(kind: str, text: str, stored: Collection[str]) -> UnknownNameError:
    error = UnknownNameError.with_choices(kind, text, stored)
    return UnknownNameError(f"{error} Deleting takes only exact names, paths and globs.")
