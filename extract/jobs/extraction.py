"""An extraction from start to end."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import astuple, replace

import pandas as pd

from probestore.common.errors import ProbestoreError, listing, raise_failures
from probestore.common.messages import progress, say, size_in_words, warn
from probestore.core.resources.models import Model
from probestore.core.settings.column_tasks import as_table
from probestore.core.settings.study import Study, each_once
from probestore.declarations.score_warnings import ScoreWarning, in_words
from probestore.extract.corpora.loading import Split, Unavailable, load_corpora
from probestore.extract.jobs import filling, job_precisions, rechecking
from probestore.extract.jobs.job import Job, Subject, last_layer, pending_bytes
from probestore.extract.jobs.mixed_runs import warn_of_other_runs
from probestore.extract.jobs.plan import Planner
from probestore.extract.jobs.runner import explaining_lack_of_memory
from probestore.extract.models.encoder import Advance, Encoder
from probestore.extract.models.loading import freeing
from probestore.extract.models.runtime.precision import starting_precision
from probestore.store.query import vector_cautions
from probestore.store.records import IMPORTED, Change, Update
from probestore.store.repository import Repository, Writer

_PLAN_COLUMNS = ["model", "corpus", "language", "split", "unit", "poolings", "layers", "rows", "bytes", "state"]
_MEMORY_COLUMNS = ["device", "device_bytes", "host_bytes", "temporary_bytes"]
_FOR_LACK_OF_SPACE = (
    "`probestore prune` deletes what is set aside, and `prune --vectors` the vectors whose results you have. Or ask "
    "for less with --layers, --language or --max-train-sentences, or use `run --discard-vectors`."
)


def extract(study: Study, repository: Repository, dry_run: bool) -> pd.DataFrame:
    """Store what the study needs and the store lacks. Returns the plan."""
    return carry_out(Extraction.of_models(study, repository), dry_run)


def carry_out(extraction: "Extraction", dry_run: bool = False) -> pd.DataFrame:
    if dry_run:
        extraction.announce()
        return extraction.with_unknowns(extraction.with_memory(extraction.plan(extraction.jobs)))
    extraction.recheck()
    repository, plan = extraction.repository, extraction.plan(extraction.jobs)
    extraction.check(plan)
    extraction.announce()
    extraction.run(extraction.jobs)
    if extraction.jobs and not extraction.failures:
        fresh = (plan["state"] != "stored").any()
        say(
            f"Stored {size_in_words(plan['bytes'].sum())} in {repository}."
            if fresh
            else f"All of it is in {repository} already."
        )
    extraction.raise_failures()
    return plan


class Extraction:
    """A study's jobs, planned once and run together or a few at a time. One model's failure does not stop the rest."""

    def __init__(
        self,
        study: Study,
        repository: Repository,
        splits: Sequence[Split],
        unavailable: Unavailable,
        by_model: dict[str, list[Job]],
    ) -> None:
        """`by_model` has each model's jobs, with those of its baselines."""
        self.study, self.repository, self.by_model = study, repository, by_model
        self._splits, self._unavailable = splits, unavailable
        self.failures: dict[str, str] = {}  # By model.
        self.named: list[list[str]] = []  # For each `--model`, the models that it stands for.
        self._models: dict[str, Model] = {}
        self._activated: set[tuple[str, str]] = set()
        self.jobs = each_job_once(self.by_model.values())
        self._has_rechecked = False

    @classmethod
    def of_models(cls, study: Study, repository: Repository, temporary: bool = False) -> "Extraction":
        named = study.named_models()
        models, (splits, unavailable) = each_once(named), load_corpora(study)
        planner, by_model, failures = Planner(repository, study, splits, temporary), {}, {}
        for offset, model in enumerate(models):
            try:
                by_model[model.name] = list(planner.jobs(model, offset))
            except ProbestoreError as error:
                failures[model.name] = str(error)
        extraction = cls(
            study, repository, splits, unavailable, job_precisions.with_fp32_reasons(by_model, models, repository)
        )
        extraction._models = {model.name: model for model in models}
        for name, failure in failures.items():
            extraction._fail(name, failure)
        extraction.named = [[model.name for model in own] for own in named] if study.models else []
        return extraction

    def plan(self, jobs: Sequence[Job]) -> pd.DataFrame:
        return pd.DataFrame(
            [_describe(job, self.repository, self._has_rechecked) for job in jobs], columns=_PLAN_COLUMNS
        )

    def with_memory(self, plan: pd.DataFrame) -> pd.DataFrame:
        """With the device, the memory and the temporary disk of each model that has work to do."""
        found = {}
        for name in plan["model"][plan["state"] != "stored"].unique():
            jobs = [job for job in self.jobs if job.subject.name == name]
            try:
                if footprint := _footprint(jobs, self.repository):
                    found[name] = footprint
            except ProbestoreError as error:
                warn(f"The memory that {name} needs is unknown. {error}")
        return plan.join(pd.DataFrame.from_dict(found, orient="index", columns=_MEMORY_COLUMNS), on="model")

    def with_unknowns(self, plan: pd.DataFrame) -> pd.DataFrame:
        """With rows for what could not be looked up."""
        rows: list[tuple[object, ...]] = [
            (name, s.corpus, s.language, s.name, s.unit, "", None, len(s.table), None, "model not looked up")
            for name in self.failures
            for s in self._splits
        ]
        rows += [
            (name, *place, "", "", "", None, None, None, "corpus not looked up")
            for name in (*self.by_model, *self.failures)
            for place in self._unavailable
        ]
        for reason in dict.fromkeys([*self._unavailable.values(), *self.failures.values()]):
            warn(reason)
        whole = pd.DataFrame([*plan[_PLAN_COLUMNS].itertuples(index=False), *rows], columns=_PLAN_COLUMNS)
        whole = whole.join(plan.drop(columns=_PLAN_COLUMNS).convert_dtypes())
        return whole.astype(dict.fromkeys(("layers", "rows", "bytes", *_MEMORY_COLUMNS[1:]), "Int64"))

    def recheck(self) -> None:
        """Check the stored vectors that are in doubt. A model that cannot be checked fails, and keeps what it has."""
        for name, jobs in _by_subject(self.jobs).items():
            with self._going_on_past(name):
                rechecking.recheck(jobs, self.repository)
        self.jobs = [job for job in self.jobs if job.subject.name not in self.failures]
        self._has_rechecked = True

    def check(self, plan: pd.DataFrame) -> None:
        """Refuse at once a plan that the device or the disk would stop later."""
        if self.study.device != "auto" and (plan["state"] == "to do").any():
            from probestore.extract.models.hardware import choose_device

            choose_device(self.study.device)
        self.repository.require_writable()
        if lack := self.repository.lack_of_space(int(plan["bytes"].sum())):
            raise ProbestoreError(f"{lack} {_FOR_LACK_OF_SPACE}")

    def announce(self) -> list[Change]:
        """Say what the jobs will set aside."""
        update = self.update_for(self.jobs)
        changes = [*self.repository.changes(update), *self._changes_of_method()]
        self.repository.announce(changes)
        warn_of_other_runs(self.repository, update.models)
        return changes

    def update_for(self, jobs: Sequence[Job]) -> Update:
        """Return the names that some jobs give. A corpus's splits change together, so all of them are among those."""
        models = {job.subject.name: job.subject.weights for job in jobs if job.subject.weights}
        corpora = {job.split.corpus for job in jobs}
        columns = (task for split in self._splits for task in split.tasks if task.is_column)
        tasks = self.study.own_tasks | self.study.named_own_tasks | {task.name: as_table(task) for task in columns}
        return Update(models, [split for split in self._splits if split.corpus in corpora], tasks=tasks)

    def _changes_of_method(self) -> Iterator[Change]:
        """Of vectors that the same weights gave for the same text."""
        shown = {group.fingerprint for group in self.repository.groups()}
        for model, jobs in self.by_model.items():
            writers = [writer for job in jobs for writer in job.writers(self.repository)]
            pairs = [
                (own.group, rival) for own in writers for rival in own.later_rivals() if rival.fingerprint in shown
            ]
            awaits_check = not self._has_rechecked and any(job.doubtful_groups(self.repository) for job in jobs)
            if lost := [rival for _, rival in pairs if rival.is_outdated]:
                what = f"Vectors that an earlier version of extraction made for {model} are made again"
                yield Change(what, "", lost, awaits_check=awaits_check)
            if lost := [rival for _, rival in pairs if not rival.is_outdated]:
                before = listing(group.provenance.precision for group in lost)
                what = f"{model} is now taken at another precision ({jobs[0].precision}; before, {before})"
                yield Change(what, "--model NEW_NAME=MODEL", lost, awaits_check=awaits_check)

    def run(self, jobs: Sequence[Job]) -> None:
        for name, of_subject in _by_subject(jobs).items():
            with self._going_on_past(name):
                self._run_subject(of_subject)
        freeing.free_networks()
        _warn_of_tokens(jobs, self.repository)

    @contextmanager
    def _going_on_past(self, name: str) -> Iterator[None]:
        """Note a model's failure, so that the others still run."""
        try:
            with explaining_lack_of_memory(name):
                yield
        except ProbestoreError as error:
            self._fail(name, str(error))

    def _fail(self, name: str, reason: str) -> None:
        if name in self._models and self._models[name].is_deleted:
            warn(f"{name} is left out, as its folder has been deleted meanwhile.")
            self.by_model.pop(name, None)
            self.jobs = each_job_once(self.by_model.values())
        else:
            self.failures[name] = reason

    def raise_failures(self) -> None:
        failures = [*self._unavailable.values(), *self.failures.values()]
        raise_failures(failures, "These are missing; all else is stored:")

    def _run_subject(self, jobs: list[Job]) -> None:
        efforts = [filling.effort(job, job.writers(self.repository)) for job in jobs]
        unfinished = [job for job, effort in zip(jobs, efforts, strict=True) if effort]
        if not unfinished:
            with self.repository.using(passes=[job.key for job in jobs]):
                for job in jobs:
                    self._run_job(job, None, lambda amount: None)
            return
        subject = jobs[0].subject
        encoder = subject.load(last_layer(jobs, self.repository), starting_precision(self.study.precision))
        precisions = job_precisions.choose_precisions(encoder, unfinished, self.repository)
        measured = _measured(subject, encoder)
        doing = "Importing" if subject.model_info.architecture == IMPORTED else "Extracting"
        # First the unit whose precision is loaded, since another takes a new load.
        units = list(dict.fromkeys(job.split.unit for job in jobs))
        units.sort(key=lambda unit: precisions.get(unit) != encoder.machine.precision)
        with (
            self.repository.using(passes=[job.key for job in jobs]),
            progress(f"{doing} {subject.name}", sum(efforts)) as advance,
        ):
            for unit in units:
                if unit in precisions:
                    encoder.run_in(precisions[unit])
                for job in (job for job in jobs if job.split.unit == unit):
                    self._run_job(replace(job, subject=measured), encoder, advance)

    def _run_job(self, job: Job, encoder: Encoder | None, advance: Advance) -> None:
        with self._writing(job) as store_writer:
            # Planned again under the lock, as another process may have done the work meanwhile.
            writers = job.writers(self.repository)
            if any(writer.missing() for writer in writers):
                last = last_layer([job], self.repository)
                encoder = encoder or job.subject.load(last, starting_precision(job.precision))
                writers = filling.fill(job, self.repository, encoder, advance)
            store_writer.activate_names()
            if any(job.recorded_as in writer.group.settings for writer in writers):
                store_writer.record_settings(job.recorded_as, job.recorded)
            for writer in writers:
                if not writer.is_published(job.subject.training):
                    writer.publish(job.subject.training)

    def activate(self, job: Job) -> None:
        """Make current the model, the text and the labels of a job whose vectors are stored, or were."""
        with self._writing(job):
            pass

    @contextmanager
    def _writing(self, job: Job) -> Iterator[Writer]:
        place = (job.subject.name, job.split.corpus)
        update = Update() if place in self._activated else self.update_for([job])
        if job.subject.model_info.architecture == IMPORTED:  # They get their names once all their splits are there.
            update = replace(update, models={}, imports={})
        with self.repository.writing(replace(update, tables=[job.split]), announce=False, vectors=job.key) as writer:
            yield writer
        self._activated.add(place)


def each_job_once(by_model: Iterable[Sequence[Job]]) -> list[Job]:
    """Models that share a baseline share its job, unless they want different poolings.

    It takes the last one's, whose folder a Trainer is the least likely to have deleted by then.
    """
    return list({(job.key, *job.poolings): job for jobs in by_model for job in jobs}.values())


def _by_subject(jobs: Sequence[Job]) -> dict[str, list[Job]]:
    gathered: dict[str, list[Job]] = {}
    for job in jobs:
        gathered.setdefault(job.subject.name, []).append(job)
    return gathered


def _describe(job: Job, repository: Repository, has_rechecked: bool) -> tuple[object, ...]:
    writers = job.writers(repository)
    state = "to do" if any(writer.missing() for writer in writers) else "stored"
    if state == "to do" and not has_rechecked and job.doubtful_groups(repository):
        state = "to check"
    size = pending_bytes(writers) if job.subject.model_info.dim else None
    return *astuple(job.key), " ".join(job.poolings), len(job.layers), len(job.split.table), size, state


def _footprint(jobs: Sequence[Job], repository: Repository) -> tuple[object, ...] | None:
    estimate = jobs[0].subject.footprint
    begun = [[writer.group for writer in job.writers(repository)] for job in jobs]
    block_bytes = max(sum(len(group.layers) * group.shard_bytes(0) for group in own) for own in begun)
    precision = "fp32" if any(job.fp32_because for job in jobs) else jobs[0].precision
    footprint = estimate(last_layer(jobs, repository), precision, block_bytes) if estimate else None
    return astuple(footprint) if footprint else None


def _measured(subject: Subject, encoder: Encoder) -> Subject:
    """The states that a model returns count for more than its configuration."""
    return replace(subject, model_info=replace(subject.model_info, depth=encoder.depth, dim=encoder.dim))


def _warn_of_tokens(jobs: Sequence[Job], repository: Repository) -> None:
    keys = {job.key for job in jobs if not job.subject.baseline}
    shown = repository.groups_of({key.model for key in keys})
    by_kind: dict[str, dict[str, ScoreWarning]] = {}
    for group in (group for group in shown if group.pass_key in keys):
        for caution in vector_cautions(group.counts, group.unit, group.pooling):
            by_kind.setdefault(caution.code, {})[f"{group.model} on {group.corpus} {group.language}"] = caution
    for by_place in by_kind.values():
        worst, *others = sorted(by_place, key=lambda place: -by_place[place].fields["share"])
        likewise = f" The same holds, at most as much, for {listing(others, 4)}." if others else ""
        warn(f"{worst}: {in_words([by_place[worst]])}.{likewise}")
