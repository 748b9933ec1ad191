"""`run` on a GPU: while the device extracts one language, the CPU's cores probe those that are finished.

A `Job` is one pass of one model over one split. A *part* is one model on one language of a corpus. A model's
*baselines*, such as its copy with random weights, run after it and are probed beside it.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from probestore.common import host_memory
from probestore.common.errors import ProbestoreError
from probestore.common.messages import quietly
from probestore.core.settings.study import Study
from probestore.extract.jobs import plan_table
from probestore.extract.jobs.extraction import Extraction
from probestore.extract.jobs.job import Job
from probestore.store.records import PassKey
from probestore.store.repository import Repository

if TYPE_CHECKING:
    from probestore.analysis.engine.head_start import HeadStart

_LEAST_BYTES_FOR_EXTRACTION = 2_000_000_000  # Also taken for a quantised model, whose size only loading tells.
_MAX_SHARE_OF_TIME_TO_PLAN = 0.1  # The device waits while results are planned, which takes longer in a large store.


class _Part(NamedTuple):
    model: str
    corpus: str
    language: str


class OverlappingExtraction:
    """Runs an extraction, and starts on the analysis meanwhile if the model leaves the cores idle.

    `load_analysis_study` gives the study with the settings for `analyse`.

    Attributes
    ----------
    has_computed
        Whether `run` has computed any results.
    """

    def __init__(self, load_analysis_study: Callable[[], Study]) -> None:
        self._load_analysis_study = load_analysis_study
        self.has_computed = False

    def run(self, extraction_study: Study, repository: Repository) -> None:
        """Store the missing vectors. Failures are raised at the end, once the workers have finished."""
        extraction = Extraction.from_study(extraction_study, repository)
        plan = extraction.check()
        study = self._find_study_for_local_workers() if _leaves_cores_idle(extraction, plan) else None
        with ExitStack() as stack:
            head_start = stack.enter_context(_start_workers(extraction, plan, study)) if study else None
            if study and head_start:
                tracker = _PartTracker(extraction, study, head_start)
                extraction.run(extraction.jobs, tracker.note_finished)
                extraction.say_what_is_stored(plan)
                tracker.hand_over()
                head_start.finish()
                self.has_computed = head_start.has_work
            else:
                extraction.run(extraction.jobs)
                extraction.say_what_is_stored(plan)
        extraction.raise_failures()

    def _find_study_for_local_workers(self) -> Study | None:
        """Return the analysis's study, or None if it has no local workers, or has a fault for `analyse` to report."""
        with suppress(ProbestoreError), quietly(True, with_warnings=False):
            study = self._load_analysis_study()
            if study.workers != 0 and not study.scheduler:
                return study
        return None


@contextmanager
def _start_workers(extraction: Extraction, plan: pd.DataFrame, study: Study) -> Iterator["HeadStart | None"]:
    """Start workers in the memory that the extraction leaves free, and yield None if that is too little."""
    from probestore.analysis.engine.head_start import start_workers  # Dask takes long to import.

    with quietly(True, with_warnings=False):  # A model that cannot be measured says why when it loads.
        host_bytes = extraction.add_memory_columns(plan)["host_bytes"].dropna()
    extraction_bytes = int(max([_LEAST_BYTES_FOR_EXTRACTION, *host_bytes]))
    memory = host_memory.available_memory() - extraction_bytes
    # Other commands wait before they delete vectors that a worker has yet to read.
    in_use = extraction.repository.using(passes=[job.key for job in extraction.jobs])
    with in_use, start_workers(extraction.repository, study.workers, memory) as head_start:
        yield head_start


def _leaves_cores_idle(extraction: Extraction, plan: pd.DataFrame) -> bool:
    """Return whether a checkpoint has work to do on a GPU. On a CPU, probes would only take the model's cores."""
    unfinished = set(plan["model"][plan["state"] != plan_table.STORED])
    has_checkpoint = any(job.extractor.estimate_memory and job.extractor.name in unfinished for job in extraction.jobs)
    # Under --shard, another process has some of each part's splits.
    return has_checkpoint and not extraction.study.shard and _runs_on_gpu(extraction.study)


def _runs_on_gpu(study: Study) -> bool:
    from probestore.extract.models.hardware import choose_device  # This imports torch.

    return choose_device(study.device).type != "cpu"


class _PartTracker:
    """Follows an extraction's jobs, and hands each part to the workers once its vectors are stored."""

    def __init__(self, extraction: Extraction, study: Study, head_start: "HeadStart") -> None:
        self._study = study
        self._head_start = head_start
        self._unfinished_jobs: dict[_Part, list[Job]] = {}
        self._parts_by_key: dict[PassKey, list[_Part]] = {}  # A baseline's job may serve several models.
        for model, jobs in extraction.jobs_by_model.items():
            for job in jobs:
                part = _Part(model, job.split.corpus, job.split.language)
                self._unfinished_jobs.setdefault(part, []).append(job)
                self._parts_by_key.setdefault(job.key, []).append(part)
        self._ready: list[_Part] = []
        self._next_planning_time = 0.0

    def note_finished(self, finished: Job) -> None:
        """Cross a job off. A part is ready when its model's jobs are done, and again when its baselines' are."""
        for part in self._parts_by_key[finished.key]:
            jobs = [job for job in self._unfinished_jobs[part] if not _is_same_job(job, finished)]
            self._unfinished_jobs[part] = jobs
            only_baselines_are_left = all(job.extractor.baseline for job in jobs)
            model_has_just_finished = only_baselines_are_left and not finished.extractor.baseline
            if model_has_just_finished or not jobs:
                self._ready.append(part)
        started = time.monotonic()
        if self._ready and started >= self._next_planning_time:
            self.hand_over()
            seconds_taken = time.monotonic() - started
            self._next_planning_time = started + seconds_taken / _MAX_SHARE_OF_TIME_TO_PLAN

    def hand_over(self) -> None:
        """Give the workers all the parts that are ready."""
        languages_by_group: dict[tuple[str, str, bool], list[str]] = {}
        for part in dict.fromkeys(self._ready):
            has_baselines = not self._unfinished_jobs[part]
            languages_by_group.setdefault((part.model, part.corpus, has_baselines), []).append(part.language)
        self._ready.clear()
        for (model, name, has_baselines), languages in languages_by_group.items():
            corpora = [corpus for corpus in self._study.chosen_corpora() if corpus.name == name]
            if len(corpora) == 1:  # A corpus that a study lists twice may have other tasks for each language.
                corpus = corpora[0].model_copy(update={"corpus": name, "languages": languages})
                narrowed = self._study.model_copy(update={"models": [model], "corpora": [corpus]})
                self._head_start.add(narrowed, has_baselines)


def _is_same_job(job: Job, other: Job) -> bool:
    return job.key == other.key and job.poolings == other.poolings
