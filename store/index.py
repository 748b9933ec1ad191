"""Finding groups, cells and declarations by name. The stages share this; users get `Store`."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd

from probestore.declarations.declaration import Declaration
from probestore.declarations.dimensions import LABEL_COLUMN, TRAIN_SAMPLE, Dimension
from probestore.errors import ProbestoreError, UnknownNameError, listing
from probestore.messages import say, warn
from probestore.spellings import ALL, as_list, parse_layers, parse_sizes, respelt
from probestore.store import cell_folders, declarations, files, root
from probestore.store.cells import DIMENSIONS, SAMPLED, SCORES, StoredCell
from probestore.store.contents import Contents, shown_cells
from probestore.store.groups import Group
from probestore.store.holders import Holders
from probestore.store.results import DESCRIPTIVE
from probestore.store.shelves import EVERYWHERE, LEVELS, Resolver, Search

# Gives the declarations of the analyses that are installed, by name.
Installed = Callable[[], Mapping[str, Declaration]]
Where = Mapping[str, Any]
T = TypeVar("T")


@dataclass(frozen=True)
class Lookup:
    """How what a user typed is matched to stored names. The store itself knows no spellings."""

    resolve: Resolver
    members: Callable[[Holders, str], list[str]]  # The models of a series, a run's folder or a glob.
    exact_models: Callable[[Holders, str, Collection[str]], list[str]]  # Those of the stored that may be deleted.


class Index:
    def __init__(self, path: str | Path, lookup: Lookup, installed: Installed = dict) -> None:
        root.require(Path(path).expanduser())
        self.path = Path(path).expanduser().resolve()
        self.lookup, self.resolve = lookup, lookup.resolve
        self._find_installed = installed
        self._moment: Contents | None = None
        self._shown: dict[tuple[str, str], list[StoredCell]] = {}

    @cached_property
    def installed(self) -> Mapping[str, Declaration]:
        return self._find_installed()

    @property
    def contents(self) -> Contents:
        return self._moment or Contents(self.path)

    def now(self) -> "Index":
        """An index that goes on showing the store as it first finds it, and so reads nothing twice."""
        fixed = copy(self)
        fixed._moment, fixed._shown = Contents(self.path), {}
        return fixed

    def at_one_moment(self, query: Callable[["Index"], T]) -> T:
        """Run a query, and start it afresh if a writer took away one of its files."""
        if self._moment:
            return query(self)
        return files.read_beside_writers(lambda: query(self.now()))

    def members(self, name: Any) -> list[str]:
        """The models that a series, a run's folder or a glob stands for; none for any other name."""
        return self.lookup.members(self.contents.holders, str(name))

    def _search(self, where: Where) -> Search:
        where = respelt(where, LEVELS)
        names = {level: own for level in LEVELS if (own := as_list(where.get(level)))}
        if "model" in names:
            names["model"] = [model for name in names["model"] for model in self.members(name) or [name]]
        return Search(names, self.resolve) if names else EVERYWHERE

    def groups(self, **where: Any) -> list[Group]:
        """Those that are shown, with their vectors or pruned of them."""
        contents = self.contents
        with suppress(UnknownNameError):
            return self.narrow(contents.groups(self._search(where)), vars, where)
        return self.narrow(contents.groups(), vars, where)  # So that the error lists all that there is.

    def cells(self, task: str, part: str = SCORES, near: Where | None = None) -> list[StoredCell]:
        """The cell that each slot shows. With `near`, some that it rules out may be left unread."""
        search = self._search(near or {})
        seeds = [str(count) for count in as_list(respelt(near or {}, ["seeds"]).get("seeds"))]
        if not seeds and (task, part) in self._shown:
            return self._shown[task, part]
        contents = self.contents
        stored = contents.stored(task, part, search)
        current = contents.current(stored)
        if part == SCORES:
            _tell_of_hidden(contents, task, stored, current)
        current = [entry for entry in current if str(entry.notes.seeds) in seeds] or current
        shown = self.not_superseded(task, shown_cells(current))
        if self._moment and search is EVERYWHERE and not seeds:
            self._shown[task, part] = shown
        return shown

    def scores(self, task: str, near: Where | None = None, with_samples: bool = True) -> list[StoredCell]:
        """As `cells`, for those of the whole of train and those of its samples."""
        return [*(self.cells(task, SAMPLED, near) if with_samples else ()), *self.cells(task, SCORES, near)]

    def cells_where(
        self, declaration: Declaration, where: Where, with_samples: bool = False
    ) -> tuple[list[StoredCell], dict[str, Any]]:
        """As `narrow_cells` on a task's scores, reading only the shelves that `where` allows.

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
                return self.narrow_cells(_of_sizes(near, sizes), where, declaration)
        every = scores()
        try:
            if every:
                return self.narrow_cells(_of_sizes(every, sizes), where, declaration)
        except UnknownNameError:
            if not (with_samples or sizes):
                self._refuse_samples_alone(declaration, where)
            raise
        self._refuse_samples_alone(declaration, where)
        contents = self.contents
        set_aside = not all(map(contents.has_lost_inputs, contents.stored(declaration.name, SCORES)))
        raise ProbestoreError(
            f"There are no current {declaration.name} results. Run `probestore {declaration.rerun}`."
            + (" Earlier ones are set aside, as `probestore info` shows." if set_aside else "")
        )

    def _refuse_samples_alone(self, declaration: Declaration, where: Where) -> None:
        """Where the whole of train was asked for and is not there, say so if samples of it are."""
        sampled: list[StoredCell] = []
        with suppress(UnknownNameError):
            sampled, _ = self.narrow_cells(self.cells(declaration.name, SAMPLED), where, declaration)
        if sampled:
            stored = listing(sorted(entry.notes.train_sentences or 0 for entry in sampled))
            raise ProbestoreError(
                f"These {declaration.name} results are all for samples of train ({stored} sentences). Name one with "
                f"--where train_sentences=N, or run `probestore {declaration.rerun}` for the whole of it."
            )

    def not_superseded(self, task: str, entries: list[StoredCell]) -> list[StoredCell]:
        """When an analysis gains or loses a dimension, its new cells take other slots than those that they replace."""
        layouts = [frozenset(entry.cell.settings.get(DIMENSIONS, ())) for entry in entries]
        if len(set(layouts)) < 2:
            return entries
        declared = frozenset(self.declaration(task).dimension_names)
        differing = frozenset.union(*layouts) - frozenset.intersection(*layouts)
        places = [entry.slot.without(*differing).digest for entry in entries]
        taken = {place for place, layout in zip(places, layouts, strict=True) if layout == declared}
        described = zip(entries, places, layouts, strict=True)
        return [entry for entry, place, layout in described if layout == declared or place not in taken]

    def declaration(self, task: str) -> Declaration:
        """The installed analysis's declaration, unless the stored one is newer; with neither, a guess."""
        stored, installed = declarations.read(self.path, task), self.installed.get(task)
        if installed and not installed.recognised_by and (stored is None or stored.recognised_by):
            # A user's task can be older than the built-in analysis of that name.
            installed = self._of_a_family(task, stored) or installed
        if installed and stored and stored.recognised_by and installed.version == stored.version:
            # A study may have given the task another metric, or another rule for its best layer.
            return replace(installed, metrics=stored.metrics, chosen_by=stored.chosen_by)
        if installed and (stored is None or installed.version >= stored.version):
            return installed
        if stored and not stored.recognised_by:
            return stored
        return self._of_a_family(task, stored) or stored or self.guess(task)

    def _of_a_family(self, task: str, stored: Declaration | None) -> Declaration | None:
        """A study's own task is installed under no name, but its cells show which analysis made them."""
        entry = self._any_scores(task)
        marks = entry.recorded if entry else {}
        for family in self.installed.values():
            if family.recognised_by in marks and (stored is None or family.version >= stored.version):
                if stored and stored.version == family.version:
                    return replace(
                        family, name=task, title=stored.title, metrics=stored.metrics, chosen_by=stored.chosen_by
                    )
                return replace(family, name=task, title=stored.title if stored else task)
        return None

    def _any_scores(self, task: str) -> StoredCell | None:
        parts = [cell_folders.part_folder(self.path, task, part) for part in (SCORES, SAMPLED)]
        return cell_folders.any_in(self.path, parts)

    def guess(self, task: str) -> Declaration:
        entry = self._any_scores(task)
        columns = list(entry.slot.values) if entry else []
        if entry and SCORES in entry.tables:
            columns += [name for name in entry.read(SCORES) if name not in DESCRIPTIVE and name not in columns]
        return Declaration.guess(task, columns)

    def tasks_from_figures(self) -> list[str]:
        """Analyses that have no cells, as their results are the figures that extraction recorded."""
        return [name for name, declaration in self.installed.items() if declaration.from_figures]

    def resolve_task(self, task: str | Sequence[str]) -> Declaration:
        """The declaration of the task that a user named."""
        stored, names = cell_folders.tasks(self.path), as_list(task)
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
        """The task that a query means, and its conditions. An analysis adds its settings, and a label column itself."""
        try:
            declaration = self.resolve_task(task)
        except UnknownNameError:
            if found := self._task_of_label_column(str(task)):
                return found, {LABEL_COLUMN.name: task, **where}
            raise
        place = {} if isinstance(task, type) else getattr(task, "place", {})
        return declaration, place | dict(where)

    def _task_of_label_column(self, name: str) -> Declaration | None:
        for declaration in map(self.declaration, cell_folders.tasks(self.path)):
            entries = self.cells(declaration.name) if declaration.recognised_by else []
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
        meant = set()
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
        holders = self.contents.holders
        listed = holders.models if kind == "model" else [split.corpus for split in holders.texts]
        with suppress(UnknownNameError):
            return [self.resolve(kind, name, list(dict.fromkeys([*listed, *present])))]
        return []

    def narrow_cells(
        self, entries: list[StoredCell], where: Mapping[str, Any], declaration: Declaration
    ) -> tuple[list[StoredCell], dict[str, Any]]:
        """Keep the cells whose slots have the given values. Also returns the conditions that are not about slots."""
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


def _of_sizes(entries: list[StoredCell], sizes: Sequence[int | str]) -> list[StoredCell]:
    """Those whose train has one of the `sizes`; all, if none is named."""
    own = [{entry.notes.train_sentences, ALL if entry.cell.part == SCORES else None} - {None} for entry in entries]
    if lacking := [size for size in sizes if not any(size in names for names in own)]:
        stored = parse_sizes([name for names in own for name in names])
        raise UnknownNameError.among("size of train", lacking[0], stored)
    return [entry for entry, names in zip(entries, own, strict=True) if not sizes or names & set(sizes)]


def _tell_of_hidden(contents: Contents, task: str, stored: list[StoredCell], current: list[StoredCell]) -> None:
    filled = {entry.slot.digest for entry in current}
    # A cell that has gone since it was listed went with its inputs, and so has lost none.
    hidden = [entry for entry in stored if entry.slot.digest not in filled and entry.folder.exists()]
    if any(map(contents.has_lost_inputs, hidden)):
        warn(f"Some {task} results are left out, as files that they came from are missing. Run `probestore verify`.")
    elif hidden and current:
        say(f"Other {task} results are set aside, with the weights, text or labels that they came from.")


def is_named(where: Where, column: str) -> bool:
    """Return whether a query has a condition on a column."""
    return bool(as_list(respelt(where, [column]).get(column)))


def wanted_values(column: str, wanted: Any) -> list[Any]:
    """The values that a condition lets through; none if it lets all through."""
    return parse_layers(wanted) or [] if column == "layer" else as_list(wanted)
