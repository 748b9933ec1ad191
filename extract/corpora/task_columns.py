"""Finding each task's labels among a corpus's columns, and checking them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from probestore.common.errors import ProbestoreError, listing
from probestore.common.spellings import find_column
from probestore.core.settings import column_tasks
from probestore.core.settings.schema import CorpusSettings
from probestore.core.settings.study import Study
from probestore.core.tasks.grammar import HEAD
from probestore.core.tasks.numeric_labels import as_numbers
from probestore.core.tasks.probing_tasks import Task
from probestore.extract.corpora.detection.tag_sets import no_entity_tag, odd_entity_tags
from probestore.extract.corpora.sources import Piece
from probestore.store.records import STRUCTURE, label_name


def place_labels(pieces: Sequence[Piece], tasks: Sequence[Task], settings: CorpusSettings) -> list[Task]:
    """Put each task's labels under the name that it declares. The tasks come back knowing of `--label-column`."""
    if settings.label_column:
        tasks = _given_label_column(pieces, tasks, settings.label_column)
    tasks = [_as_spelt(pieces, task) if task.is_column and not task.label_column else task for task in tasks]
    entity_columns = {"ner", *(name for task in tasks if task.reads_entity_tags for name in (task.column, task.labels))}
    for table in (table for piece in pieces for table in piece.document.tables()):
        for column in [*(task.column for task in tasks), *([HEAD] if any(task.needs_trees for task in tasks) else [])]:
            if (name := find_column(table, label_name(column))) and column not in table:
                table.rename(columns={name: label_name(column)}, inplace=True)
        for name in entity_columns.intersection(table) if settings.outside_tag else ():
            table[name] = table[name].replace(settings.outside_tag, "O")
    return list(tasks)


def _as_spelt(pieces: Sequence[Piece], task: Task) -> Task:
    """A task that is only a name reads the column of that name, in whichever letter case the corpus has it."""
    columns = label_columns(pieces)
    found = task.name if task.name in columns else find_column(columns, label_name(task.name))
    if found is None and pieces:
        raise column_tasks.no_such_task(task.name, pieces[0].origin, columns)
    return replace(task, column=found or task.column)


def with_metrics(pieces: Sequence[Piece], tasks: Sequence[Task], corpus: str) -> list[Task]:
    """Each task that leaves its metric open gets the one that suits its labels."""
    tables = [table for piece in pieces for table in piece.document.tables()]

    def labels(task: Task) -> Iterator[str]:
        return (label for table in tables if task.column in table for label in table[task.column].unique())

    return [column_tasks.with_metric_of(task, labels(task), corpus) if task.labels_decide else task for task in tasks]


def _given_label_column(pieces: Sequence[Piece], tasks: Sequence[Task], named: str) -> list[Task]:
    """Make the `named` column that of the first task that can take it. It keeps the first file's spelling."""
    stand_ins: dict[str, str] = {}
    for piece in pieces:
        spellings = (named, label_name(named), f"column{named}")
        table = next((table for table in piece.document.tables() if find_column(table, *spellings)), None)
        if table is None:
            raise ProbestoreError(f"{piece.origin} has no column '{named}'. It has: {_labels_in([piece])}.")
        unit, found = "word" if table is piece.document.words else "sentence", str(find_column(table, *spellings))
        if task := next((task for task in tasks if unit in task.stored_units), None):
            own = task.column if find_column([found], task.column) else label_name(found)
            table[task.column] = table[stand_ins.setdefault(task.column, own)] = table[found]
    return [task.reading(stand_ins.get(task.column, task.column)) for task in tasks]


def label_columns(pieces: Sequence[Piece]) -> list[str]:
    return [name for piece in pieces for table in piece.document.tables() for name in table if name not in STRUCTURE]


def _labels_in(pieces: Sequence[Piece]) -> str:
    return listing(label_columns(pieces)) or "no labels"


def supported_tasks(pieces: Sequence[Piece], tasks: Sequence[Task], required: bool, study: Study) -> list[Task]:
    supported = []
    for task in tasks:
        units = task.stored_units
        unit = next((u for u in units for piece in pieces if _has(piece, u, task.column)), None)
        lacking = next((piece for piece in pieces if not _has(piece, unit or units[0], task.column)), None)
        # A rare CoNLL-U feature may be missing from one split.
        if unit and (lacking is None or task.is_column or task.name in study.task):
            column_tasks.with_columns_among(task, label_columns(pieces), pieces[0].origin)
            supported.append(task.found_among(unit))
        elif (required or unit) and lacking:
            raise ProbestoreError(
                f"{lacking.origin} has no '{task.column}' labels for the task {task.name} "
                f"(it has {_labels_in([lacking])}). Choose another --task, or name the column with --label-column."
            )
    return supported


def _has(piece: Piece, unit: str, column: str) -> bool:
    table = piece.document.table(unit)
    return table is not None and column in table


def check_classes(tables: Mapping[str, pd.DataFrame], tasks: Sequence[Task], place: str) -> None:
    for task in tasks:
        for name, table in tables.items():
            if task.column not in table:
                table[task.column] = ""
            if task.holds != "labels":
                continue
            if task.metric.is_numeric:
                _check_numbers(table[task.column], f"{place} {name}")
                continue
            classes = [label for label in table[task.column].unique() if label]
            column_tasks.check_classes(task, classes, f"{place} {name}", name == "train")
            if task.reads_entity_tags and (odd := odd_entity_tags(classes)):
                raise ProbestoreError(f"{place} {name}: {no_entity_tag(table[task.column].tolist(), odd)}")
            if task.is_column and name == "train" and len(classes) < 2:  # Such as a mistyped name, that a feature has.
                raise ProbestoreError(
                    f"{place} train has fewer than two classes in the column '{task.column}'. Choose another --task."
                )


def _check_numbers(labels: pd.Series, place: str) -> None:
    try:
        as_numbers(labels)
    except ProbestoreError as error:
        raise ProbestoreError(f"{place}: {error}") from None
