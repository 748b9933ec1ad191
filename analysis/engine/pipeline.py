"""`analyse` from start to end: choose the analyses, plan their cells, run what is missing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

import pandas as pd

from probestore.analysis.base import Analysis
from probestore.analysis.engine.selection import Selection
from probestore.analysis.engine.work import Pending, Work, pending, run_here
from probestore.errors import ProbestoreError, listing, raise_failures
from probestore.messages import progress, say
from probestore.store import cells, declarations, results
from probestore.store import root as store_root
from probestore.store.cells import SCORES, Cell
from probestore.store.index import Index
from probestore.studies import registry
from probestore.studies.study import Study


@dataclass(frozen=True)
class Plan:
    analysis: Analysis
    work: list[Work]

    @property
    def scores(self) -> list[Cell]:
        own = (cell for work in self.work for cell in work.cells if cell.task == self.analysis.name)
        return [cell for cell in own if cell.part == SCORES]


def analyse(index: Index, study: Study, force: bool) -> dict[str, pd.DataFrame]:
    """For each analysis, the best rows of what the study asked for."""
    plans, failures = [], []
    for corpus in study.chosen_corpora():
        selection = Selection(index, study, corpus)
        for analysis in cast(list[Analysis], study.analyses(corpus)) or _by_default(selection):
            if analysis.command != "analyse":
                continue
            try:
                if not force and (later := _later_version(index, analysis)):
                    raise ProbestoreError(
                        f"The store holds {analysis.name} results of version {later}, and this is version "
                        f"{analysis.version}. Upgrade it, or pass --force to replace them."
                    )
                plans.append(Plan(analysis, list(analysis.plan(selection))))
            except ProbestoreError as error:
                selection.failures.append(str(error))
        failures += selection.failures
    plans = [plan for plan in plans if plan.work]
    _refuse_rivals(plans)
    todo = _prepare(index, plans, force)
    if plans and not todo:
        say("Every cell is in the store already.")
    failures += _run(index, todo, study)
    for analysis in cast(list[Analysis], study.every_analysis()):
        if (work := analysis.refresh(index)) and not _later_version(index, analysis):
            failures += run_light(index, analysis, work, force)
    raise_failures(failures, "These failed; all other results are stored:")
    names = dict.fromkeys(plan.analysis.name for plan in plans)
    return {name: _best_rows(index, [plan for plan in plans if plan.analysis.name == name]) for name in names}


def run_light(index: Index, analysis: Analysis, work: list[Work], force: bool = False) -> list[str]:
    """For work too light to start workers for. Returns what failed."""
    todo = _prepare(index, [Plan(analysis, work)] if work else [], force)
    return list(filter(None, run_here(index.path, todo)))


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


def _later_version(index: Index, analysis: Analysis) -> int | None:
    """The version of the stored results, if some are from a later one than the analysis is."""
    newest = cells.newest_version(index.path, analysis.name)
    return newest if newest > analysis.version else None


def _refuse_rivals(plans: Sequence[Plan]) -> None:
    """A slot holds one cell, so two that were planned for it would overwrite each other."""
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


def _prepare(index: Index, plans: Sequence[Plan], force: bool) -> dict[str, Pending]:
    """The work that is left. The declarations of its analyses are stored first, so that no cell is without one."""
    todo = pending(index.path, [work for plan in plans for work in plan.work], force)
    if todo:
        store_root.create(index.path)
    busy = {cell.task for entry in todo.values() for cell in entry.cells}
    for analysis in (plan.analysis for plan in plans):
        # A plug-in's is always brought up to date, so that a new title or view needs no new scores.
        if analysis.name in busy or not registry.is_built_in(analysis):
            declarations.write(index.path, analysis.declaration)
    return todo


def _run(index: Index, todo: Mapping[str, Pending], study: Study) -> list[str]:
    if not todo:
        return []
    for notice in dict.fromkeys(entry.work.notice for entry in todo.values() if entry.work.notice):
        say(notice)
    count = sum(len(entry.cells) for entry in todo.values())
    description = "Analysing 1 cell" if count == 1 else f"Analysing {count} cells"
    if study.workers != 0:
        from probestore.analysis.engine import dask_workers

        return dask_workers.run(index.path, todo, description, study.workers, study.scheduler)
    # Threads are limited only in libraries that are loaded, and this one loads all that scikit-learn uses.
    import sklearn.cluster  # noqa: F401

    failures = []
    with progress(description, len(todo)) as advance:
        for failure in run_here(index.path, todo):
            failures += [failure] if failure else []
            advance(1)
    return failures


def _best_rows(index: Index, plans: Sequence[Plan]) -> pd.DataFrame:
    """Of the planned slots, and of the same ones under other probes, which are there to be compared."""
    declaration = index.declaration(plans[0].analysis.name)
    asked = {cell.slot.without("probe").digest for plan in plans for cell in plan.scores}
    entries = [entry for entry in index.cells(declaration.name) if entry.slot.without("probe").digest in asked]
    if not entries:
        raise ProbestoreError(f"The plan of {declaration.name} gave no current cell of scores. Check their inputs.")
    return results.scores(entries, declaration, best=True)
