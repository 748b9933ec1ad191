"""Show a report only part of a store: the tasks, models and languages that `report --task --model --language` name.

- A *store* is the folder of hidden states and results, and a `Repository` reads it.
- A `Group` is the stored hidden states of one model on one split. Its `fingerprint` is a hash that identifies it.
- A stored result's `inputs` include the fingerprints of the groups that it was made from.
- A stored result's `slot` holds its corpus, model and language. Its `slot.own` holds the columns that are particular to
  its analysis, such as `other_model`.

The *audit* is an analysis with no stored results. It shows statistics, such as subwords per word, that were recorded
with each group. Names in the code call such an analysis `from_figures`, where "figures" means numbers.
"""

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
class ReportFilter:
    """The tasks, models and languages that the user asked a report to show. An empty list stands for all."""

    tasks: Sequence[Any] = ()
    models: Sequence[str] = ()
    languages: Sequence[str] = ()


class NarrowedRepository(Repository):
    """A repository that hides the results and hidden states that a filter leaves out.

    It wraps a snapshot of the whole store. Anything that reads through the wrapper, such as a paired test, sees only
    the narrowed store. Below, a *place* is a dict with a `corpus`, a `model` and a `language`.

    Attributes
    ----------
    named_tasks
        The stored names of the tasks that the user named. It is empty if the user named none.
    """

    def __init__(self, whole: Repository, only: ReportFilter) -> None:
        vars(self).update(vars(whole))  # Share the snapshot's state, so that the inherited methods work.
        self._whole = whole
        self._language_by_fingerprint = {group.fingerprint: group.language for group in whole.groups()}
        # For a task that scores on other languages, the column that holds the language trained on. Otherwise "".
        self._source_dimension_by_task = {task: whole.declaration(task).source for task in whole.tasks()}
        tasks = whole.split_names("task", only.tasks, whole.tasks())
        self.named_tasks = [whole.resolve_task(task).name for task in tasks]

        # `narrow` matches the user's names in any spelling, and raises if one matches nothing. Its second argument is a
        # function that returns a record's columns. A place is already a dict of columns, so `dict` will do.
        places = self._list_all_places(self.named_tasks or whole.tasks())
        of_models = whole.narrow(places, dict, {"model": only.models})
        of_languages = whole.narrow(of_models, dict, {"language": only.languages})
        if not places:
            raise ProbestoreError(f"{whole.path} holds no current results. Run `probestore analyse` first.")

        # None stands for all. A language is a pair of a corpus and a code, since corpora spell languages differently.
        self._models: set[str] | None = None
        self._languages: set[tuple[str, str]] | None = None
        if only.models:
            self._models = {place["model"] for place in of_models}
        if only.languages:
            self._languages = {(place["corpus"], place["language"]) for place in of_languages}

    def _list_all_places(self, tasks: Sequence[str]) -> list[dict[str, str]]:
        """List the places of all of these tasks' results, before any narrowing."""
        places = []
        for task in tasks:
            for result in self._whole.scores(task):
                places += self._list_places(result)
        # The audit has no stored results, so its places are those of the groups.
        if any(task in self._whole.tasks_from_figures() for task in tasks):
            places += [vars(group.key) for group in self._whole.groups()]
        return places

    def _list_places(self, stored: StoredResult) -> list[dict[str, str]]:
        """List a result's places. A result of several languages, such as a clustering, has one for each of them."""
        key = stored.slot
        language = key.language or key.own.get(self._source_dimension_by_task[stored.result.task])
        if language:
            languages = [str(language)]
        else:
            inputs = [name for name in stored.result.inputs if name in self._language_by_fingerprint]
            languages = list(dict.fromkeys(self._language_by_fingerprint[name] for name in inputs)) or [""]
        return [{"corpus": key.corpus, "model": key.model, "language": language} for language in languages]

    @property
    def _shows_all_places(self) -> bool:
        return self._models is None and self._languages is None

    def _shows_model(self, model: str) -> bool:
        return self._models is None or not model or model in self._models

    def _shows_place(self, corpus: str, model: str, language: str) -> bool:
        """Return whether a place passes the filter. A result with no model or no language is not filtered by that."""
        shows_language = self._languages is None or not language or (corpus, language) in self._languages
        return shows_language and self._shows_model(model)

    def _shows_result(self, stored: StoredResult) -> bool:
        """Return whether any of a result's places passes the filter and, for a pair of models, the other model too."""
        other_model = str(stored.slot.own.get("other_model", ""))
        return any(self._shows_place(**place) for place in self._list_places(stored)) and self._shows_model(other_model)

    def results(self, task: str, part: str = SCORES, near: Where | None = None) -> list[StoredResult]:
        """List the results that `Repository.results` gives, without those of other models and languages."""
        results = self._whole.results(task, part, near)
        if self._shows_all_places:
            return results
        return [result for result in results if self._shows_result(result)]

    def groups(self, **where: Any) -> list[Group]:
        """List the groups of hidden states that the shown results were made from.

        Groups that no result used are listed too, if their model and language pass the filter, in either of two cases:
        the user named no task, or named the audit.
        """
        groups = self._whole.groups(**where)
        if not self.named_tasks and self._shows_all_places:
            return groups
        tasks = self.named_tasks or self.tasks()
        used_fingerprints: set[str] = set()
        for task in tasks:
            for stored in self.scores(task):
                used_fingerprints.update(stored.result.inputs)
        shows_unused = not self.named_tasks or any(task in self.tasks_from_figures() for task in tasks)

        shown = []
        for group in groups:
            is_used = group.fingerprint in used_fingerprints
            if is_used or (shows_unused and self._shows_place(group.corpus, group.model, group.language)):
                shown.append(group)
        return shown

    def narrow_rows_to_languages(self, rows: pd.DataFrame, declaration: Declaration) -> pd.DataFrame:
        """Drop the rows of other languages, where one result has independent rows for several languages.

        That is so for transfer to several target languages (`declaration.source`), and for the statistics that
        extraction recorded (`declaration.from_figures`).
        """
        if self._languages is None or not (declaration.source or declaration.from_figures):
            return rows
        row_languages = zip(rows["corpus"], rows["language"], strict=True)
        return rows[[language in self._languages for language in row_languages]]
