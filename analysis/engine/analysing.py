"""The `analyse` command from start to end: plan the results, compute those that are missing, and record the study.

`api/running.py` calls this. The commands that run a model, such as `finetune`, use `run_in_process` to score what it
gave. A failure that the user can mend is collected as a message, so that it does not stop the other work.

- A *study* is a run's settings.
- The *store* is the folder of vectors and results. The `Repository` reads and writes it.
- A *result* is a folder of tables there. Its `slot` is its key (model, language, layer and so on), and its `address` is
  a hash of all that determines it.
- Under each key the store *shows* one result. Any others are *set aside*: hidden, but kept on disk.
- A *declaration* is an analysis's description of itself, which is stored with its results.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, cast

import pandas as pd

from probestore.analysis.base import Analysis
from probestore.analysis.engine.analysis_plans import (
    Plan,
    all_results,
    all_work,
    later_stored_version,
    plan_follow_ups,
    plan_study,
)
from probestore.analysis.engine.stored_columns import with_columns_declared
from probestore.analysis.engine.work import Pending, Work, find_pending, run_here
from probestore.analysis.engine.worker_cache import clear_worker_cache
from probestore.common.errors import ProbestoreError, raise_failures
from probestore.common.messages import counted, progress, say
from probestore.core.settings import registry
from probestore.core.settings.analysis_recording import AnalysisRecorder
from probestore.core.settings.study import Study
from probestore.store.query import score_table
from probestore.store.records import Result, StudyRecord, Update, is_baseline_name
from probestore.store.repository import Repository, Writer

# Computes pending work in the store at a path, and returns the messages of what failed.
_Runner = Callable[[Path, Mapping[str, Pending]], list[str]]


def analyse(repository: Repository, study: Study, force: bool, had_head_start: bool = False) -> dict[str, pd.DataFrame]:
    """Compute the results that the study asks for and the store lacks, or with `force` all of them.

    Return each analysis's rows at the best layer, by its name. Failures are raised together, at the end.
    `had_head_start` says that this command has computed some results already, through `head_start.py`.
    """
    with analyse_and_keep(repository, study, force, had_head_start) as best_rows:
        return best_rows


@contextmanager
def analyse_and_keep(
    repository: Repository, study: Study, force: bool, had_head_start: bool = False
) -> Iterator[dict[str, pd.DataFrame]]:
    """Do as `analyse` does, and yield its tables. Until the block ends, no other command deletes what was computed."""
    # A study's `[task.NAME]` tables declare the user's own probing tasks. `with_columns_declared` adds a table for each
    # task that is only the name of a column of labels.
    declared_tasks = study.own_tasks
    study = with_columns_declared(repository, study)
    # `at_one_moment` calls a function on a fixed view of the store, which other commands' writes do not change.
    plans, failures = repository.at_one_moment(partial(plan_study, study=study, force=force))
    todo = find_pending(repository.path, all_work(plans), force)
    has_new_results = bool(todo) or had_head_start
    if not has_new_results:
        _say_why_nothing_runs(study, plans)

    run = partial(_run_with_progress, study=study)
    with _protect_from_deletion(repository, plans, todo):
        with repository.writing(announce=False) as writer:
            if has_new_results:
                writer.prepare()  # Creates the store, or brings it to the current format.
                writer.record_tasks(declared_tasks)
            failures += _run_and_activate(repository, plans, todo, run)

            # Some work can be planned only from the first results, such as scoring the layer that proved best.
            follow_ups = repository.at_one_moment(partial(plan_follow_ups, study=study, plans=plans))
            follow_up_todo = find_pending(repository.path, all_work(follow_ups))
            failures += _run_and_activate(repository, follow_ups, follow_up_todo, run)

            # A task's new `--task-metric` is recorded even if its scores in that metric were already stored.
            if has_new_results or study.task_metric:
                writer.record_tasks(_tasks_that_worked(repository, study, plans), is_analysed=True)
            writer.record_studies(_study_records(repository, study, plans))
        failures += _refresh_scores(repository, study, force)
        raise_failures(failures, "These failed; all other results are stored:")
        yield repository.at_one_moment(partial(_best_rows, plans=plans, each_pooling=bool(study.poolings)))


def is_finished(repository: Repository, study: Study) -> bool:
    """Return whether the store holds all the results that the study asks for."""
    study = with_columns_declared(repository, study)
    plans, failures = repository.at_one_moment(partial(plan_study, study=study, force=False))
    return not failures and not find_pending(repository.path, all_work(plans))


def run_in_process(repository: Repository, analysis: Analysis, work: list[Work], force: bool = False) -> list[str]:
    """Run work that is too light to start workers for, in this process. Return the messages of what failed."""
    plans = [Plan(analysis, work)] if work else []
    todo = find_pending(repository.path, work, force)
    with _protect_from_deletion(repository, plans, todo):
        return _run_and_activate(repository, plans, todo, _run_silently)


def _say_why_nothing_runs(study: Study, plans: Sequence[Plan]) -> None:
    """Tell the user that all is done or, if nothing was planned, which other commands give the tasks they named."""
    if plans:
        say("Every result is in the store already.")
        return
    for analysis in study.analyses():
        if analysis.command != "analyse":
            say(f"{analysis.declaration.name} comes from `probestore {analysis.command}`, and not from `analyse`.")


def _protect_from_deletion(
    repository: Repository, plans: Sequence[Plan], todo: Mapping[str, Pending]
) -> AbstractContextManager[None]:
    """Keep other commands from deleting what the plans read, if there is anything to compute."""
    return repository.using(results=all_results(plans)) if todo else nullcontext()


def _run_and_activate(
    repository: Repository, plans: Sequence[Plan], todo: Mapping[str, Pending], run: _Runner
) -> list[str]:
    """Run what is left of the plans, and return the messages of what failed.

    Every planned result then becomes the one that is shown under its key, even if it had been set aside.
    """
    with repository.writing(Update(results=all_results(plans)), announce=False) as writer:
        declare_analyses(writer, plans, todo)
        return run(repository.path, todo)


def declare_analyses(writer: Writer, plans: Sequence[Plan], todo: Mapping[str, Pending]) -> None:
    """Store the declarations that `todo` needs. This comes before its results, so that none is without one."""
    tasks_with_work: set[str] = set()
    for pending in todo.values():
        tasks_with_work.update(result.task for result in pending.results)
    if todo:
        writer.prepare()
    # Two sorts of analysis are declared even when they have nothing to compute: a plug-in, so that a new title or view
    # needs no new scores, and a probing task (marked by `recognised_by`), whose leading metric follows its settings.
    for plan in plans:
        analysis = plan.analysis
        if analysis.name in tasks_with_work or analysis.recognised_by or not registry.is_built_in(analysis):
            writer.declare(analysis.declaration)


def _run_silently(root: Path, todo: Mapping[str, Pending]) -> list[str]:
    return [failure for failure in run_here(root, todo) if failure]


def _run_with_progress(root: Path, todo: Mapping[str, Pending], study: Study) -> list[str]:
    """Run the work on Dask workers or, with `--workers 0`, in this process. Return the messages of what failed."""
    if not todo:
        return []
    for message in dict.fromkeys(pending.work.notice for pending in todo.values() if pending.work.notice):
        say(message)
    count = sum(len(pending.results) for pending in todo.values())
    description = f"Computing {counted(count, 'result')}"
    if study.workers != 0:
        from probestore.analysis.engine import dask_workers

        return dask_workers.run(root, todo, description, study.workers, study.scheduler)

    # Threads are limited only in libraries that are loaded, and this module loads all that scikit-learn uses.
    import sklearn.cluster  # noqa: F401

    failures = []
    try:
        with progress(description, len(todo)) as advance:
            for failure in run_here(root, todo):
                if failure:
                    failures.append(failure)
                advance(1)
    finally:
        clear_worker_cache()
    return failures


def _tasks_that_worked(repository: Repository, study: Study, plans: Sequence[Plan]) -> dict[str, dict[str, Any]]:
    """Return the `[task.NAME]` tables of the user's tasks that gave any score, for the store to remember.

    A task that gave no score, as when its column is misspelt, is left out, or it would fail each later `analyse` too.
    """
    worked = set()
    for plan in plans:
        if any(result.is_done(repository.path) for result in plan.scores):
            worked.add(plan.analysis.needs.task.casefold())
    return {name: table for name, table in study.named_own_tasks.items() if name.casefold() in worked}


def _study_records(repository: Repository, study: Study, plans: Sequence[Plan]) -> list[StudyRecord]:
    """Return the records of which settings gave which results, from which the study can be repeated."""
    recorder = AnalysisRecorder(study, repository)
    for plan in plans:
        # The BiLSTM baseline has only a layer 0, whichever of the model's layers it stands beside.
        slots = [result.slot for result in all_results([plan]) if not is_baseline_name(result.slot.model)]
        layers = {slot.layer for slot in slots if slot.layer is not None}
        scores_by_corpus: dict[str, list[Result]] = {}
        for score in plan.scores:
            scores_by_corpus.setdefault(score.slot.corpus, []).append(score)
        for scores in scores_by_corpus.values():
            # `resolved` fills in the settings that depended on what was stored, such as which languages were clustered.
            analysis = plan.analysis.resolved((score.slot, recorder.languages_of(score)) for score in scores)
            recorder.add(analysis, scores, layers)
    return recorder.records()


def _refresh_scores(repository: Repository, study: Study, force: bool) -> list[str]:
    """Let every analysis, asked for or not, bring its stored scores up to date. Return the messages of what failed."""
    failures = []
    for analysis in cast(list[Analysis], study.every_analysis()):
        work = repository.at_one_moment(analysis.refresh)
        # Scores that a newer version of the analysis stored must not be replaced by this version's.
        if work and not later_stored_version(repository, analysis):
            failures += run_in_process(repository, analysis, work, force)
    return failures


def _best_rows(repository: Repository, plans: Sequence[Plan], each_pooling: bool) -> dict[str, pd.DataFrame]:
    """Return each planned analysis's rows at the best layer, by its name."""
    plans_by_name: dict[str, list[Plan]] = {}
    for plan in plans:
        plans_by_name.setdefault(plan.analysis.name, []).append(plan)
    return {
        name: planned_rows(repository, analysis_plans, best=True, each_pooling=each_pooling)
        for name, analysis_plans in plans_by_name.items()
    }


def planned_rows(repository: Repository, plans: Sequence[Plan], best: bool, each_pooling: bool = False) -> pd.DataFrame:
    """Return the table of the scores that one analysis's `plans` asked for.

    It also has any stored scores that differ only in their probe, since those are there to be compared. `best` keeps
    only the best layer and pooling or, with `each_pooling`, each pooling's best layer.
    """
    declaration = repository.declaration(plans[0].analysis.name)
    planned_by_key: dict[str, Result] = {}
    for plan in plans:
        planned_by_key |= {result.slot.digest: result for result in plan.scores}
    keys_without_probe = {result.slot.without("probe").digest for result in planned_by_key.values()}

    entries = []
    store_has_wider = False
    for entry in repository.scores(declaration.name):
        if entry.slot.without("probe").digest not in keys_without_probe:
            continue
        planned = planned_by_key.get(entry.slot.digest, entry.result)
        if planned.address == entry.result.address:
            entries.append(entry)
        else:  # The store shows a result with more seeds or baselines. Give the one that was asked for.
            entries.append(planned.read_stored(repository.path))
            store_has_wider = True

    if store_has_wider:
        say(f"The store also holds {declaration.name} with more seeds or baselines, as `results` and the report show.")
    if not entries:
        raise ProbestoreError(f"The plan of {declaration.name} gave no current scores. Check its results' inputs.")
    return score_table(entries, declaration, best, each_pooling=each_pooling)
