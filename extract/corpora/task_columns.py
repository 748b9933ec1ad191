"""Find each probing task's labels among a corpus's columns, and check them.

A task such as `pos` reads the column `task.column`, in the table of words or of sentences (its *unit*).
`task.stored_units` lists the units that it could have. `--task` may also be just the name of any column
(`task.is_column`), and `--label-column` may put another column in the usual one's place. A *piece* is what was read
from one file for one language and split.

`label_preparation.py` calls `place_labels` and `choose_metrics`, and `loading.py` then `find_supported_tasks` and
`check_labels`.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.label_sets import are_label_sets
from probestore.common.spellings import find_column
from probestore.core.settings import column_tasks
from probestore.core.settings.schema import CorpusSettings
from probestore.core.settings.study import Study
from probestore.core.tasks.grammar import HEAD
from probestore.core.tasks.numeric_labels import as_numbers
from probestore.core.tasks.probing_tasks import Task
from probestore.extract.corpora.detection.tag_sets import explain_invalid_entity_tags, find_invalid_entity_tags
from probestore.extract.corpora.pieces import Piece, collect_tables
from probestore.extract.corpora.several_labels import join_indicator_columns
from probestore.store.records import CONTEXT_COLUMNS, NON_LABEL_COLUMNS, stored_label_name


def place_labels(pieces: Sequence[Piece], tasks: Sequence[Task], settings: CorpusSettings) -> list[Task]:
    """Change the pieces' tables in place, so that each task's labels are in the column that it reads.

    Return the tasks, updated with any `--label-column` and with the corpus's spelling of their columns.
    """
    for task in tasks:
        if task.column in CONTEXT_COLUMNS and not task.is_column:
            raise ProbestoreError(
                f"The task {task.name} reads '{task.column}', which is a name for text. Labels of that name are "
                f"read as {stored_label_name(task.column)}, so give that to --task."
            )
    if settings.label_column:
        tasks = _apply_label_column(pieces, tasks, settings.label_column)
    tasks = [_adopt_column_spelling(pieces, task) for task in tasks]

    needed_columns = [task.column for task in tasks]
    if any(task.needs_trees for task in tasks):
        needed_columns.append(HEAD)  # The number of each word's parent in the dependency tree.
    for table in collect_tables(pieces):
        _rename_columns(table, needed_columns)
        if settings.outside_tag:
            _replace_outside_tag(table, tasks, settings.outside_tag)
    return tasks


def _apply_label_column(pieces: Sequence[Piece], tasks: Sequence[Task], label_column: str) -> list[Task]:
    """Copy `label_column` to the column of the first task that has the right unit, and return the updated tasks.

    The labels also stay under their own name, as the first file spells it, and the task records that name.
    """
    stand_ins: dict[str, str] = {}  # By a task's usual column, the one that takes its place.
    for piece in pieces:
        unit, table, column = _locate_label_column(piece, label_column)
        suitable_tasks = [task for task in tasks if unit in task.stored_units]
        if not suitable_tasks:
            continue
        task_column = suitable_tasks[0].column
        is_usual_column = find_column([column], task_column)
        stand_in = stand_ins.setdefault(task_column, task_column if is_usual_column else stored_label_name(column))
        labels = table[column]
        table[task_column] = labels
        table[stand_in] = labels
    return [task.with_label_column(stand_ins.get(task.column, task.column)) for task in tasks]


def _locate_label_column(piece: Piece, label_column: str) -> tuple[str, pd.DataFrame, str]:
    """Return the unit, the table and the column that `--label-column` means in a piece. Raise if there is none.

    Several columns of 0 and 1, such as `anger,fear`, are first joined into a new column of the piece's sentences.
    """
    # In a file with no header the user gives a number, and the reader has named that column `column3` or the like.
    # `stored_label_name` adds `_label` to a reserved name such as `word`.
    spellings = (label_column, stored_label_name(label_column), f"column{label_column}")
    for unit, table in zip(("sentence", "word"), piece.parsed.tables, strict=False):
        column = find_column(table, *spellings)
        if column:
            return unit, table, column
    names = [name.strip() for name in label_column.split(",")]
    sentences = piece.parsed.sentences
    indicator_columns = [find_column(sentences, stored_label_name(name)) for name in names]
    if len(names) > 1 and all(indicator_columns):
        # The joined column is named after the flag's value, so that a study file with that name makes it again.
        column = ",".join(names)
        sentences[column] = join_indicator_columns(sentences[list(dict.fromkeys(indicator_columns))], piece.origin)
        return "sentence", sentences, column
    if len(names) > 1:
        label_column = names[indicator_columns.index(None)]
    raise ProbestoreError(f"{piece.origin} has no column '{label_column}'. It has: {_format_label_columns(piece)}.")


def _adopt_column_spelling(pieces: Sequence[Piece], task: Task) -> Task:
    """Point a task that is only a column's name at that column, in whichever letter case the corpus has it."""
    if not task.is_column or task.label_column:
        return task
    columns = list_label_columns(pieces)
    column = task.name if task.name in columns else find_column(columns, stored_label_name(task.name))
    if column is None and pieces:
        raise column_tasks.no_such_task(task.name, pieces[0].origin, columns)
    return replace(task, column=column or task.column)


def _rename_columns(table: pd.DataFrame, needed_columns: Sequence[str]) -> None:
    """Rename, in place, each column that is one of `needed_columns` in another spelling."""
    for needed in needed_columns:
        existing = find_column(table, stored_label_name(needed))
        if existing and needed not in table:
            table.columns = table.rename(columns={existing: stored_label_name(needed)}).columns


def _replace_outside_tag(table: pd.DataFrame, tasks: Sequence[Task], outside_tag: str) -> None:
    """Replace the corpus's own tag for words outside entities by O, in place, in each column of entity tags."""
    entity_columns = {"ner"}
    for task in tasks:
        if task.reads_entity_tags:
            entity_columns.update([task.column, task.labels])  # `task.labels` names any `--label-column`.
    for name in entity_columns.intersection(table):
        table[name] = table[name].replace(outside_tag, "O")


def choose_metrics(pieces: Sequence[Piece], tasks: Sequence[Task], corpus: str) -> list[Task]:
    """Return the tasks. Each that has no fixed metric gets one that suits its labels: classes, entities or numbers.

    Several labels for each text decide the metric of any task.
    """
    tables = collect_tables(pieces)
    updated_tasks = []
    for task in tasks:
        if are_label_sets(_iterate_labels(tables, task.column)):
            task = column_tasks.for_label_sets(task, corpus)
        elif task.labels_decide:  # The task has no fixed metric.
            task = column_tasks.with_metric_of(task, _iterate_labels(tables, task.column), corpus)
        updated_tasks.append(task)
    return updated_tasks


def _iterate_labels(tables: Sequence[pd.DataFrame], column: str) -> Iterator[str]:
    """Yield the distinct labels of `column` in each table that has it."""
    for table in tables:
        if column in table:
            yield from table[column].unique()


def list_label_columns(pieces: Sequence[Piece]) -> list[str]:
    """Return the name of each column but the text and its numbering, once for each table that has it."""
    names = []
    for table in collect_tables(pieces):
        names += [name for name in table if name not in NON_LABEL_COLUMNS]
    return names


def _format_label_columns(piece: Piece) -> str:
    return join_names(list_label_columns([piece])) or "no labels"


def find_supported_tasks(
    pieces: Sequence[Piece], tasks: Sequence[Task], are_required: bool, study: Study
) -> list[Task]:
    """Return the tasks that one language's pieces have labels for, each with its unit settled.

    Raise if only some of the pieces have a built-in task's labels, or if none has a task's labels and the tasks
    `are_required`, as they are when the user named them. `study` is the run's settings.
    """
    supported = []
    for task in tasks:
        unit = _find_unit_with_labels(pieces, task)
        if not unit and not are_required:
            continue
        expected_unit = unit or task.stored_units[0]
        unlabelled_pieces = [piece for piece in pieces if not _has_column(piece, expected_unit, task.column)]
        # A user's own task may read a rare CoNLL-U feature, so it is kept even if one split lacks the column.
        is_user_task = task.is_column or task.name in study.task  # `study.task` has the tasks that the user defined.
        if unit and (is_user_task or not unlabelled_pieces):
            # This raises if the task needs a further column, such as one to select words by, that the corpus lacks.
            column_tasks.with_columns_among(task, list_label_columns(pieces), pieces[0].origin)
            supported.append(task.with_default_unit(unit))
        elif unlabelled_pieces:
            piece = unlabelled_pieces[0]
            raise ProbestoreError(
                f"{piece.origin} has no '{task.column}' labels for the task {task.name} "
                f"(it has {_format_label_columns(piece)}). Choose another --task, or name the column with "
                "--label-column."
            )
    return supported


def _find_unit_with_labels(pieces: Sequence[Piece], task: Task) -> str | None:
    """Return the first of the task's possible units for which any piece has its column, or None."""
    for unit in task.stored_units:
        if any(_has_column(piece, unit, task.column) for piece in pieces):
            return unit
    return None


def _has_column(piece: Piece, unit: str, column: str) -> bool:
    table = piece.parsed.get_table(unit)
    return table is not None and column in table


def check_labels(tables_by_split: Mapping[str, pd.DataFrame], tasks: Sequence[Task], place: str) -> None:
    """Raise if a task cannot be probed on its labels. A split that lacks a task's column gets an empty one, in place.

    `place` names the corpus and language, for messages.
    """
    for task in tasks:
        for split, table in tables_by_split.items():
            if task.column not in table:
                table[task.column] = ""
            if task.holds != "labels":  # Trees and morphological features are checked elsewhere.
                continue
            if task.metric.is_numeric:
                _check_numbers(table[task.column], f"{place} {split}")
            else:
                _check_classes(table[task.column], task, f"{place} {split}", is_train=split == "train")


def _check_numbers(labels: pd.Series, place: str) -> None:
    """Raise if a label is not a number."""
    try:
        as_numbers(labels)
    except ProbestoreError as error:
        raise ProbestoreError(f"{place}: {error}") from None


def _check_classes(labels: pd.Series, task: Task, place: str, is_train: bool) -> None:
    """Raise if one split has too many classes or too few, or labels that are not the entity tags a task needs."""
    classes = [label for label in labels.unique() if label]
    column_tasks.check_classes(task, classes, place, is_train)
    if task.reads_entity_tags:
        invalid_tags = find_invalid_entity_tags(classes)
        if invalid_tags:
            raise ProbestoreError(f"{place}: {explain_invalid_entity_tags(labels.tolist(), invalid_tags)}")
    # A mistyped task's name can happen to match a CoNLL-U feature that has a single value.
    if task.is_column and is_train and len(classes) < 2:
        raise ProbestoreError(
            f"{place} has fewer than two classes in the column '{task.column}'. Choose another --task."
        )
