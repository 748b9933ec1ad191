"""A task that is only the name of a column. Its labels say whether it has classes, entities or numbers."""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from probestore.errors import UnknownNameError, listing
from probestore.messages import say, warn
from probestore.studies import registry
from probestore.studies.numbers import is_quantity, numbers_among
from probestore.studies.task_metrics import ENTITY_F1, R2
from probestore.studies.tasks import Task

_ENTITY_TAG = re.compile(r"O|[BIESLU]-\S+")


def with_metric_of(task: Task, labels: Iterable[str]) -> Task:
    """The task with the metric that suits its `labels`. It says so wherever they are not read as classes."""
    distinct = pd.Series([label for label in dict.fromkeys(labels) if label], dtype="str")
    otherwise = "--task-metric accuracy reads them as classes"
    if is_quantity(distinct):
        # Whole numbers may be the names of classes, as those of Bantu nouns are.
        tell = say if (numbers_among(distinct) % 1).any() else warn
        tell(f"{task.column} holds {len(distinct):,} distinct numbers, so {task.name} is a regression; {otherwise}.")
        return replace(task, metric=R2)
    if all(map(_ENTITY_TAG.fullmatch, distinct)) and "O" in distinct.array and len(distinct) > 1:
        say(f"{task.column} holds entity tags, so {task.name} is scored on whole entities; {otherwise}.")
        return replace(task, metric=ENTITY_F1)
    return task


def as_table(task: Task) -> dict[str, Any]:
    """The `[task.NAME]` table that declares it."""
    return {"column": task.column, "metric": task.metric.key}


def no_such_task(name: str, where: str, columns: Iterable[str]) -> UnknownNameError:
    return UnknownNameError(
        f"There is no task '{name}', and no column of that name in {where}. Choose a task "
        f"({listing(registry.available())}) or a column ({listing(columns) or 'it has none'})."
    )
