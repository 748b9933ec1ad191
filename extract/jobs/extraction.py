"""The `extract` command from start to end: plan the jobs, check them, run them, and publish their vectors.

A *job* is one pass of a model, or of a baseline, over one split. It gives a *group* of vectors for each pooling. Only
what the store lacks is computed. New weights or text under a stored name *set aside* the old vectors and results: those
are hidden, but kept until `prune`. `import_vectors` and `run --discard-vectors` also work through `Extraction`.

- The *store* is the folder of vectors and results, which a `Repository` reads and writes.
- It shows only the *current* version of each model and text. To *activate* a version is to make it the current one.
- To *publish* a group is to mark it as complete.
- A *study* is the run's settings.
- A *baseline* is an untrained network that a model is compared with, such as the model's copy with random weights.
- A job's *extractor* is its model or baseline before loading, and its *unit* is what gets a vector: a word or sentence.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import chain
from typing import Any

import pandas as pd

from probestore.common.errors import ProbestoreError, join_names, raise_failures
from probestore.common.messages import progress, say, size_in_words, warn
from probestore.core.resources.models import Model
from probestore.core.settings.column_tasks import as_table
from probestore.core.settings.study import Study, each_once
from probestore.declarations.score_warnings import ScoreWarning, format_warnings
from probestore.extract.corpora.loading import Split, Unavailable, load_corpora
from probestore.extract.jobs import filling, job_precisions, plan_table, rechecking
from probestore.extract.jobs.job import Job, last_missing_layer
from probestore.extract.jobs.mixed_runs import warn_of_other_runs
from probestore.extract.jobs.planner import Planner
from probestore.extract.jobs.runner import explaining_lack_of_memory
from probestore.extract.models.encoder import Advance, Encoder
from probestore.extract.models.loading import freeing
from probestore.extract.models.runtime.precision import starting_precision
from probestore.extract.models.tokenizers.tokenizing import ModelTokenizers
from probestore.store.query import vector_warnings
from probestore.store.records import Change, Group, Update
from probestore.store.repository import Repository, Writer

_REMEDY_FOR_FULL_DISK = (
    "`probestore prune` deletes what is set aside, and `prune --vectors` the vectors whose results you have. Or ask "
    "for less with --layers, --language or --max-train-sentences, or use `run --discard-vectors`."
)
_PLACES_TO_LIST = 4


def extract(study: Study, repository: Repository, dry_run: bool) -> pd.DataFrame:
    """Store the vectors that a study needs and the store lacks, and return the plan. A dry run writes nothing."""
    extraction = Extraction.from_study(study, repository)
    if dry_run:
        extraction.announce()
        plan = extraction.add_memory_columns(extraction.plan(extraction.jobs))
        return extraction.add_failed_rows(plan)
    return extraction.run_all()


class Extraction:
    """A study's jobs, which are planned once, and then run all together or a few at a time.

    A model that fails does not stop the others. Its error is kept until `raise_failures`.

    Attributes
    ----------
    jobs_by_model
        Each model's jobs, with those of its baselines.
    jobs
        All the jobs. A baseline's job that several models share is listed once.
    failures
        The error of each model that has failed, by its name.
    names_by_argument
        For each `--model` that the user gave, the names of its models. A training run's folder stands for all
        its checkpoints.
    """

    def __init__(
        self,
        study: Study,
        repository: Repository,
        splits: Sequence[Split],
        unavailable: Unavailable,
        jobs_by_model: dict[str, list[Job]],
    ) -> None:
        """`splits` are those that were read. `unavailable` has the error of each corpus and language that was not."""
        self.study = study
        self.repository = repository
        self.jobs_by_model = jobs_by_model
        self.jobs = merge_jobs(jobs_by_model.values())
        self.failures: dict[str, str] = {}
        self.names_by_argument: list[list[str]] = []
        self._splits = splits
        self._unavailable = unavailable
        self._models_by_name: dict[str, Model] = {}
        self._activated: set[tuple[str, str]] = set()  # Each (model, corpus) that has been made current.
        self._has_rechecked = False

    @classmethod
    def from_study(cls, study: Study, repository: Repository, temporary: bool = False) -> "Extraction":
        """Read a study's corpora, and plan its models' jobs. `temporary` vectors may be deleted once analysed."""
        models_by_argument = study.named_models()
        models = each_once(models_by_argument)
        splits, unavailable = load_corpora(study)
        planner = Planner(repository, study, splits, temporary)
        jobs_by_model = {}
        failures = {}
        for number, model in enumerate(models):
            try:
                jobs_by_model[model.name] = list(planner.jobs(model, number))
            except ProbestoreError as error:
                failures[model.name] = str(error)
        jobs_by_model = job_precisions.mark_fp32_jobs(jobs_by_model, models, repository)
        extraction = cls(study, repository, splits, unavailable, jobs_by_model)
        extraction._models_by_name = {model.name: model for model in models}
        for name, failure in failures.items():
            extraction._record_failure(name, failure)
        if study.models:  # Otherwise the user gave no `--model`.
            for argument_models in models_by_argument:
                extraction.names_by_argument.append([model.name for model in argument_models])
        return extraction

    def run_all(self) -> pd.DataFrame:
        """Check and run all the jobs, and return the plan. Any failures are raised at the end."""
        plan = self.check()
        self.run(self.jobs)
        self.say_what_is_stored(plan)
        self.raise_failures()
        return plan

    def check(self) -> pd.DataFrame:
        """Do all that must come before the first write, and return the plan."""
        self.recheck()
        plan = self.plan(self.jobs)
        self.require_feasible(plan)
        self.announce()
        return plan

    def say_what_is_stored(self, plan: pd.DataFrame) -> None:
        """Tell the user how much of a plan that has run was new, unless some of it failed."""
        if self.jobs and not self.failures:
            if (plan["state"] == plan_table.STORED).all():
                say(f"All of it is in {self.repository} already.")
            else:
                say(f"Stored {size_in_words(plan['bytes'].sum())} in {self.repository}.")

    # The plan.

    def plan(self, jobs: Sequence[Job]) -> pd.DataFrame:
        """Return a table with a row for each of the jobs: its size, and whether it is stored."""
        return plan_table.describe_jobs(jobs, self.repository, self._has_rechecked)

    def add_memory_columns(self, plan: pd.DataFrame) -> pd.DataFrame:
        """Return a plan with the device, the memory and the temporary disk of each model that has work to do."""
        return plan_table.add_memory_columns(plan, self.jobs, self.repository)

    def add_failed_rows(self, plan: pd.DataFrame) -> pd.DataFrame:
        """Return a plan with rows for the models and corpora that could not be looked up, and warn of each."""
        rows = plan_table.rows_for_failed_models(self.failures, self._splits)
        rows += plan_table.rows_for_failed_corpora([*self.jobs_by_model, *self.failures], list(self._unavailable))
        for message in dict.fromkeys(self._failure_messages()):
            warn(message)
        return plan_table.append_rows(plan, rows)

    # Before anything is written.

    def recheck(self) -> None:
        """Compare doubtful stored vectors, such as those that older extraction code made, with a few recomputed rows.

        A model that cannot be checked is recorded as failed, and its stored vectors are left as they are.
        """
        for name, jobs in _group_by_extractor(self.jobs).items():
            with self._catching_failure_of(name):
                rechecking.recheck_groups(jobs, self.repository)
        self.jobs = [job for job in self.jobs if job.extractor.name not in self.failures]
        self._has_rechecked = True

    def require_feasible(self, plan: pd.DataFrame) -> None:
        """Raise now if a plan would be stopped later by a missing device, or by a full or read-only disk."""
        if self.study.device != "auto" and (plan["state"] == plan_table.TO_DO).any():
            from probestore.extract.models.hardware import choose_device  # This imports torch.

            choose_device(self.study.device)
        self.repository.require_writable()
        lack_of_space = self.repository.describe_space_shortage(int(plan["bytes"].sum()))
        if lack_of_space:
            raise ProbestoreError(f"{lack_of_space} {_REMEDY_FOR_FULL_DISK}")

    def announce(self) -> list[Change]:
        """Tell the user which stored vectors and results the jobs will set aside, and return those changes."""
        update = self._update_for(self.jobs)
        changes = [*self.repository.find_changes(update), *self._changes_of_method()]
        self.repository.announce(changes)
        # This warns if the checkpoints of two training runs seem to be stored under one run's name.
        warn_of_other_runs(self.repository, update.models)
        return changes

    def _update_for(self, jobs: Sequence[Job]) -> Update:
        """Return the models, splits and tasks that some jobs make current in the store.

        A corpus's splits change together, so the result includes all the splits of the jobs' corpora.
        """
        models = {job.extractor.name: job.extractor.weights for job in jobs if job.extractor.weights}
        corpora = {job.split.corpus for job in jobs}
        splits = [split for split in self._splits if split.corpus in corpora]
        return Update(models, splits, tasks=self.study.own_tasks | self.study.named_own_tasks | self.column_tasks)

    @property
    def column_tasks(self) -> dict[str, dict[str, Any]]:
        """The `[task.NAME]` table of each task that is only a column's name, which the user or the corpus gave."""
        tables: dict[str, dict[str, Any]] = {}
        for split in self._splits:
            tables |= {task.name: as_table(task) for task in split.tasks if task.is_column}
        return tables

    def _changes_of_method(self) -> Iterator[Change]:
        """Yield the changes that replace stored vectors although their weights and text are the same.

        The method that has changed is either the version of the extraction code or the precision, such as fp16.
        """
        shown_fingerprints = {group.fingerprint for group in self.repository.groups()}  # A hash identifies each group.
        for model_name, jobs in self.jobs_by_model.items():
            replaced = [group for group in self._groups_replaced_by(jobs) if group.fingerprint in shown_fingerprints]
            # Until `recheck` has run, it may yet show that the stored vectors are right and need no replacing.
            awaits_check = not self._has_rechecked and any(job.groups_to_recheck(self.repository) for job in jobs)
            # A group is outdated if an earlier version of the extraction code made it.
            outdated = [group for group in replaced if group.is_outdated]
            if outdated:
                cause = f"Vectors that an earlier version of extraction made for {model_name} are made again"
                # The second argument is the flag that would keep both old and new vectors. Outdated ones have none.
                yield Change(cause, "", outdated, awaits_check=awaits_check)
            in_other_precision = [group for group in replaced if not group.is_outdated]
            if in_other_precision:
                before = join_names(group.provenance.precision for group in in_other_precision)
                cause = f"{model_name} is now taken at another precision ({jobs[0].precision}; before, {before})"
                yield Change(cause, "--model NEW_NAME=MODEL", in_other_precision, awaits_check=awaits_check)

    def _groups_replaced_by(self, jobs: Sequence[Job]) -> Iterator[Group]:
        """Yield the stored groups of the same weights and text that the jobs' groups will take the place of."""
        for job in jobs:
            for writer in job.writers(self.repository):
                yield from writer.later_rivals()  # They differ in precision or in the version of extraction.

    # Running.

    def run(self, jobs: Sequence[Job], after_job: Callable[[Job], None] = lambda job: None) -> None:
        """Run some of the jobs, one model after another. `after_job` gets each once its vectors are published."""
        for name, jobs_of_model in _group_by_extractor(jobs).items():
            with self._catching_failure_of(name):
                self._run_model(jobs_of_model, after_job)
        freeing.free_networks()
        ModelTokenizers.release_last_used()
        _warn_of_tokenisation(jobs, self.repository)

    def _run_model(self, jobs: list[Job], after_job: Callable[[Job], None]) -> None:
        """Run the jobs of one model or baseline. It is loaded only if one of them lacks vectors."""
        keys = [job.key for job in jobs]
        missing_words = [filling.count_missing_words(job, job.writers(self.repository)) for job in jobs]
        unfinished = [job for job, words in zip(jobs, missing_words, strict=True) if words]
        if not unfinished:  # The vectors may still be set aside, as when the user goes back to earlier weights.
            # Meanwhile, other commands wait before they delete these jobs' vectors.
            with self.repository.using(passes=keys):
                for job in jobs:
                    self._run_job(job, encoder=None, advance=lambda words: None)
                    after_job(job)
            return

        extractor = jobs[0].extractor
        encoder = extractor.load(last_missing_layer(jobs, self.repository), starting_precision(self.study.precision))
        precision_by_unit = job_precisions.choose_precisions(encoder, unfinished, self.repository)
        # The hidden states that a model returns may differ in number or width from what its configuration says.
        measured_info = replace(extractor.model_info, depth=encoder.depth, dim=encoder.dim)
        extractor = replace(extractor, model_info=measured_info)
        # Start with the unit whose precision is loaded, since a change of precision loads the model again.
        units = list(dict.fromkeys(job.split.unit for job in jobs))
        units.sort(key=lambda unit: precision_by_unit.get(unit) != encoder.machine.precision)
        with (
            self.repository.using(passes=keys),
            progress(f"{extractor.activity} {extractor.name}", sum(missing_words)) as advance,
        ):
            for unit in units:
                if unit in precision_by_unit:
                    encoder.set_precision(precision_by_unit[unit])
                for job in jobs:
                    if job.split.unit == unit:
                        self._run_job(replace(job, extractor=extractor), encoder, advance)
                        after_job(job)
        encoder.close()

    def _run_job(self, job: Job, encoder: Encoder | None, advance: Advance) -> None:
        """Lock a job's vectors, compute any that are missing, and publish them."""
        with self._writing(job) as store_writer:
            # Look again under the lock, since another process may have written or deleted vectors meanwhile.
            writers = job.writers(self.repository)
            if any(writer.missing_layers() for writer in writers):
                if encoder is None:  # Nothing was missing before the lock was taken, so the model was not loaded.
                    last_layer = last_missing_layer([job], self.repository)
                    encoder = job.extractor.load(last_layer, starting_precision(job.precision))
                writers = filling.fill_job(job, self.repository, encoder, advance)
            store_writer.activate_names()  # Makes the model, text and labels current.
            # A group names the settings files of the runs that made it. Write this job's only if a group refers to it.
            if any(job.settings_name in writer.group.settings for writer in writers):
                store_writer.record_settings(job.settings_name, job.recorded_settings)
            for writer in writers:
                if not writer.is_published(job.extractor.training):
                    writer.publish(job.extractor.training)

    def activate(self, job: Job) -> None:
        """Make a job's model, text and labels current, without computing any vectors.

        `run --discard-vectors` calls this for a job that it need not run, even if its vectors have been deleted.
        """
        with self._writing(job):
            pass  # Leaving the block makes them current.

    @contextmanager
    def _writing(self, job: Job) -> Iterator[Writer]:
        """Lock a job's vectors. By the end of the block, its model and corpus are current, and its table is stored."""
        model_and_corpus = (job.extractor.name, job.split.corpus)
        update = Update() if model_and_corpus in self._activated else self._update_for_first_write(job)
        with self.repository.writing(replace(update, tables=[job.split]), announce=False, vectors=job.key) as writer:
            yield writer
        self._activated.add(model_and_corpus)

    def _update_for_first_write(self, job: Job) -> Update:
        """Return what becomes current with a model's first job on a corpus. `import_vectors` overrides this."""
        return self._update_for([job])

    # Failures.

    @contextmanager
    def _catching_failure_of(self, model_name: str) -> Iterator[None]:
        """Record a model's failure in the block and carry on, so that the other models still run."""
        try:
            with explaining_lack_of_memory(model_name):
                yield
        except ProbestoreError as error:
            self._record_failure(model_name, str(error))

    def _record_failure(self, model_name: str, message: str) -> None:
        """Keep a model's error or, for two kinds of model, leave the model out with a warning.

        One is a checkpoint whose folder has been deleted, as transformers' Trainer does while it runs. The other is a
        base model that the user never listed, and that only stands as a series's step 0.
        """
        model = self._models_by_name.get(model_name)
        if model and (model.is_deleted or model.base_of):
            reason = ", as its folder has been deleted meanwhile." if model.is_deleted else f". {message}"
            warn(f"{model_name} is left out{reason}")
            self.jobs_by_model.pop(model_name, None)
            self.jobs = merge_jobs(self.jobs_by_model.values())
        else:
            self.failures[model_name] = message

    def _failure_messages(self) -> list[str]:
        return [*self._unavailable.values(), *self.failures.values()]

    def raise_failures(self) -> None:
        """Raise one error for all the corpora and models that have failed, if any has."""
        raise_failures(self._failure_messages(), "These are missing; all else is stored:")


def merge_jobs(job_lists: Iterable[Sequence[Job]]) -> list[Job]:
    """Join several models' jobs. Models that share a baseline share its job, unless they want different poolings.

    Of equal jobs the last is kept. A twin (a model's copy with random weights) is built from that model's folder, and
    transformers' Trainer deletes the earliest checkpoints first. So the last one's folder is the likeliest to remain.
    """
    job_by_key = {}
    for job in chain.from_iterable(job_lists):
        job_by_key[job.key, tuple(job.poolings)] = job
    return list(job_by_key.values())


def _group_by_extractor(jobs: Sequence[Job]) -> dict[str, list[Job]]:
    """Return the jobs by the name of their model or baseline."""
    jobs_by_name: dict[str, list[Job]] = {}
    for job in jobs:
        jobs_by_name.setdefault(job.extractor.name, []).append(job)
    return jobs_by_name


def _warn_of_tokenisation(jobs: Sequence[Job], repository: Repository) -> None:
    """Warn of faults in how the jobs' text was tokenised, such as many unknown tokens.

    Each kind of fault gets one warning, which describes the worst model and language, and lists the others.
    """
    keys = {job.key for job in jobs if not job.extractor.baseline and not job.single_text}
    warnings_by_code: dict[str, dict[str, ScoreWarning]] = {}
    for group in repository.groups_of({key.model for key in keys}):
        if group.pass_key not in keys:
            continue
        place = f"{group.model} on {group.corpus} {group.language}"
        for warning in vector_warnings(group.counts, group.unit, group.pooling):
            warnings_by_code.setdefault(warning.code, {})[place] = warning
    for warning_by_place in warnings_by_code.values():
        # A warning's "share" is the proportion of the text that has the fault.
        worst, *others = sorted(warning_by_place, key=lambda place: -warning_by_place[place].fields["share"])
        message = f"{worst}: {format_warnings([warning_by_place[worst]])}."
        if others:
            message += f" The same holds, at most as much, for {join_names(others, _PLACES_TO_LIST)}."
        warn(message)
