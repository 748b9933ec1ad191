"""Bring a corpus's labels into the form that probes read, and work out which tasks they are for.

A *task* is a probing task such as `pos`, which reads a column of labels. A *piece* is what was read from one file for
one language and split. Its tables are changed in place.
"""

import shlex
from collections.abc import Sequence
from itertools import chain

from probestore.common.errors import ProbestoreError, join_names
from probestore.common.messages import counted
from probestore.common.spellings import find_column
from probestore.core.settings import registry
from probestore.core.settings.study import Study
from probestore.core.tasks.numeric_labels import is_quantity
from probestore.core.tasks.probing_tasks import Task
from probestore.extract.corpora.corpus_needs import CorpusNeeds
from probestore.extract.corpora.detection.headers import REMARKS
from probestore.extract.corpora.label_spellings import list_class_columns, unify_spellings
from probestore.extract.corpora.missing_labels import empty_missing_labels
from probestore.extract.corpora.pieces import Piece, collect_tables
from probestore.extract.corpora.several_labels import find_indicator_columns, settle_label_sets
from probestore.extract.corpora.task_columns import choose_metrics, place_labels
from probestore.store.records import SECOND_TEXT, has_target_words

# What a corpus of pairs or of target words calls its labels, if it has further columns.
_USUAL_LABEL_NAMES = (
    "label",
    "score",
    "similarity",
    "similarity_score",
    "relatedness",
    "relatedness_score",
    "is_duplicate",
)
_CHOICES_SHOWN = 3


def prepare_labels(pieces: Sequence[Piece], needs: CorpusNeeds, study: Study) -> tuple[list[Task], list[str]]:
    """Return the tasks that the corpus may have labels for, and lines for its summary on what was changed."""
    settings = needs.request.settings
    tables = collect_tables(pieces)
    tasks = list(needs.tasks)
    missing_counts = {}
    if not settings.exact_labels:
        missing_counts = empty_missing_labels(tables, any(task.metric.is_numeric for task in tasks))
    set_columns = [settings.label_column or task.column for task in tasks if task.metric.has_label_sets]
    item_tables = [piece.parsed.sentences for piece in pieces] + list(filter(has_target_words, tables))
    notes = settle_label_sets(item_tables, not settings.exact_labels, set_columns)
    has_joined_names = bool(notes)

    own_task = None if needs.are_tasks_required else _find_own_task(pieces, tasks, settings.label_column)
    if own_task:
        tasks = [own_task]
        for table in tables:
            if "topic" in table:
                del table["topic"]
    else:
        label_column = settings.label_column or _find_indicators(pieces, tasks)
        tasks = place_labels(pieces, tasks, settings.model_copy(update={"label_column": label_column}))

    used_columns = {task.column for task in tasks}
    notes += _describe_missing_labels(missing_counts, tasks)
    respelt_columns = [] if settings.exact_labels else unify_spellings(tables, settings.name, used_columns)
    if respelt_columns:
        columns = counted(len(respelt_columns), "unused column")
        notes.append(f"spellings were unified in {columns} (--exact-labels keeps them)")
    tasks = choose_metrics(pieces, tasks, settings.name)
    if study.task_metric == "accuracy" and any(task.metric.has_label_sets for task in tasks):
        other_remedy = " or, if each cell is one class, pass --exact-labels" if has_joined_names else ""
        raise ProbestoreError(
            f"{settings.name} has several labels for a text, which accuracy cannot score. Leave out --task-metric"
            f"{other_remedy}."
        )
    return tasks, notes


def _find_own_task(pieces: Sequence[Piece], default_tasks: Sequence[Task], label_column: str | None) -> Task | None:
    """Return a task named after the column of labels, for a corpus that no default task suits. Otherwise None.

    That is one of target words, or one of pairs whose labels are numbers or have no usual name.
    """
    if not pieces:
        return None
    has_pairs = SECOND_TEXT in pieces[0].parsed.sentences
    tables = [piece.parsed.tables[-1] for piece in pieces]  # The words, or else the sentences.
    if not has_pairs and not has_target_words(tables[0]):
        return None
    columns = [name for name in list_class_columns(tables) if name != "topic" and not find_column([name], *REMARKS)]
    if label_column:
        column = find_column(columns, label_column)
    else:
        column = columns[0] if len(columns) == 1 else find_column(columns, *_USUAL_LABEL_NAMES)
    has_default_task = any(task.column in table for task in default_tasks for table in tables)
    if column is None:
        if columns and not (has_pairs or has_default_task or label_column):
            flags = " or ".join(f"--task {shlex.quote(name)}" for name in columns[:_CHOICES_SHOWN])
            raise ProbestoreError(
                f"{pieces[0].origin} has several columns that could label its target words ({join_names(columns)}). "
                f"Choose, as with {flags}."
            )
        return None

    if has_pairs and (has_default_task or label_column):
        labels = list(chain(*(table[column].unique() for table in tables if column in table)))
        if not is_quantity(labels):
            return None
    elif has_default_task and not label_column:
        return None
    name = f"{column}-label" if find_column(registry.available(), column) else column
    return Task(name, column, declared_unit=None, by_default=False, is_column=True, labels_decide=True)


def _find_indicators(pieces: Sequence[Piece], tasks: Sequence[Task]) -> str | None:
    """Return a value for `--label-column` if `topic` has no other labels than a column of 0 and 1 for each."""
    tables = collect_tables(pieces)
    if not any(task.name == "topic" for task in tasks) or any(
        task.column in table for task in tasks for table in tables
    ):
        return None
    return ",".join(find_indicator_columns([piece.parsed.sentences for piece in pieces])) or None


def _describe_missing_labels(counts: dict[str, dict[str, int]], tasks: Sequence[Task]) -> list[str]:
    """Return a line for each marker of a missing label that was found in a column that a task reads."""
    lines = []
    for task in tasks:
        for marker, count in counts.get(find_column(counts, task.labels) or "", {}).items():
            lines.append(
                f"{marker} in {task.labels} means no label, for {counted(count, 'item')} (--exact-labels keeps it)"
            )
    return list(dict.fromkeys(lines))
