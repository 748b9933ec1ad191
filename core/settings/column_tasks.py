"""Column tasks: probing tasks that a user names by a column alone, as in `--task sentiment`.

Nothing declares such a task's metric, so its labels decide whether it has classes, entities, numbers or
several labels for each item.
"""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from probestore.common.errors import ProbestoreError, UnknownNameError, join_names
from probestore.common.messages import say, warn
from probestore.core.settings import registry
from probestore.core.tasks.numeric_labels import are_numbers, is_quantity, parse_where_numeric
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.task_metrics import ACCURACY, AUTO, ENTITY_F1, LABEL_SET_F1, MACRO_F1, R2
from probestore.declarations.score_warnings import NUMBERS_AS_CLASSES, format_warnings

MOST_CLASSES = 1000
# With more classes than this, mostly starting with a digit, the labels are probably amounts such as "12 kg".
_FEW_CLASSES = 20
_MOSTLY = 0.8
_ENTITY_TAG = re.compile(r"O|[BIESLU]-\S+")


def with_metric_of(task: Task, labels: Iterable[str], corpus: str) -> Task:
    """Return the task with the metric that suits a corpus's `labels`.

    Tell the user if the labels are read as numbers or entity tags, or look like amounts but are read as classes.
    """
    distinct = pd.Series([label for label in dict.fromkeys(labels) if label], dtype="str")
    opening = f"{corpus}: {task.column} holds"
    remedy = "--task-metric accuracy reads them as classes"
    if is_quantity(distinct):
        # Whole numbers may be the names of classes, as those of Bantu nouns are, so they get a warning.
        has_fractions = (parse_where_numeric(distinct) % 1).any()
        tell = say if has_fractions else warn
        tell(f"{opening} {len(distinct):,} distinct numbers, so {task.name} is a regression; {remedy}.")
        return replace(task, metric=R2)
    are_entity_tags = all(map(_ENTITY_TAG.fullmatch, distinct)) and {"O"} < set(distinct)
    # A task that declares its own unit, such as `span`, keeps accuracy. Entity F1 suits only the unit `word`.
    if task.declared_unit is None and are_entity_tags:
        say(f"{opening} entity tags, so {task.name} is scored on whole entities; {remedy}.")
        return replace(task, metric=ENTITY_F1)
    if len(distinct) > _FEW_CLASSES and distinct.str.match(r"\W*\d").mean() > _MOSTLY:
        warn(
            f"{opening} labels such as {distinct[0]!r}, which are read as {len(distinct):,} classes with no order. "
            "For a regression, write them as plain numbers."
        )
    return replace(task, metric=ACCURACY)


def for_label_sets(task: Task, place: str) -> Task:
    """Return a task as it applies to a column with several labels for each item. `place` is for the error."""
    has_suitable_metric = task.labels_decide or task.metric in (ACCURACY, MACRO_F1, LABEL_SET_F1)
    if not has_suitable_metric or task.reads_entity_tags:
        raise ProbestoreError(
            f"{place} has several labels for each text in '{task.labels}', which {task.metric.key} cannot score. "
            f"Leave out the metric of {task.name}, or name another column."
        )
    return replace(task, metric=LABEL_SET_F1)


def check_classes(task: Task, classes: Sequence[str], place: str, is_train: bool) -> None:
    """Refuse too many classes and, in train, warn of classes that are numbers. `place` names the split in messages."""
    classes = task.metric.list_classes(pd.Series(classes, dtype="str"))
    if len(classes) > MOST_CLASSES:
        remedy = "Name the column that holds the labels with --label-column."
        if are_numbers(classes):
            remedy = f"They are numbers: --task {shlex.quote(task.name)} --task-metric r2 makes it a regression."
        raise ProbestoreError(
            f"{place} has {len(classes):,} '{task.column}' classes, over the limit of {MOST_CLASSES:,}. {remedy}"
        )
    if is_train and are_numbers(classes) and not task.metric.has_label_sets:
        warn(f"{place}: {format_warnings([NUMBERS_AS_CLASSES.of(classes=len(classes))])} ({task.name}).")


def with_columns_among(task: Task, columns: Sequence[str], place: str) -> Task:
    """Return the task with the columns of its `where` spelt as in `columns`. Raise if one that it needs is absent.

    `where` is the task's filter on items, such as `pos = "VERB"`.
    """
    by_spelling = {name.casefold(): name for name in columns} | {name: name for name in columns}
    actual_names = {}
    for name in task.further_columns:
        actual_names[name] = by_spelling.get(name) or by_spelling.get(name.casefold(), "")
        if not actual_names[name]:
            raise ProbestoreError(
                f"{place} has no column '{name}', which the task {task.name} needs. It has: {join_names(columns, 30)}."
            )
    return replace(task, where=tuple((actual_names.get(name, name), values) for name, values in task.where))


def as_table(task: Task) -> dict[str, Any]:
    """Return the `[task.NAME]` table that would declare a column task in a study file (a run's settings, in TOML)."""
    return {"column": task.column, "metric": AUTO if task.labels_decide else task.metric.key}


def no_such_task(name: str, where: str, columns: Iterable[str]) -> UnknownNameError:
    """Return the error for a name that is neither a task nor one of the `columns` of the corpus or store `where`."""
    return UnknownNameError(
        f"There is no task '{name}', and no column of that name in {where}. Choose a task "
        f"({join_names(registry.available())}) or a column ({join_names(columns) or 'it has none'})."
    )
