"""Finding groups, results and declarations by name."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, TypeVar

import pandas as pd

from probestore.common.errors import ProbestoreError, UnknownNameError, listing
from probestore.common.messages import say, warn
from probestore.common.spellings import ALL, as_list, parse_layers, parse_sizes, respelt
from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import LABEL_COLUMN, TRAIN_SAMPLE, Dimension
from probestore.store import checksums, files, marker
from probestore.store.partitions import EVERYWHERE, LEVELS, Search
from probestore.store.results import declarations, result_folders
from probestore.store.results.result import SAMPLED, SCORES, StoredResult
from probestore.store.snapshot import Snapshot
from probestore.store.vectors.groups import Group
from probestore.store.versions import Versions

Where = Mapping[str, Any]
T = TypeVar("T")


class Lookup:
    """What the store does not know itself: how names may be spelt, and which analyses are installed.

    This one takes exact names only. `api/store.py` has the one that users get.
    """

    def resolve(self, repository: Any, kind: str, name: Any, present: Sequence[Any]) -> Any:
        """Return the one of the names `present` that `name` means."""
        if name not in present:
            raise UnknownNameError.among(kind, name, present)
        return name

    def members(self, repository: Any, name: str) -> list[str]:
        """List the models that a name of several stands for, such as a series."""
        return []

    def models_to_delete(self, repository: Any, name: str, stored: Collection[str]) -> list[str]:
        """List those of the `stored` models that a command may delete for a name."""
        return [name] if name in stored else []

    def installed(self) -> Mapping[str, Declaration]:
        return {}


class Index:
    """The half of `Repository` that finds things."""

    def __init__(self, path: str | Path, lookup: Lookup | None = None) -> None:
        self._as_given = Path(path).expanduser()
        self.path = self._as_given.resolve()
        self.lookup = lookup or Lookup()
        self._moment: Snapshot | None = None
        self._shown: dict[tuple[str, str], list[StoredResult]] = {}

    def __str__(self) -> str:
        return str(self._as_given)

    def exists(self) -> bool:
        """Tell whether the folder is a store yet. Refuse a newer format, and a folder that holds other things."""
        return marker.is_store(self._as_given)

    @cached_property
    def installed(self) -> Mapping[str, Declaration]:
        return self.lookup.installed()

    @property
    def snapshot(self) -> Snapshot:
        """For the store's own modules."""
        return self._moment or Snapshot(self.path, lambda task: frozenset(self.declaration(task).dimension_names))

    @property
    def versions(self) -> Versions:
        return self.snapshot.versions

    def now(self) -> Self:
        """Return a copy that goes on showing the store as it first finds it, and so reads nothing twice."""
        fixed = copy(self)
        fixed._moment, fixed._shown = None, {}
        fixed._moment = fixed.snapshot
        return fixed

    def at_one_moment(self, query: Callable[[Self], T]) -> T:
        """Run a query, and start it afresh if a writer took away one of its files."""
        if self._moment:
            return query(self)
        return checksums.read_beside_writers(lambda: query(self.now()))

    def resolve(self, kind: str, name: Any, present: Sequence[Any]) -> Any:
        """Return the one of the names `present` that `name` means."""
        return self.lookup.resolve(self, kind, name, present)

    def members(self, name: Any) -> list[str]:
        """List the models that a series, a run's folder or a glob stands for; none for any other name."""
        return self.lookup.members(self, str(name))

    def tasks(self) -> list[str]:
        """List the tasks that have any result."""
        return result_folders.tasks(self.path)

    def parts(self, task: str) -> list[str]:
        return result_folders.parts(self.path, task)

    def _search(self, where: Where) -> Search:
        where = respelt(where, LEVELS)
        names = {level: own for level in LEVELS if (own := as_list(where.get(level)))}
        if "model" in names:
            names["model"] = [model for name in names["model"] for model in self.members(name) or [name]]
        return Search(names, self.resolve) if names else EVERYWHERE

    def groups(self, **where: Any) -> list[Group]:
        """List the groups that are shown, with their vectors or pruned of them."""
        snapshot = self.snapshot
        with suppress(UnknownNameError):
            return self.narrow(snapshot.groups(self._search(where)), vars, where)
        return self.narrow(snapshot.groups(), vars, where)  # So that the error lists all that there is.

    def results(self, task: str, part: str = SCORES, near: Where | None = None) -> list[StoredResult]:
        """List the results that are shown. With `near`, some that it rules out may be left unread."""
        search = self._search(near or {})
        seeds = [str(count) for count in as_list(respelt(near or {}, ["seeds"]).get("seeds"))]
        if not seeds and (task, part) in self._shown:
            return self._shown[task, part]
        snapshot = self.snapshot
        stored = snapshot.stored(task, part, search)
        shown = snapshot.shown(stored)
        if part == SCORES:
            _tell_of_hidden(snapshot, task, stored, shown)
        if seeds:
            shown = snapshot.shown(entry for entry in stored if str(entry.notes.seeds) in seeds) or shown
        if self._moment and search is EVERYWHERE and not seeds:
            self._shown[task, part] = shown
        return shown

    def scores(self, task: str, near: Where | None = None, with_samples: bool = True) -> list[StoredResult]:
        """List the scores that are shown: those of the whole of train and those of its samples."""
        return [*(self.results(task, SAMPLED, near) if with_samples else ()), *self.results(task, SCORES, near)]

    def results_where(
        self, declaration: Declaration, where: Where, with_samples: bool = False
    ) -> tuple[list[StoredResult], dict[str, Any]]:
        """As `narrow_results` on a task's scores, reading only the partitions that `where` allows.

        Samples of train count only `with_samples`, or where a size is named.
        """
        where, sizes = respelt(where, ["train_sentences"]), []
        if TRAIN_SAMPLE in declaration.dimensions:
            sizes = parse_sizes(
                [*as_list(where.pop("train_sentences", None)), *as_list(where.pop(TRAIN_SAMPLE.name, None))]
            )
        scores = partial(self.scores, declaration.name, with_samples=with_samples or bool(sizes))
        with suppress(UnknownNameError):
            if near := scores(where):
                return self.narrow_results(_of_sizes(near, sizes), where, declaration)
        every = scores()
        try:
            if every:
                return self.narrow_results(_of_sizes(every, sizes), where, declaration)
        except UnknownNameError:
            if not (with_samples or sizes):
                self._refuse_samples_alone(declaration, where)
            raise
        self._refuse_samples_alone(declaration, where)
        snapshot = self.snapshot
        set_aside = not all(map(snapshot.has_lost_inputs, snapshot.stored(declaration.name, SCORES)))
        raise ProbestoreError(
            f"There are no current {declaration.name} results. Run `probestore {declaration.rerun}`."
            + (" Earlier ones are set aside, as `probestore info` shows." if set_aside else "")
        )

    def _refuse_samples_alone(self, declaration: Declaration, where: Where) -> None:
        """Where the whole of train was asked for and is not there, say so if samples of it are."""
        sampled: list[StoredResult] = []
        with suppress(UnknownNameError):
            sampled, _ = self.narrow_results(self.results(declaration.name, SAMPLED), where, declaration)
        if sampled:
            stored = listing(sorted(entry.notes.train_sentences or 0 for entry in sampled))
            raise ProbestoreError(
                f"These {declaration.name} results are all for samples of train ({stored} sentences). Name one with "
                f"--where train_sentences=N, or run `probestore {declaration.rerun}` for the whole of it."
            )

    def declaration(self, task: str) -> Declaration:
        """Return the installed analysis's declaration, unless the stored one is newer; with neither, a guess."""
        return declarations.in_force(self.path, task, self.installed)

    def tasks_from_figures(self) -> list[str]:
        """List the analyses that store nothing, as their results are the figures that extraction recorded."""
        return [name for name, declaration in self.installed.items() if declaration.from_figures]

    def resolve_task(self, task: str | Sequence[str]) -> Declaration:
        """Return the declaration of the task that a user named."""
        stored, names = result_folders.tasks(self.path), as_list(task)
        if len(names) != 1:
            raise ProbestoreError(f"Name one task, as each has its own columns (stored: {listing(stored) or 'none'}).")
        try:
            name = getattr(names[0], "name", names[0])
            return self.declaration(self.resolve("task", name, [*stored, *self.tasks_from_figures()]))
        except UnknownNameError:
            raise UnknownNameError(
                f"There are no results for the task '{name}' (stored: {listing(stored) or 'none'}). "
                "Check the name, or run `probestore analyse` for it."
            ) from None

    def resolve_question(self, task: Any, where: Where) -> tuple[Declaration, dict[str, Any]]:
        """Return the task that a query means, and its conditions, to which an analysis or a label column adds."""
        try:
            declaration = self.resolve_task(task)
        except UnknownNameError:
            if found := self._task_of_label_column(str(task)):
                return found, {LABEL_COLUMN.name: task, **where}
            raise
        place = {} if isinstance(task, type) else getattr(task, "place", {})
        return declaration, place | dict(where)

    def _task_of_label_column(self, name: str) -> Declaration | None:
        for declaration in map(self.declaration, result_folders.tasks(self.path)):
            entries = self.results(declaration.name) if declaration.recognised_by else []
            if any(str(entry.slot.own.get(LABEL_COLUMN.name)).casefold() == name.casefold() for entry in entries):
                return declaration
        return None

    def narrow(
        self,
        found: list[Any],
        fields: Callable[[Any], Mapping[str, Any]],
        where: Mapping[str, Any],
        declaration: Declaration | None = None,
    ) -> list[Any]:
        """Keep what has the given names."""
        declared = {dimension.name: dimension for dimension in declaration.dimensions} if declaration else {}
        for column, wanted in where.items():
            if not (names := wanted_values(column, wanted)):
                continue
            dimension, described = declared.get(column) or Dimension(column), map(fields, found)
            places = [(entry.get("corpus"), entry.get(column)) for entry in described]
            if dimension.absent:
                places = [(corpus, value or dimension.absent) for corpus, value in places]
            meant = {place for name in names for place in self._meant(dimension.holds or column, name, places)}
            found = [entry for entry, place in zip(found, places, strict=True) if place in meant]
        return found

    def _meant(self, kind: str, name: Any, places: list[tuple[Any, Any]]) -> set[tuple[Any, Any]]:
        """Those of the (corpus, value) pairs `places` whose value `name` means."""
        present: dict[Any, list[Any]] = {}
        for corpus, value in dict.fromkeys(places):
            if value is not None and value != "":
                present.setdefault(corpus, []).append(value)
        meant: set[tuple[Any, Any]] = set()
        if kind in ("model", "corpus"):
            names = self._names_meant(kind, name, [value for values in present.values() for value in values])
            meant = {place for place in places if place[1] in names}
        else:  # Each corpus has its own codes of languages, and its own labels.
            for corpus, values in present.items():
                with suppress(UnknownNameError):
                    meant.add((corpus, self.resolve(kind, name, values)))
        if not meant:
            unknown = UnknownNameError.among(kind, name, (value for values in present.values() for value in values))
            if kind == "pooling":
                raise UnknownNameError(f"{unknown} `probestore extract --pooling` stores another.")
            raise unknown
        return meant

    def _names_meant(self, kind: str, name: Any, present: Sequence[str]) -> list[str]:
        """Resolve a model or a corpus over the whole store, so that it means the same in every task and corpus."""
        if kind == "model" and (members := self.members(name)):
            return members
        versions = self.versions
        listed = versions.models if kind == "model" else [split.corpus for split in versions.texts]
        with suppress(UnknownNameError):
            return [self.resolve(kind, name, list(dict.fromkeys([*listed, *present])))]
        return []

    def narrow_results(
        self, entries: list[StoredResult], where: Mapping[str, Any], declaration: Declaration
    ) -> tuple[list[StoredResult], dict[str, Any]]:
        """Keep the results whose slots have the given values. Also returns the conditions that are not about slots."""
        dimensions = {name for entry in entries for name in entry.place}
        dimensions |= {own.name for own in declaration.dimensions if own.absent}
        where = respelt(where, dimensions)
        about_slots = {name: wanted for name, wanted in where.items() if name in dimensions}
        rest = {name: wanted for name, wanted in where.items() if name not in dimensions}
        return self.narrow(entries, lambda entry: entry.place, about_slots, declaration), rest

    def filter(self, rows: pd.DataFrame, where: Mapping[str, Any], declaration: Declaration) -> pd.DataFrame:
        """Keep the rows that have the given values."""
        for name, wanted in respelt(where, rows.columns).items():
            if not wanted_values(name, wanted):
                continue
            column = self.resolve("column", name, list(rows))
            columns = list(dict.fromkeys([column, *({"corpus"} & set(rows))]))
            distinct = rows[columns].drop_duplicates().dropna().to_dict("records")
            kept = pd.DataFrame(self.narrow(distinct, dict, {column: wanted}, declaration), columns=columns)
            rows = rows.merge(kept.astype(rows[columns].dtypes), on=columns)
        return rows


def _of_sizes(entries: list[StoredResult], sizes: Sequence[int | str]) -> list[StoredResult]:
    """Those whose train has one of the `sizes`; all, if none is named."""
    own = [{entry.notes.train_sentences, ALL if entry.result.part == SCORES else None} - {None} for entry in entries]
    if lacking := [size for size in sizes if not any(size in names for names in own)]:
        stored = parse_sizes([name for names in own for name in names])
        raise UnknownNameError.among("size of train", lacking[0], stored)
    return [entry for entry, names in zip(entries, own, strict=True) if not sizes or names & set(sizes)]


def _tell_of_hidden(snapshot: Snapshot, task: str, stored: list[StoredResult], shown: list[StoredResult]) -> None:
    filled = {entry.key for entry in shown}
    hidden = [entry for entry in stored if entry.key not in filled and not snapshot.is_current(entry)]
    # A result that has gone since it was listed went with its inputs, and so has lost none.
    hidden = [entry for entry in hidden if files.exists(entry.folder)]
    if any(map(snapshot.has_lost_inputs, hidden)):
        warn(f"Some {task} results are left out, as files that they came from are missing. Run `probestore verify`.")
    elif hidden and shown:
        say(f"Other {task} results are set aside, with the weights, text or labels that they came from.")


def is_named(where: Where, column: str) -> bool:
    """Return whether a query has a condition on a column."""
    return bool(as_list(respelt(where, [column]).get(column)))


def wanted_values(column: str, wanted: Any) -> list[Any]:
    """The values that a condition lets through; none if it lets all through."""
    return parse_layers(wanted) or [] if column == "layer" else as_list(wanted)
