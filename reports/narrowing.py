"""A store as a report sees it, with only the tasks, models and languages that were asked for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.declarations.declaration import Declaration
from probestore.store.query import Where
from probestore.store.records import SCORES, Group, StoredResult
from probestore.store.repository import Repository


@dataclass(frozen=True)
class Only:
    """What the user named. An empty list narrows nothing."""

    tasks: Sequence[Any] = ()
    models: Sequence[str] = ()
    languages: Sequence[str] = ()


class NarrowedRepository(Repository):
    """Made from a repository at one moment. Whatever reads through it, such as a paired test, is narrowed too."""

    def __init__(self, whole: Repository, only: Only) -> None:
        vars(self).update(vars(whole))
        self._whole = whole
        self._languages_of = {group.fingerprint: group.language for group in whole.groups()}
        self._sources = {task: whole.declaration(task).source for task in whole.tasks()}
        self.named_tasks = [whole.resolve_task(task).name for task in only.tasks]
        tasks = self.named_tasks or whole.tasks()
        places = [place for task in tasks for entry in whole.scores(task) for place in self._places(entry)]
        if any(task in whole.tasks_from_figures() for task in tasks):
            places += [vars(group.key) for group in whole.groups()]
        of_models = whole.narrow(places, dict, {"model": only.models})
        self._models = {place["model"] for place in of_models} if only.models else None
        of_languages = whole.narrow(of_models, dict, {"language": only.languages})
        self._languages = {(own["corpus"], own["language"]) for own in of_languages} if only.languages else None
        if not places:
            raise ProbestoreError(f"{whole.path} holds no current results. Run `probestore analyse` first.")

    def _places(self, entry: StoredResult) -> list[dict[str, str]]:
        """A result of several languages, such as a clustering, has a place in each."""
        slot = entry.slot
        named = slot.language or slot.own.get(self._sources[entry.result.task])
        read = dict.fromkeys(self._languages_of[name] for name in entry.result.inputs if name in self._languages_of)
        languages = [str(named)] if named else list(read) or [""]
        return [{"corpus": slot.corpus, "model": slot.model, "language": language} for language in languages]

    def _has(self, corpus: str, model: str, language: str) -> bool:
        of_model = self._models is None or not model or model in self._models
        return of_model and (self._languages is None or not language or (corpus, language) in self._languages)

    def results(self, task: str, part: str = SCORES, near: Where | None = None) -> list[StoredResult]:
        found = self._whole.results(task, part, near)
        if self._models is None and self._languages is None:
            return found
        return [
            entry
            for entry in found
            if any(self._has(**place) for place in self._places(entry))
            and self._has("", str(entry.slot.own.get("other_model", "")), "")
        ]

    def groups(self, **where: Any) -> list[Group]:
        """Those that the results shown were made from, and any others of the models and languages that are named."""
        found = self._whole.groups(**where)
        if not self.named_tasks and self._models is None and self._languages is None:
            return found
        tasks = self.named_tasks or self.tasks()
        read = {name for task in tasks for entry in self.scores(task) for name in entry.result.inputs}
        shows_all = not self.named_tasks or any(task in self.tasks_from_figures() for task in tasks)
        return [
            own
            for own in found
            if own.fingerprint in read or (shows_all and self._has(own.corpus, own.model, own.language))
        ]

    def rows(self, rows: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
        """Where one cell or table has rows for several languages that can each stand alone."""
        if self._languages is None or not (declaration.source or declaration.from_figures):
            return rows
        return rows[[place in self._languages for place in zip(rows["corpus"], rows["language"], strict=True)]]
