"""Finds the stored column of labels that a task's name means, when nothing declares a task of that name.

So `analyse --task deprel` can probe the column `deprel` without a `[task.deprel]` table in a study file.

A *study* is a run's settings. A *group* is one model's stored vectors for one split, and its `items` is the table of
that split's words or sentences, with their labels.
"""

from dataclasses import replace

from probestore.analysis.engine.selection import Selection
from probestore.core.settings import column_tasks
from probestore.core.settings.study import Study
from probestore.core.tasks.probing_tasks import Task
from probestore.store.records import Items, stored_label_name
from probestore.store.repository import Repository


def with_columns_declared(repository: Repository, study: Study) -> Study:
    """Return the study with a `[task.NAME]` table added for each task that is only the name of a column."""
    if not study.column_tasks:  # The names of the tasks that are neither built in nor declared.
        return study
    tables = {}
    for name in study.column_tasks:
        task = _with_stored_column(repository, study, study.probing_task(name))
        tables[name] = column_tasks.as_table(task)
    settings = study.given() | {"task": study.task | tables}
    return Study(**settings)


def _with_stored_column(repository: Repository, study: Study, task: Task) -> Task:
    """Return the task with the stored column that matches its name, in any letter case. Raise if none does."""
    texts: list[Items] = []
    for corpus in study.chosen_corpora():
        groups = Selection(repository, study, corpus).groups(task.name, lambda group: True)
        texts += [group.items for group in groups]
    label_columns = []
    for items in dict.fromkeys(texts):
        # The metadata's `fingerprints` has a hash for each column, so its keys are the columns' names.
        label_columns += [name for name in items.read_metadata(repository.path).fingerprints if name != "id"]

    # The plain name serves where it was not yet reserved when the store was written.
    for spelling in (stored_label_name(task.name), task.name):
        matching = [name for name in label_columns if name.casefold() == spelling.casefold()]
        if matching:
            return replace(task, column=spelling if spelling in matching else matching[0])
    raise column_tasks.no_such_task(task.name, "the store", label_columns)
