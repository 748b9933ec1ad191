"""From a study's `[task.NAME]` tables to probing tasks."""

from collections.abc import Mapping
from dataclasses import replace

from probestore.common.errors import ProbestoreError
from probestore.core.settings.schema import TaskSettings
from probestore.core.tasks import probing_tasks
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.task_metrics import ACCURACY, AUTO, ENTITY_MACRO_F1, MACRO_F1, TASK_METRICS
from probestore.core.tasks.units import UNITS


def rescores(name: str, table: TaskSettings) -> bool:
    """Whether a table only gives a built-in task another metric."""
    return set(table.given()) == {"metric"} and any(task.name == name for task in probing_tasks.BUILT_IN)


def with_built_in(tables: Mapping[str, TaskSettings]) -> dict[str, Task]:
    found = {task.name: task for task in probing_tasks.BUILT_IN}
    for name, table in tables.items():
        found[name] = _rescored(found[name], table.metric) if rescores(name, table) else _declared(name, table)
        if found[name].metric.is_numeric and found[name].reads_entity_tags:
            raise ProbestoreError(f"The task {name} labels entities, so it cannot be scored by {table.metric}.")
        if found[name].where and found[name].reads_entity_tags:
            raise ProbestoreError(f"The task {name} labels entities, which `where` would cut apart. Leave it out.")
    return found


def _declared(name: str, table: TaskSettings) -> Task:
    metric = ACCURACY if table.metric == AUTO else TASK_METRICS[table.metric]
    unit = UNITS[table.unit] if table.unit else metric.unit
    return Task(
        name,
        table.column or name,
        unit,
        metric,
        labels_decide=table.metric == AUTO,
        where=probing_tasks.as_restriction(table.where),
    )


def _rescored(task: Task, key: str) -> Task:
    metric = task.metric if key == AUTO else TASK_METRICS[key]
    if task.holds == "heads" and metric != task.metric:
        raise ProbestoreError(f"The task {task.name} is scored by {task.metric.name} alone, and not by {key}.")
    if metric == MACRO_F1 and task.metric.reads_entity_tags:
        return replace(task, metric=ENTITY_MACRO_F1)
    if metric.reads_entity_tags != task.metric.reads_entity_tags:
        raise ProbestoreError(
            f"The task {task.name} cannot be scored by {key}. Choose macro_f1, or give a task of your own the same "
            "column."
        )
    return replace(task, metric=metric)
