"""Turning a study's `[task.NAME]` tables into probing tasks.

A study is a TOML file of settings. A probing task is a column of labels, the unit that they label (such as a word or a
sentence), and a metric. A task whose `holds` is "heads" predicts dependency trees.
"""

from collections.abc import Mapping
from dataclasses import replace

from probestore.common.errors import ProbestoreError
from probestore.core.settings.schema import TaskSettings
from probestore.core.tasks import probing_tasks
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.task_metrics import ACCURACY, AUTO, ENTITY_MACRO_F1, MACRO_F1, TASK_METRICS
from probestore.core.tasks.units import UNITS


def only_changes_metric(name: str, table: TaskSettings) -> bool:
    """Tell whether a table only gives a built-in task another metric, rather than declaring a new task."""
    return set(table.given()) == {"metric"} and any(task.name == name for task in probing_tasks.BUILT_IN)


def build_tasks(tables: Mapping[str, TaskSettings]) -> dict[str, Task]:
    """Return the built-in probing tasks and those that `tables` declare or change, by name."""
    tasks = {task.name: task for task in probing_tasks.BUILT_IN}
    for name, table in tables.items():
        is_built_in = only_changes_metric(name, table)
        task = _with_metric(tasks[name], table.metric) if is_built_in else _new_task(name, table)
        if task.reads_entity_tags and task.metric.is_numeric:
            raise ProbestoreError(f"The task {name} labels entities, so it cannot be scored by {table.metric}.")
        if task.reads_entity_tags and task.where:
            raise ProbestoreError(f"The task {name} labels entities, which `where` would cut apart. Leave it out.")
        tasks[name] = task
    return tasks


def _new_task(name: str, table: TaskSettings) -> Task:
    """Return the task that a table declares. With the metric `auto`, accuracy stands in until its labels are read."""
    labels_decide = table.metric == AUTO
    metric = ACCURACY if labels_decide else TASK_METRICS[table.metric]
    unit = UNITS[table.unit] if table.unit else metric.unit
    where = probing_tasks.as_restriction(table.where)
    return Task(name, table.column or name, unit, metric, labels_decide=labels_decide, where=where)


def _with_metric(task: Task, metric_name: str) -> Task:
    """Return a built-in task with another metric. Refuse a metric that does not suit its labels."""
    metric = task.metric if metric_name == AUTO else TASK_METRICS[metric_name]
    if task.holds == "heads" and metric != task.metric:
        raise ProbestoreError(f"The task {task.name} is scored by {task.metric.name} alone, and not by {metric_name}.")
    if metric == MACRO_F1 and task.metric.reads_entity_tags:
        return replace(task, metric=ENTITY_MACRO_F1)
    if metric.reads_entity_tags != task.metric.reads_entity_tags:
        raise ProbestoreError(
            f"The task {task.name} cannot be scored by {metric_name}. Choose macro_f1, or give a task of your own the "
            "same column."
        )
    return replace(task, metric=metric)
