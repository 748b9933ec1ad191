"""An extraction from start to end."""

import gc
from collections.abc import Sequence
from dataclasses import astuple, replace
from functools import cache
from importlib.metadata import version
from pathlib import Path

import pandas as pd

from probestore.declarations.cautions import in_words
from probestore.errors import ProbestoreError, raise_failures
from probestore.extract import blocks
from probestore.extract.corpora.loading import Unavailable, load_corpora
from probestore.extract.models.encoder import Advance, Encoder
from probestore.extract.plan import Job, Planner, Subject, pending_bytes
from probestore.messages import progress, say, size_in_words, warn
from probestore.store import groups
from probestore.store import root as store_root
from probestore.store.figures import vector_cautions
from probestore.store.groups import PassKey
from probestore.store.writer import GroupWriter, NotFiniteError
from probestore.studies.study import Study

_PLAN_COLUMNS = ["model", "corpus", "language", "split", "unit", "poolings", "layers", "rows", "bytes", "state"]


def extract(study: Study, root: Path, dry_run: bool) -> pd.DataFrame:
    """Store what the study needs and the store lacks. Returns the plan."""
    store_root.is_store(root)
    models = study.chosen_models()
    splits, unavailable = load_corpora(study)
    planner = Planner(root, study, splits)
    planned: dict[tuple[PassKey, tuple[str, ...]], Job] = {}
    failures: dict[str, str] = {}
    for offset, model in enumerate(models):
        try:
            for job in planner.jobs(model, offset):
                # Models that share a baseline share its job, unless they want different poolings.
                planned.setdefault((job.key, tuple(job.poolings)), job)
        except ProbestoreError as error:
            failures[model.name] = str(error)
    jobs = list(planned.values())
    plan = pd.DataFrame([_describe(job, root) for job in jobs], columns=_PLAN_COLUMNS)
    if dry_run:
        unknown = [
            (name, s.corpus, s.language, s.name, s.unit, "", None, len(s.table), None, "model not looked up")
            for name in failures
            for s in splits
        ]
        return _with_unknowns(plan, unknown, [model.name for model in models], unavailable, failures)
    if study.device != "auto" and (plan["state"] == "to do").any():
        from probestore.extract.models.hardware import choose_device

        choose_device(study.device)  # One message at once, rather than one for each model.
    cure = "Free some, or ask for less with --layers, --language or --max-train-sentences."
    store_root.require_space(root, int(plan["bytes"].sum()), cure)
    for name in dict.fromkeys(job.subject.name for job in jobs):
        try:
            _run_subject([job for job in jobs if job.subject.name == name], root)
        except ProbestoreError as error:
            failures[name] = str(error)
    _sum_up(jobs, plan, root, complete=not failures)
    raise_failures([*unavailable.values(), *failures.values()], "These are missing; all else is stored:")
    return plan


def _describe(job: Job, root: Path) -> tuple[object, ...]:
    writers = job.writers(root)
    state = "to do" if any(writer.missing() for writer in writers) else "stored"
    size = pending_bytes(writers) if job.subject.blueprint.dim else None
    return *astuple(job.key), " ".join(job.poolings), len(job.layers), len(job.split.table), size, state


def _with_unknowns(
    plan: pd.DataFrame, rows: list[tuple], models: Sequence[str], unavailable: Unavailable, failures: dict[str, str]
) -> pd.DataFrame:
    rows += [
        (name, *place, "", "", "", None, None, None, "corpus not looked up") for name in models for place in unavailable
    ]
    for reason in dict.fromkeys([*unavailable.values(), *failures.values()]):
        warn(reason)
    whole = pd.DataFrame([*plan.itertuples(index=False), *rows], columns=_PLAN_COLUMNS)
    return whole.astype(dict.fromkeys(("layers", "rows", "bytes"), "Int64"))


def _run_subject(jobs: list[Job], root: Path) -> None:
    subject = jobs[0].subject
    efforts = [_effort(job, root) for job in jobs]
    if not any(efforts):
        for job in jobs:
            _run_job(job, root, None, lambda amount: None)
        return
    encoder = subject.load()
    measured = _measured(subject, encoder)
    with progress(f"Extracting {subject.name}", sum(efforts)) as advance:
        for job in jobs:
            _run_job(replace(job, subject=measured), root, encoder, advance)
    del encoder
    gc.collect()  # Hooks tie a network in cycles, which would keep it beside the next one.


def _measured(subject: Subject, encoder: Encoder) -> Subject:
    """The states that a model returns count for more than its configuration."""
    return replace(subject, blueprint=replace(subject.blueprint, depth=encoder.depth, dim=encoder.dim))


def _effort(job: Job, root: Path) -> int:
    writers = job.writers(root)
    rows = (writers[0].group.block(block) for block in blocks.missing_blocks(writers))
    return sum(blocks.effort(job.split.table, job.split.unit, span) for span in rows)


def _run_job(job: Job, root: Path, encoder: Encoder | None, advance: Advance) -> None:
    store_root.create(root)
    with groups.lock_pass(root, job.key):
        job.split.items.write(root, job.split.table, job.split.figures, job.split.credit)
        # Planned again under the lock, as another process may have done the work meanwhile.
        writers = job.writers(root)
        if any(writer.missing() for writer in writers):
            encoder = encoder or job.subject.load()
            try:
                _fill(job, writers, encoder, advance)
            except NotFiniteError:
                writers = _fill_widened(job, root, encoder, advance)
        for writer in writers:
            if not writer.is_published(job.subject.training):
                others = groups.readable(
                    [path for path in groups.folders_for(root, writer.group.key) if path != writer.folder]
                )
                if any(old.identity != writer.group.identity or old.items != writer.group.items for old in others):
                    say(f"Replaced {writer.group.describe()}: its text, weights or precision had changed.")
                writer.publish(job.subject.training)


def _fill(job: Job, writers: list[GroupWriter], encoder: Encoder, advance: Advance) -> None:
    unfinished = [writer for writer in writers if writer.missing()]
    for writer in unfinished:
        writer.begin(replace(encoder.machine, versions=_versions()))
    blocks.stream(encoder, job.split.table, unfinished, advance)


def _fill_widened(job: Job, root: Path, encoder: Encoder, advance: Advance) -> list[GroupWriter]:
    writers = job.writers(root, widen=True)
    say(f"{writers[0].group.describe()} has values beyond float16, so it is stored as float32.")
    try:
        _fill(job, writers, encoder, advance)
    except NotFiniteError:
        for writer in writers:
            if writer.stored is None:
                store_root.discard(writer.folder)
        raise ProbestoreError(
            f"{job.subject.name} gave inf or NaN. Try --precision fp32, or check its weights."
        ) from None
    return writers


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in ("probestore", "torch", "transformers", "tokenizers", "zarr")}


def _sum_up(jobs: Sequence[Job], plan: pd.DataFrame, root: Path, complete: bool) -> None:
    keys = {job.key for job in jobs if not job.subject.baseline}
    stored = {(g.model, g.corpus, g.language): g for g in groups.published(root) if g.pass_key in keys}
    for group in stored.values():
        for caution in vector_cautions(group.counts, group.unit, group.pooling):
            warn(f"{group.model} on {group.corpus} {group.language}: {in_words([caution])}.")
    if complete and jobs:
        fresh = (plan["state"] != "stored").any()
        say(f"Stored {size_in_words(plan['bytes'].sum())} in {root}." if fresh else f"All of it is in {root} already.")
