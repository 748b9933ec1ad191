"""What a command that deletes was asked for. It takes only exact names, paths and globs, and never the nearest."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from probestore.common.errors import ProbestoreError, UnknownNameError
from probestore.common.spellings import as_list
from probestore.store.repository import Repository
from probestore.store.results.result import StoredResult
from probestore.store.results.slots import Slot
from probestore.store.vectors.groups import Group


@dataclass(frozen=True)
class Scope:
    """The models and corpora that were named. None stands for all."""

    models: Collection[str] | None = None
    corpora: Collection[str] | None = None

    @classmethod
    def named(
        cls, repository: Repository, groups: Iterable[Group], results: Iterable[StoredResult], model: Any, corpus: Any
    ) -> "Scope":
        """Resolve what a user typed among all that the store holds."""
        places: list[Group | Slot] = [*groups, *(entry.slot for entry in results)]
        models = corpora = None
        if model is not None:
            stored = sorted({place.model for place in places} - {""})
            models = set()
            for text in typed_names("model", model):
                meant = repository.lookup.models_to_delete(repository, text, stored)
                models.update(meant or _refuse("model", text, stored))
        if corpus is not None:
            corpora = exact_names("corpus", corpus, sorted({place.corpus for place in places} - {""}))
        return cls(models, corpora)

    def holds(self, place: Group | Slot) -> bool:
        has_model = self.models is None or place.model in self.models
        return has_model and (self.corpora is None or place.corpus in self.corpora)


def typed_names(kind: str, given: Any) -> list[str]:
    """Return one name or many as texts. An empty one, as from a shell variable that is not set, is refused."""
    texts = [name if isinstance(name, str) else str(name) for name in as_list(given)]
    if not texts or not all(text.strip() for text in texts):
        raise ProbestoreError(f"Name what to remove: the {kind} is empty, so nothing was deleted.")
    return texts


def exact_names(kind: str, given: Any, stored: Collection[str]) -> set[str]:
    """Return the `stored` names that are given, as they are spelt or by a glob."""
    found: set[str] = set()
    for text in typed_names(kind, given):
        matching = [text] if text in stored else [name for name in stored if fnmatchcase(name, text)]
        found.update(matching or _refuse(kind, text, stored))
    return found


def _refuse(kind: str, text: str, stored: Collection[str]) -> list[str]:
    raise UnknownNameError(
        f"{UnknownNameError.among(kind, text, stored)} Deleting takes only exact names, paths and globs."
    )
