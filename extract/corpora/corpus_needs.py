"""Work out what a study's analyses need from one corpus, before any file is read.

A *study* is a run's settings, which name the analyses. A *task* is a probing task such as `pos`, which needs a column
of labels. Some analyses, such as clustering languages, need only text. A *unit* is what gets a vector: a word or a
sentence. Each analysis names the task that it needs in `needs.task`, or the unit that it needs without labels in
`needs.unit`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from probestore.core.settings.schema import CorpusSettings
from probestore.core.settings.study import Study
from probestore.core.tasks.probing_tasks import Task
from probestore.core.tasks.scored_text import MINIMAL_PAIRS
from probestore.core.tasks.units import POOLINGS
from probestore.extract.corpora.request import ReadRequest

_STORED_UNITS = tuple(POOLINGS)  # "word" and "sentence": the units that hidden states are stored for.


@dataclass(frozen=True)
class CorpusNeeds:
    """What to load from one corpus.

    Attributes
    ----------
    request
        What the code that reads the files is told.
    tasks
        The tasks of the analyses that the user named, or else the default tasks.
    are_tasks_required
        Whether it is an error for the corpus to lack a task's labels. A default task is just skipped.
    label_free_units
        The units that the analyses need apart from any task.
    needs_train
        Whether a probe will be trained on each language's own training split.
    loads_every_unit
        Whether to load each unit that the corpus has.
    any_column_is_labels
        Whether a corpus with any further column gets a dev and a test split. This is for vectors that were made
        elsewhere and are imported with no task named, since they may later serve any task.
    """

    request: ReadRequest
    tasks: Sequence[Task]
    are_tasks_required: bool
    label_free_units: Sequence[str]
    needs_train: bool
    loads_every_unit: bool = False
    any_column_is_labels: bool = False


def find_corpus_needs(study: Study, settings: CorpusSettings, to_import: bool) -> CorpusNeeds | None:
    """Return what `study` needs from the corpus that `settings` describe, or None if its analyses read no corpus.

    `to_import` says whether the corpus is for vectors that were made elsewhere.
    """
    named_analyses = study.analyses(settings)
    if named_analyses and not any(analysis.needs.unit or analysis.needs.task for analysis in named_analyses):
        return None
    analyses = [analysis for analysis in named_analyses if analysis.needs.task or analysis.needs.unit in _STORED_UNITS]
    if not analyses:
        return CorpusNeeds(
            request=ReadRequest(settings),
            tasks=study.default_tasks(),
            are_tasks_required=False,
            label_free_units=[],
            needs_train=True,
            loads_every_unit=to_import,
            any_column_is_labels=to_import,
        )

    tasks = study.needed_tasks(analyses)
    declared_units = dict.fromkeys(analysis.needs.unit for analysis in analyses)
    label_free_units = [unit for unit in declared_units if unit in _STORED_UNITS]
    return CorpusNeeds(
        request=_build_request(settings, tasks, label_free_units),
        tasks=tasks,
        are_tasks_required=True,
        label_free_units=label_free_units,
        # `declaration.source` is set for an analysis, such as transfer, that trains on another language.
        needs_train=any(analysis.needs.task and not analysis.declaration.source for analysis in analyses),
    )


def find_needs_for_sentences(study: Study, settings: CorpusSettings) -> CorpusNeeds:
    """Return what to load for a command that needs a corpus's sentences, whatever else it holds.

    The tasks are those that `extract` would find, since they decide how a corpus is split. The sentences of each split
    are then the ones that are probed.
    """
    tasks = study.needed_tasks(study.analyses(settings))
    return CorpusNeeds(
        request=_build_request(settings, tasks, label_free_units=[]) if tasks else ReadRequest(settings),
        tasks=tasks or study.default_tasks(),
        are_tasks_required=bool(tasks),
        label_free_units=["sentence"],
        needs_train=False,
        loads_every_unit=True,
    )


def find_needs_for_scoring(study: Study, settings: CorpusSettings) -> CorpusNeeds:
    """Return what to load for a language model to score."""
    needs = find_needs_for_sentences(study, settings)
    names_minimal_pairs = any(analysis.name == MINIMAL_PAIRS for analysis in study.analyses(settings))
    return replace(needs, request=replace(needs.request, scores_text=True, has_minimal_pairs=names_minimal_pairs))


def _build_request(settings: CorpusSettings, tasks: Sequence[Task], label_free_units: Sequence[str]) -> ReadRequest:
    """Return what to tell the readers when the user has named analyses."""
    units = set(label_free_units)
    label_columns: set[str] = set()
    for task in tasks:
        units.update(task.stored_units)  # The units whose table may have the task's column.
        label_columns.update([task.column, *task.further_columns])
    return ReadRequest(
        settings,
        unit=units.pop() if len(units) == 1 else None,
        compares_languages="sentence" in label_free_units,
        label_columns=frozenset(label_columns),
    )
