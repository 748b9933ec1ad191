"""Computes the results of finished models and languages in the background, while `run` extracts the others.

This only gives `analyse` a head start. That still plans the whole study afterwards, computes what is missing, and
reports any failure. So nothing here gives a warning or an error, and whatever is in doubt is left to it.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from probestore.analysis.base import Analysis
from probestore.analysis.engine import dask_workers, fingerprints
from probestore.analysis.engine.analysing import declare_analyses
from probestore.analysis.engine.analysis_plans import Plan, all_work, plan_study
from probestore.analysis.engine.stored_columns import with_columns_declared
from probestore.analysis.engine.work import Pending, Work, find_pending
from probestore.common.messages import counted, quietly, say
from probestore.core.settings.study import Study
from probestore.store.records import SAMPLED, SCORES, is_baseline_name
from probestore.store.repository import Repository


class HeadStart:
    """Workers that take results as their vectors come in."""

    def __init__(self, repository: Repository, queue: dask_workers.TaskQueue) -> None:
        self._repository = repository
        self._queue = queue
        self._addresses: set[str] = set()  # Of the results that have been handed to the workers.
        self._notices: set[str] = set()

    @property
    def has_work(self) -> bool:
        """Whether any result has been handed to the workers."""
        return bool(self._addresses)

    def add(self, study: Study, has_baselines: bool) -> None:
        """Start on the results of a study that is narrowed to one model, and to languages that it has finished.

        Until the model's baselines are extracted too, its probes are fitted, but nothing is scored.
        """
        with suppress(Exception):  # A user's analysis can raise anything, and must not stop the extraction.
            plans = self._plan_silently(study)
            planned = all_work(plans) if has_baselines else list(_list_fits_of_model(all_work(plans)))
            todo = self._keep_what_fits(find_pending(self._repository.path, planned))
            if not todo:
                return
            with self._repository.writing(announce=False) as writer:
                declare_analyses(writer, plans, todo)
            self._queue.submit(todo)
            for pending in todo.values():
                self._addresses.update(result.address for result in pending.results)
                self._say_once(pending.work.notice)

    def finish(self) -> None:
        """Wait until the workers have done all that they were given."""
        if self.has_work:
            self._queue.wait(f"Computing {counted(len(self._addresses), 'result')}")

    def _plan_silently(self, study: Study) -> list[Plan]:
        # Each note on a user's unversioned code is given once in a call, and must not be used up in silence.
        call = replace(fingerprints.current_call(), explained=set())
        with quietly(True, with_warnings=False), fingerprints.running_call(call):
            study = with_columns_declared(self._repository, study)
            plan = partial(plan_study, study=study, force=False, is_wanted=_needs_one_model_and_language)
            plans, _ = self._repository.at_one_moment(plan)
        return plans

    def _keep_what_fits(self, todo: Mapping[str, Pending]) -> dict[str, Pending]:
        """Return the work that fits in a worker's memory, as all the work that it needs does."""
        fitting: dict[str, Pending] = {}
        for key, pending in todo.items():
            task_bytes = pending.work.memory + pending.work.leaves
            if task_bytes <= self._queue.max_task_bytes and all(need in fitting for need in pending.needs):
                fitting[key] = pending
        return fitting

    def _say_once(self, notice: str) -> None:
        if notice and notice not in self._notices:
            self._notices.add(notice)
            say(notice)


@contextmanager
def start_workers(repository: Repository, workers: int | None, memory: int) -> Iterator[HeadStart | None]:
    """Start local workers in `memory` bytes, and yield their `HeadStart`, or None if that is too little."""
    with dask_workers.start_in_background(repository.path, workers, memory) as queue:
        yield HeadStart(repository, queue) if queue else None


def _needs_one_model_and_language(analysis: Analysis) -> bool:
    return not analysis.spans_languages and not analysis.spans_models


def _list_fits_of_model(planned: Iterable[Work]) -> Iterator[Work]:
    """Yield the work, among all that `planned` needs, that no baseline can change: the model's own probes."""
    for work in planned:
        for needed in work.needs:
            result = needed.cells[0]
            is_fit = not needed.needs and result.part not in (SCORES, SAMPLED)
            if is_fit and not is_baseline_name(result.slot.model):
                yield needed
        yield from _list_fits_of_model(work.needs)
