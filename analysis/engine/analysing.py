"""`analyse` from start to end: choose the analyses, plan their cells, run what is missing."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import pandas as pd

from probestore.analysis.base import Analysis
from probestore.analysis.engine.selection import Selection, by
from probestore.analysis.engine.stored_columns import with_columns_declared
from probestore.analysis.engine.work import Pending, Work, pending, run_here
from probestore.analysis.engine.worker_cache import clear_leftovers
from probestore.common.errors import ProbestoreError, listing, raise_failures
from probestore.common.messages import progress, say
from probestore.core.settings import registry
from probestore.core.settings.recording import AnalysisRecorder
from probestore.core.settings.study import Study
from probestore.store.query import score_table
from probestore.store.records import SAMPLED, SCORES, Result, StudyRecord, Update
from probestore.store.repository import Repository


@dataclass(frozen=True)
class Plan:
    analysis: Analysis
    work: list[Work]

    @property
    def scores(self) -> list[Result]:
        own = (cell for work in self.work for cell in work.cells if cell.task == self.analysis.name)
        return [cell for cell in own if cell.part in (SCORES, SAMPLED)]


def analyse(repository: Repository, study: Study, force: bool) -> dict[str, pd.DataFrame]:
    """Compute what the study asks for, and return each analysis's best rows."""
    with analysed(repository, study, force) as best_rows:
        return best_rows


@contextmanager
def analysed(repository: Repository, study: Study, force: bool) -> Iterator[dict[str, pd.DataFrame]]:
    """Do as `analyse` does. Until the block ends, no other command deletes what it computed."""
    declared, study = study.own_tasks, with_columns_declared(repository, study)
    plans, failures = repository.at_one_moment(partial(_plan, study=study, force=force))
    todo = _pending(repository, plans, force)
    if plans and not todo:
        say("Every cell is in the store already.")
    elif not plans:
        for other in (own for own in study.analyses() if own.command != "analyse"):
            say(f"{other.declaration.name} comes from `probestore {other.command}`, and not from `analyse`.")
    with _in_use(repository, plans, todo):
        with repository.writing(announce=False) as writer:
            if todo:
                writer.prepare()
                writer.record_tasks(declared)
            failures += _carry_out(repository, plans, todo, partial(_run, repository, study=study))
            failures += _follow_up(repository, plans, study)
            if todo or study.task_metric:
                writer.record_tasks(_tasks_that_worked(repository, study, plans), is_analysed=True)
            writer.record_studies(_records(repository, study, plans))
        for analysis in cast(list[Analysis], study.every_analysis()):
            if (work := repository.at_one_moment(analysis.refresh)) and not _later_version(repository, analysis):
                failures += run_light(repository, analysis, work, force)
        raise_failures(failures, "These failed; all other results are stored:")
        names = dict.fromkeys(plan.analysis.name for plan in plans)
        by_name = {name: [plan for plan in plans if plan.analysis.name == name] for name in names}
        rows_of = partial(planned_rows, best=True, each_pooling=bool(study.poolings))
        yield repository.at_one_moment(lambda now: {name: rows_of(now, same) for name, same in by_name.items()})


def _follow_up(repository: Repository, plans: Sequence[Plan], study: Study) -> list[str]:
    def plan_again(now: Repository) -> list[Plan]:
        selection = Selection(now, study, study)
        return [
            Plan(plan.analysis, [later for work in plan.work if work.then for later in work.then(selection)])
            for plan in plans
        ]

    further = [plan for plan in repository.at_one_moment(plan_again) if plan.work]
    todo = _pending(repository, further, force=False)
    return _carry_out(repository, further, todo, partial(_run, repository, study=study))


def _records(repository: Repository, study: Study, plans: Sequence[Plan]) -> list[StudyRecord]:
    recorder = AnalysisRecorder(study, repository)
    for plan in plans:
        layers = {cell.slot.layer for cell in _every_cell([plan]) if cell.slot.layer is not None}
        for corpus in dict.fromkeys(score.slot.corpus for score in plan.scores):
            scores = [score for score in plan.scores if score.slot.corpus == corpus]
            analysis = plan.analysis.resolved((score.slot, recorder.languages_of(score)) for score in scores)
            recorder.add(analysis, scores, layers)
    return recorder.records()


def _tasks_that_worked(repository: Repository, study: Study, plans: Sequence[Plan]) -> dict[str, dict[str, Any]]:
    """Leave out a column or a metric that cannot work, which would fail each later `analyse` too."""
    worked = {
        plan.analysis.needs.task.casefold()
        for plan in plans
        if any(cell.is_done(repository.path) for cell in plan.scores)
    }
    return {name: table for name, table in study.named_own_tasks.items() if name.casefold() in worked}


def is_finished(repository: Repository, study: Study) -> bool:
    """Whether the store holds all the results that the study asks for."""
    plans, failures = repository.at_one_moment(
        partial(_plan, study=with_columns_declared(repository, study), force=False)
    )
    return not failures and not pending(repository.path, [work for plan in plans for work in plan.work])


def run_light(repository: Repository, analysis: Analysis, work: list[Work], force: bool = False) -> list[str]:
    """For work too light to start workers for. Returns what failed."""
    plans = [Plan(analysis, work)] if work else []
    todo = _pending(repository, plans, force)
    with _in_use(repository, plans, todo):
        return _carry_out(repository, plans, todo, lambda todo: list(filter(None, run_here(repository.path, todo))))


def _plan(repository: Repository, study: Study, force: bool) -> tuple[list[Plan], list[str]]:
    """The plans that have work, and why any could not be made."""
    plans, failures = [], []
    for corpus in study.chosen_corpora():
        selection = Selection(repository, study, corpus)
        for analysis in cast(list[Analysis], study.analyses(corpus)) or _by_default(selection):
            if analysis.command != "analyse":
                continue
            try:
                if not force and (later := _later_version(repository, analysis)):
                    raise ProbestoreError(
                        f"The store holds {analysis.name} results of version {later}, and this is version "
                        f"{analysis.version}. Upgrade it, or pass --force to replace them."
                    )
                analysis = analysis.for_selection(selection)
                plans.append(Plan(analysis, _unmixed(selection, list(analysis.plan(selection)))))
            except ProbestoreError as error:
                selection.failures.append(str(error))
        failures += selection.failures
    plans = [plan for plan in plans if plan.work]
    _refuse_rivals(plans)
    return plans, failures


def _unmixed(selection: Selection, planned: list[Work]) -> list[Work]:
    """Leave out a model if the plan would take several sets of weights for it, as an unlisted name can have."""
    read = {name for work in planned for cell in work.cells for name in cell.inputs}
    for own in by(selection.stored(lambda group: group.fingerprint in read), "model"):
        versions = by(own, "weights")
        if len(versions) > 1:
            places = (listing((f"{g.corpus} {g.language} {g.split}" for g in same), 3) for same in versions)
            selection.failures.append(
                f"The name {own[0].model} stands for different weights in: {'; and in: '.join(places)}. Extract it "
                "again with the weights that you mean, which sets the others aside."
            )
            mixed = {group.fingerprint for group in own}
            planned = [work for work in planned if all(mixed.isdisjoint(cell.inputs) for cell in work.cells)]
    return planned


def _by_default(selection: Selection) -> list[Analysis]:
    """With no task named: the papers' analyses, and the study's own, wherever the store allows."""
    chosen, failure = [], None
    for unset in cast(list[Analysis], selection.study.every_analysis()):
        try:
            analysis = selection.study.configured(unset)
            if analysis.runs_by_default(selection):
                chosen.append(analysis)
        except ProbestoreError as error:
            failure = failure or error
    if not chosen:
        raise failure or ProbestoreError("The store holds nothing to analyse. Run `probestore extract` first.")
    return chosen


def _later_version(repository: Repository, analysis: Analysis) -> int | None:
    """The version of the stored results, if some are from a later one than the analysis is."""
    if all(entry.result.version <= analysis.version for entry in repository.every_result(analysis.name)):
        return None
    newest = max((entry.result.version for entry in repository.whole_results(analysis.name)), default=0)
    return newest if newest > analysis.version else None


def _refuse_rivals(plans: Sequence[Plan]) -> None:
    """A slot shows one cell, so two that were planned for it would hide each other."""
    holders: dict[tuple[str, str], Analysis] = {}
    for plan in plans:
        addresses: dict[str, str] = {}
        for cell in plan.scores:
            if addresses.setdefault(cell.slot.digest, cell.address) != cell.address:
                raise ProbestoreError(
                    f"Two cells of {cell.task} would overwrite each other at {listing(cell.slot.values.values())}. "
                    "Give their slots a dimension that tells them apart."
                )
            if holders.setdefault((plan.analysis.name, cell.slot.digest), plan.analysis) != plan.analysis:
                raise ProbestoreError(
                    f"Two analyses named {plan.analysis.name} would overwrite each other's results. Give each its own "
                    "name, or make the setting in which they differ a Dimension."
                )


def _pending(repository: Repository, plans: Sequence[Plan], force: bool) -> dict[str, Pending]:
    return pending(repository.path, [work for plan in plans for work in plan.work], force)


def _every_cell(plans: Sequence[Plan]) -> list[Result]:
    return list({cell.address: cell for plan in plans for work in plan.work for cell in work.every_cell()}.values())


def _in_use(repository: Repository, plans: Sequence[Plan], todo: Mapping[str, Pending]) -> AbstractContextManager[None]:
    """Keep other commands from deleting what the plans read, if there is anything to compute."""
    return repository.using(results=_every_cell(plans)) if todo else nullcontext()


def _carry_out(
    repository: Repository,
    plans: Sequence[Plan],
    todo: Mapping[str, Pending],
    run: Callable[[Mapping[str, Pending]], list[str]],
) -> list[str]:
    """Run what is left to do, and return what failed. All that was planned is then shown, even if it was set aside."""
    busy = {cell.task for entry in todo.values() for cell in entry.cells}
    with repository.writing(Update(results=_every_cell(plans)), announce=False) as writer:
        if todo:
            writer.prepare()
        # Declarations come first, so that no result is without one. A plug-in's is always brought up to date, so that
        # a new title or view needs no new scores. So is a probing task's, whose leading metric follows its settings.
        for analysis in (plan.analysis for plan in plans):
            if analysis.name in busy or analysis.recognised_by or not registry.is_built_in(analysis):
                writer.declare(analysis.declaration)
        return run(todo)


def _run(repository: Repository, todo: Mapping[str, Pending], study: Study) -> list[str]:
    if not todo:
        return []
    for notice in dict.fromkeys(entry.work.notice for entry in todo.values() if entry.work.notice):
        say(notice)
    count = sum(len(entry.cells) for entry in todo.values())
    description = "Analysing 1 cell" if count == 1 else f"Analysing {count} cells"
    if study.workers != 0:
        from probestore.analysis.engine import dask_workers

        return dask_workers.run(repository.path, todo, description, study.workers, study.scheduler)
    # Threads are limited only in libraries that are loaded, and this one loads all that scikit-learn uses.
    import sklearn.cluster  # noqa: F401

    failures = []
    try:
        with progress(description, len(todo)) as advance:
            for failure in run_here(repository.path, todo):
                failures += [failure] if failure else []
                advance(1)
    finally:
        clear_leftovers()
    return failures


def planned_rows(repository: Repository, plans: Sequence[Plan], best: bool, each_pooling: bool = False) -> pd.DataFrame:
    """Of the planned slots, and of the same ones under other probes, which are there to be compared."""
    declaration = repository.declaration(plans[0].analysis.name)
    asked = {cell.slot.without("probe").digest for plan in plans for cell in plan.scores}
    entries = [entry for entry in repository.scores(declaration.name) if entry.slot.without("probe").digest in asked]
    # With fewer seeds or baselines than the store shows, what was asked for is not what is shown.
    planned = {cell.slot.digest: cell for plan in plans for cell in plan.scores}
    has_wider = False
    for position, entry in enumerate(entries):
        wanted = planned.get(entry.slot.digest, entry.result)
        if wanted.address != entry.result.address:
            entries[position] = wanted.stored(repository.path)
            has_wider = True
    if has_wider:
        say(f"The store also holds {declaration.name} with more seeds or baselines, as `results` and the report show.")
    if not entries:
        raise ProbestoreError(f"The plan of {declaration.name} gave no current cell of scores. Check their inputs.")
    return score_table(entries, declaration, best, each_pooling=each_pooling)
