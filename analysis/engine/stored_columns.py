"""Finding the stored column that a task's name means, where nothing declares that task."""

from dataclasses import replace

from probestore.analysis.engine.selection import Selection
from probestore.core.settings import column_tasks
from probestore.core.settings.study import Study
from probestore.core.tasks.probing_tasks import Task
from probestore.store.records import STRUCTURE, label_name
from probestore.store.repository import Repository


def with_columns_declared(repository: Repository, study: Study) -> Study:
    """The study, with a `[task.NAME]` table for each task that is only the name of a column."""
    if not study.column_tasks:
        return study
    tables = {
        name: column_tasks.as_table(_found(repository, study, study.probing_task(name))) for name in study.column_tasks
    }
    return Study(**study.given() | {"task": study.task | tables})


def _found(repository: Repository, study: Study, task: Task) -> Task:
    selections = (Selection(repository, study, corpus) for corpus in study.chosen_corpora())
    texts = dict.fromkeys(group.items for own in selections for group in own.groups(task.name, lambda group: True))
    columns = {
        items: [name for name in items.about(repository.path).fingerprints if name not in STRUCTURE] for items in texts
    }
    stored = [name for names in columns.values() for name in names]
    matching = [name for name in stored if name.casefold() == label_name(task.name).casefold()]
    if not matching:
        raise column_tasks.no_such_task(task.name, "the store", stored)
    return replace(task, column=task.name if task.name in matching else matching[0])
