"""A task that is only the name of a column. Its labels say whether it has classes, entities or numbers."""

import re
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from probestore.common.errors import ProbestoreError, UnknownNameError, listing
from probestore.common.messages import say, warn
from probestore.core.settings import registry
from probestore.core.tasks.numeric_labels import are_numbers, is_quantity, numbers_among
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.task_metrics import ACCURACY, AUTO, ENTITY_F1, R2
from probestore.declarations.score_warnings import NUMBERS_AS_CLASSES, in_words

MOST_CLASSES = 1000
_FEW_CLASSES = 20
_ENTITY_TAG = re.compile(r"O|[BIESLU]-\S+")


def with_metric_of(task: Task, labels: Iterable[str], corpus: str) -> Task:
    """The task with the metric that suits a corpus's `labels`. It says so wherever that could surprise."""
    distinct = pd.Series([label for label in dict.fromkeys(labels) if label], dtype="str")
    holds, otherwise = f"{corpus}: {task.column} holds", "--task-metric accuracy reads them as classes"
    if is_quantity(distinct):
        # Whole numbers may be the names of classes, as those of Bantu nouns are.
        tell = say if (numbers_among(distinct) % 1).any() else warn
        tell(f"{holds} {len(distinct):,} distinct numbers, so {task.name} is a regression; {otherwise}.")
        return replace(task, metric=R2)
    if task.declared_unit is None and all(map(_ENTITY_TAG.fullmatch, distinct)) and {"O"} < set(distinct):
        say(f"{holds} entity tags, so {task.name} is scored on whole entities; {otherwise}.")
        return replace(task, metric=ENTITY_F1)
    if len(distinct) > _FEW_CLASSES and distinct.str.match(r"\W*\d").mean() > 0.8:
        warn(
            f"{holds} labels such as {distinct[0]!r}, which are read as {len(distinct):,} classes with no order. For a "
            "regression, write them as plain numbers."
        )
    return replace(task, metric=ACCURACY)


def check_classes(task: Task, classes: Sequence[str], place: str, is_train: bool) -> None:
    """Refuse too many classes, and warn of those that are numbers."""
    if len(classes) > MOST_CLASSES:
        cure = "Name the column that holds the labels with --label-column."
        if are_numbers(classes):
            cure = f"They are numbers: --task {shlex.quote(task.name)} --task-metric r2 makes it a regression."
        raise ProbestoreError(
            f"{place} has {len(classes):,} '{task.column}' classes, over the limit of {MOST_CLASSES:,}. {cure}"
        )
    if is_train and are_numbers(classes):
        warn(f"{place}: {in_words([NUMBERS_AS_CLASSES.of(classes=len(classes))])} ({task.name}).")


def with_columns_among(task: Task, columns: Sequence[str], place: str) -> Task:
    """The task, with the columns of its `where` as `place` spells them. It must have all that the task needs."""
    spelt = {name.casefold(): name for name in columns} | {name: name for name in columns}
    found = {name: spelt.get(name) or spelt.get(name.casefold(), "") for name in task.further_columns}
    if lacking := [name for name, own in found.items() if not own]:
        raise ProbestoreError(
            f"{place} has no column '{lacking[0]}', which the task {task.name} needs. It has: {listing(columns, 30)}."
        )
    return replace(task, where=tuple((found.get(name, name), values) for name, values in task.where))


def as_table(task: Task) -> dict[str, Any]:
    """The `[task.NAME]` table that declares it."""
    return {"column": task.column, "metric": AUTO if task.labels_decide else task.metric.key}


def no_such_task(name: str, where: str, columns: Iterable[str]) -> UnknownNameError:
    return UnknownNameError(
        f"There is no task '{name}', and no column of that name in {where}. Choose a task "
        f"({listing(registry.available())}) or a column ({listing(columns) or 'it has none'})."
    )
