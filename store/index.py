"""`Index`: the half of `Repository` that finds stored vectors, results and declarations by the names that users give.

- A *group* is the vectors of one model on one split.
- A *result* is what an analysis stored for one *slot* (one model, language, layer and so on). Its *notes* are facts
  kept beside its tables. A task's results come in *parts*, such as "scores" and "predictions".
- A *declaration* is an analysis's description of itself. Its *dimensions* are the columns that tell its results apart.
- Only what is *shown* is found here. Work whose weights, text or labels have been replaced is *set aside*, and hidden.

Queries first open only the partitions (folders <model>/<corpus>/<language>) that can hold their names. If a name is
then not found, they search again everywhere, so that the error can list all the names that there are.

A probe can be trained on a *sample of train*, a subset of that split's sentences. Such scores are the part SAMPLED.

`where` is always a query's conditions: one name or several for each column, such as {"language": "eng"}.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any, Self, TypeVar

import pandas as pd

from probestore.common.errors import ProbestoreError, UnknownNameError, join_names
from probestore.common.messages import say, warn
from probestore.common.spellings import ALL, as_list, match_keyword_names, parse_sizes, split_at_commas
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import LABEL_COLUMN, TRAIN_SAMPLE, Dimension
from probestore.store import checksums, files, marker
from probestore.store.name_lookup import Lookup, Where, accepted_values
from probestore.store.partitions import EVERYWHERE, LEVELS, Search
from probestore.store.results import declarations, result_folders
from probestore.store.results.result import SAMPLED, SCORES, StoredResult
from probestore.store.snapshot import Snapshot
from probestore.store.vectors.groups import Group
from probestore.store.versions import Versions

T = TypeVar("T")
CorpusAndValue = tuple[Any, Any]


class Index:
    """Finds what the store in the folder `path` shows. `lookup` resolves names, by default only exact ones."""

    def __init__(self, path: Path, lookup: Lookup | None = None) -> None:
        self._path_as_typed = path if files.is_published(path) else Path(path).expanduser()
        self.path = self._path_as_typed.resolve()
        self.lookup = lookup or Lookup()
        # These two are filled only in a copy that `freeze` has fixed at one moment.
        self._fixed_snapshot: Snapshot | None = None
        self._shown_results: dict[tuple[str, str], list[StoredResult]] = {}  # By (task, part).

    def __str__(self) -> str:
        return str(self._path_as_typed)

    def exists(self) -> bool:
        """Return whether the folder is a store yet. Raise for a newer format, or a folder that holds other things."""
        return marker.is_store(self._path_as_typed)

    @cached_property
    def installed(self) -> Mapping[str, Declaration]:
        """The declarations of the installed analyses, by task."""
        return self.lookup.installed()

    # Seeing the store at one moment.

    @property
    def snapshot(self) -> Snapshot:
        """A cached view of the store, for the modules in `store/`. It is new each time, unless `freeze` fixed it."""
        if self._fixed_snapshot:
            return self._fixed_snapshot
        return Snapshot(self.path, lambda task: frozenset(self.declaration(task).dimension_names))

    @property
    def versions(self) -> Versions:
        return self.snapshot.versions

    def freeze(self) -> Self:
        """Return a copy that goes on showing the store as it first finds it, and so reads nothing twice."""
        fixed = copy(self)
        fixed._shown_results = {}
        fixed._fixed_snapshot = None  # So that the next line makes a new one.
        fixed._fixed_snapshot = fixed.snapshot
        return fixed

    def at_one_moment(self, query: Callable[[Self], T]) -> T:
        """Call `query` with a copy that `freeze` has fixed, and start again if a writer removes one of its files."""
        if self._fixed_snapshot:
            return query(self)
        return checksums.read_with_retries(lambda: query(self.freeze()))

    # Names.

    def resolve(self, kind: str, name: Any, present: Sequence[Any]) -> Any:
        """Return the one of the names `present` that `name` means. `kind` is what is named, such as "model"."""
        return self.lookup.resolve(self, kind, name, present)

    def members(self, name: Any) -> list[str]:
        """List the models that a glob, or a training run's name or folder, stands for. For other names, list none."""
        return self.lookup.members(self, str(name))

    def split_names(self, kind: str, names: Any, present: Sequence[Any]) -> list[Any]:
        """List the names in text such as `eng,swa`. One of those `present` stays whole even if it holds a comma."""

        def is_one_name(text: str) -> bool:
            if any(str(value).casefold() == text.casefold() for value in present):
                return True
            return kind == "model" and self.lookup.is_one_model(self, text)

        return split_at_commas(names, is_one_name)

    def tasks(self) -> list[str]:
        """List the tasks that have any result."""
        return result_folders.tasks(self.path)

    def parts(self, task: str) -> list[str]:
        return result_folders.parts(self.path, task)

    def _search_for(self, where: Where) -> Search:
        """Return the search for the partitions that can hold the models, corpora and languages in `where`."""
        where = match_keyword_names(where, LEVELS)
        names_by_level = {}
        for level in LEVELS:
            names = as_list(where.get(level))
            # Only `narrow` can tell whether a comma is part of a name, so such a level is searched whole.
            if names and not any("," in str(name) for name in names):
                names_by_level[level] = names
        if not names_by_level:
            return EVERYWHERE
        if "model" in names_by_level:
            models = []
            for name in names_by_level["model"]:
                models += self.members(name) or [name]
            names_by_level["model"] = models
        return Search(names_by_level, self.resolve)

    # Groups and results.

    def groups(self, **where: Any) -> list[Group]:
        """List the shown groups that meet conditions such as `model="bert"`, even if their vectors are deleted."""
        snapshot = self.snapshot
        with suppress(UnknownNameError):
            return self.narrow(snapshot.groups(self._search_for(where)), vars, where)
        return self.narrow(snapshot.groups(), vars, where)

    def results(self, task: str, part: str = SCORES, near: Where | None = None) -> list[StoredResult]:
        """List a task's shown results of one part.

        `near` has conditions that only limit which folders are read, so the caller must still filter the list. The
        exception is `seeds`: if results with those numbers of seeds are stored, only they are listed, even where ones
        with more seeds would hide them.
        """
        near = near or {}
        search = self._search_for(near)
        seed_counts = [str(count) for count in split_at_commas(match_keyword_names(near, ["seeds"]).get("seeds"))]
        if not seed_counts and (task, part) in self._shown_results:
            return self._shown_results[task, part]
        snapshot = self.snapshot
        stored = snapshot.stored(task, part, search)
        shown = snapshot.shown(stored)
        if part == SCORES:
            _report_hidden_results(snapshot, task, stored, shown)
        if seed_counts:
            with_those_seeds = [entry for entry in stored if str(entry.notes.seeds) in seed_counts]
            return snapshot.shown(with_those_seeds) or shown
        if self._fixed_snapshot and search is EVERYWHERE:
            self._shown_results[task, part] = shown
        return shown

    def scores(self, task: str, near: Where | None = None, with_samples: bool = True) -> list[StoredResult]:
        """List a task's shown scores: those from samples of train if `with_samples`, and then those from all of it."""
        sampled = self.results(task, SAMPLED, near) if with_samples else []
        return sampled + self.results(task, SCORES, near)

    def select_scores(
        self, declaration: Declaration, where: Where, with_samples: bool = False
    ) -> tuple[list[StoredResult], dict[str, Any]]:
        """Return a task's scores that meet `where`, and the conditions that are left to apply to their rows.

        Scores from samples of train count only `with_samples`, or if `where` names a size of train. If there are no
        scores, raise an error that says why.
        """
        task = declaration.name
        where = match_keyword_names(where, ["train_sentences"])
        sizes = []
        if TRAIN_SAMPLE in declaration.dimensions:  # The analysis can be trained on a sample of the train split.
            named_sizes = as_list(where.pop("train_sentences", None)) + as_list(where.pop(TRAIN_SAMPLE.name, None))
            sizes = parse_sizes(named_sizes)
        with_samples = with_samples or bool(sizes)

        with suppress(UnknownNameError):
            nearby_scores = self.scores(task, where, with_samples)
            if nearby_scores:
                return self.narrow_results(_keep_train_sizes(nearby_scores, sizes), where, declaration)

        all_scores = self.scores(task, with_samples=with_samples)
        if not all_scores:
            self._raise_if_only_samples(declaration, where)
            raise self._no_results_error(declaration)
        try:
            return self.narrow_results(_keep_train_sizes(all_scores, sizes), where, declaration)
        except UnknownNameError:
            if not with_samples:
                self._raise_if_only_samples(declaration, where)
            raise

    def _raise_if_only_samples(self, declaration: Declaration, where: Where) -> None:
        """Raise if scores from samples of train meet `where`. Call it when none from the whole of train do."""
        sampled: list[StoredResult] = []
        with suppress(UnknownNameError):
            sampled, _ = self.narrow_results(self.results(declaration.name, SAMPLED), where, declaration)
        if sampled:
            sizes = join_names(sorted(entry.notes.train_sentences or 0 for entry in sampled))
            raise ProbestoreError(
                f"These {declaration.name} results are all for samples of train ({sizes} sentences). Name one with "
                f"--where train_sentences=N, or run `probestore {declaration.rerun_command}` for the whole of it."
            )

    def _no_results_error(self, declaration: Declaration) -> ProbestoreError:
        """Return the error for a task that shows no scores, which mentions any that are set aside."""
        message = f"There are no current {declaration.name} results. Run `probestore {declaration.rerun_command}`."
        snapshot = self.snapshot
        if any(not snapshot.has_lost_inputs(entry) for entry in snapshot.stored(declaration.name, SCORES)):
            message += " Earlier ones are set aside, as `probestore info` shows."
        return ProbestoreError(message)

    # Declarations.

    def declaration(self, task: str) -> Declaration:
        """Return the installed analysis's declaration, unless the stored one is newer. With neither, return a guess."""
        return declarations.choose(self.path, task, self.installed)

    def tasks_from_figures(self) -> list[str]:
        """List the analyses that store no results, since they only show statistics that extraction recorded."""
        return [name for name, declaration in self.installed.items() if declaration.from_figures]

    def resolve_task(self, task: str | Sequence[str]) -> Declaration:
        """Return the declaration of the one task that a user gave, by its name or as an analysis."""
        stored_tasks = result_folders.tasks(self.path)
        stored_list = join_names(stored_tasks) or "none"
        tasks = self.split_names("task", task, stored_tasks)
        if len(tasks) != 1:
            raise ProbestoreError(f"Name one task, as each has its own columns (stored: {stored_list}).")
        name = getattr(tasks[0], "name", tasks[0])
        try:
            return self.declaration(self.resolve("task", name, stored_tasks + self.tasks_from_figures()))
        except UnknownNameError:
            raise UnknownNameError(
                f"There are no results for the task '{name}' (stored: {stored_list}). "
                "Check the name, or run `probestore analyse` for it."
            ) from None

    def resolve_query(self, task: Any, where: Where) -> tuple[Declaration, dict[str, Any]]:
        """Return the declaration of the task that a query means, and the query's conditions.

        `task` is a task's name, an analysis (its class or an instance), or the name of a label column that was probed.
        An analysis's settings, or the label column, are added to the conditions.
        """
        try:
            declaration = self.resolve_task(task)
        except UnknownNameError:
            probing_task = self._find_task_of_label_column(str(task))
            if probing_task:
                return probing_task, {LABEL_COLUMN.name: task, **where}
            raise
        if isinstance(task, type):  # An analysis's class, which has no settings yet.
            return declaration, dict(where)
        # An analysis's `place` is a dict of its settings that are also dimensions. They select its own results.
        return declaration, getattr(task, "place", {}) | dict(where)

    def _find_task_of_label_column(self, column: str) -> Declaration | None:
        """Return the declaration of the first probing task that has scores for this label column, if any has."""
        for task in result_folders.tasks(self.path):
            declaration = self.declaration(task)
            if not declaration.recognised_by:  # Only probing tasks set this.
                continue
            for entry in self.results(declaration.name):
                # `slot.own` holds the slot's further dimensions, such as the column that `--label-column` named.
                if str(entry.slot.own.get(LABEL_COLUMN.name)).casefold() == column.casefold():
                    return declaration
        return None

    # Applying conditions.

    def narrow(
        self,
        records: list[Any],
        columns_of: Callable[[Any], Mapping[str, Any]],
        where: Mapping[str, Any],
        declaration: Declaration | None = None,
    ) -> list[Any]:
        """Return the records that meet every condition. Raise `UnknownNameError` for a name that matches nothing.

        Parameters
        ----------
        records
            Groups, results or any other objects.
        columns_of
            Returns a record's values by column.
        where
            The name or names to keep, by column, in any spelling that `lookup` knows.
        declaration
            Says what kind of name each column holds, and which value a missing one stands for.
        """
        declared = {}
        if declaration:
            declared = {dimension.name: dimension for dimension in declaration.dimensions}
        for column, condition in where.items():
            names = accepted_values(column, condition)
            if not names:
                continue
            dimension = declared.get(column) or Dimension(column)
            pairs = [_corpus_and_value(columns_of(record), dimension) for record in records]
            matching = set()
            # `holds` is "model", "language" or "task" for a column of such names, and otherwise "".
            kind = dimension.holds or column
            for name in self.split_names(kind, names, [value for _, value in pairs]):
                matching |= self._match_name(kind, name, pairs)
            records = [record for record, pair in zip(records, pairs, strict=True) if pair in matching]
        return records

    def _match_name(self, kind: str, name: Any, pairs: list[CorpusAndValue]) -> set[CorpusAndValue]:
        """Return the (corpus, value) pairs whose value `name` means. Raise if there are none."""
        values_by_corpus: dict[Any, list[Any]] = {}
        for corpus, value in dict.fromkeys(pairs):
            if value is not None and value != "":
                values_by_corpus.setdefault(corpus, []).append(value)
        all_values = list(chain.from_iterable(values_by_corpus.values()))
        matching: set[CorpusAndValue] = set()
        if kind in ("model", "corpus"):
            resolved = self._resolve_in_whole_store(kind, name, all_values)
            matching = {(corpus, value) for corpus, value in pairs if value in resolved}
        else:  # Each corpus has its own codes for languages, and its own labels.
            for corpus, values in values_by_corpus.items():
                with suppress(UnknownNameError):
                    matching.add((corpus, self.resolve(kind, name, values)))
        if matching:
            return matching
        error = UnknownNameError.with_choices(kind, name, all_values)
        if kind == "pooling":
            raise UnknownNameError(f"{error} `probestore extract --pooling` stores another.")
        raise error

    def _resolve_in_whole_store(self, kind: str, name: Any, present: Sequence[str]) -> list[str]:
        """List the models or corpora that a name means in the whole store, so that it means the same in any query."""
        if kind == "model":
            members = self.members(name)
            if members:
                return members
            listed = list(self.versions.models)
        else:
            listed = [split.corpus for split in self.versions.texts]
        with suppress(UnknownNameError):
            return [self.resolve(kind, name, list(dict.fromkeys([*listed, *present])))]
        return []

    def narrow_results(
        self, entries: list[StoredResult], where: Mapping[str, Any], declaration: Declaration
    ) -> tuple[list[StoredResult], dict[str, Any]]:
        """Return the results whose slots meet `where`, and the conditions that are about other columns."""
        # `absent` is the value by which a query asks for the results that lack a dimension, such as folds=0.
        dimensions = {dimension.name for dimension in declaration.dimensions if dimension.absent}
        for entry in entries:
            dimensions.update(entry.key_columns)
        where = match_keyword_names(where, dimensions)
        slot_conditions = {name: condition for name, condition in where.items() if name in dimensions}
        row_conditions = {name: condition for name, condition in where.items() if name not in dimensions}
        return self.narrow(entries, lambda entry: entry.key_columns, slot_conditions, declaration), row_conditions

    def filter(self, rows: pd.DataFrame, where: Mapping[str, Any], declaration: Declaration) -> pd.DataFrame:
        """Return the rows of a table that meet every condition, with names resolved as `narrow` resolves them."""
        for name, condition in match_keyword_names(where, rows.columns).items():
            if not accepted_values(name, condition):
                continue
            column = self.resolve("column", name, list(rows))
            columns = [column]
            if "corpus" in rows and column != "corpus":
                columns.append("corpus")
            # Match only the distinct values, since a table of predictions can have millions of rows.
            distinct = rows[columns].drop_duplicates().dropna().to_dict("records")
            matching = pd.DataFrame(self.narrow(distinct, dict, {column: condition}, declaration), columns=columns)
            rows = rows.merge(matching.astype(rows[columns].dtypes), on=columns)
        return rows


def _corpus_and_value(columns: Mapping[str, Any], dimension: Dimension) -> CorpusAndValue:
    """Return a record's corpus and its value in one dimension, or that dimension's name for having none."""
    value = columns.get(dimension.name)
    if dimension.absent and not value:
        value = dimension.absent
    return columns.get("corpus"), value


def _keep_train_sizes(entries: list[StoredResult], sizes: Sequence[int | str]) -> list[StoredResult]:
    """Return the scores whose train has one of `sizes`, or all if there are none. Raise for a size that none has."""
    if not sizes:
        return entries
    stored_sizes: set[int | str] = set()
    for entry in entries:
        stored_sizes |= _train_sizes(entry)
    for size in sizes:
        if size not in stored_sizes:
            raise UnknownNameError.with_choices("size of train", size, parse_sizes(list(stored_sizes)))
    return [entry for entry in entries if not _train_sizes(entry).isdisjoint(sizes)]


def _train_sizes(entry: StoredResult) -> set[int | str]:
    """Return the sizes that select a score: its number of train sentences and, unless it was a sample, "all"."""
    sizes: set[int | str] = set()
    if entry.notes.train_sentences is not None:
        sizes.add(entry.notes.train_sentences)
    if entry.result.part == SCORES:
        sizes.add(ALL)
    return sizes


def _report_hidden_results(
    snapshot: Snapshot, task: str, stored: list[StoredResult], shown: list[StoredResult]
) -> None:
    """Tell the user if some stored results are not current, and no shown result takes their place.

    If no result at all is shown, speak only of those whose input files are missing.
    """
    shown_keys = {entry.key for entry in shown}
    hidden = [entry for entry in stored if entry.key not in shown_keys and not snapshot.is_current(entry)]
    # Another command may have just deleted a result together with its inputs. That is not damage, so drop it.
    hidden = [entry for entry in hidden if files.exists(entry.folder)]
    if any(snapshot.has_lost_inputs(entry) for entry in hidden):
        warn(f"Some {task} results are left out, as files that they came from are missing. Run `probestore verify`.")
    elif hidden and shown:
        say(f"Other {task} results are set aside, with the weights, text or labels that they came from.")
