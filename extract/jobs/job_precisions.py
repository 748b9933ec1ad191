"""Settling the precision of an extraction's jobs under `auto`. Words and sentences each get their own."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial

from probestore.common.messages import warn_once
from probestore.core.resources.models import Model
from probestore.extract.jobs import relatives, samples
from probestore.extract.jobs.blocks import missing_blocks
from probestore.extract.jobs.job import Job
from probestore.extract.jobs.samples import Sample
from probestore.extract.models.encoder import Encoder, Wanted
from probestore.extract.models.runtime import precision
from probestore.store.records import Items
from probestore.store.repository import Repository


def with_fp32_reasons(
    by_model: Mapping[str, list[Job]], models: Sequence[Model], repository: Repository
) -> dict[str, list[Job]]:
    """Mark the jobs of each model that has a near relative on the same text, in this command or in the store."""
    chosen = {name: jobs[0].subject.weights for name, jobs in by_model.items() if jobs and jobs[0].subject.weights}
    # Models with no jobs are left to other shards. One checkpoint tells the base of a whole series.
    elsewhere = {model.series or model.name: model for model in models if by_model.get(model.name) == []}
    chosen |= {model.name: weights for model, weights, _ in relatives.identify(elsewhere.values(), repository, [])}
    stored = repository.versions.current_models
    precisions: dict[Items, dict[str, str]] = {}  # Of the other models that are stored for each text.
    for group in repository.groups():
        if group.model in stored and group.model not in chosen:
            precisions.setdefault(group.items, {})[group.model] = group.provenance.precision

    def marked(model: str, job: Job) -> Job:
        if job.study.precision != "auto":
            return job
        others = precisions.get(job.split.items, {})
        known = {name: stored[name] for name in others} | chosen
        if base := relatives.narrow_base(model, known, others):
            name = known[model].lineage.series or model
            warn_once(f"{base}, the base of {name}, is stored in {others[base]}. Extract it too, to have both in fp32.")
        return replace(job, fp32_because=relatives.fp32_reason(model, known))

    return {model: [marked(model, job) for job in jobs] for model, jobs in by_model.items()}


def choose_precisions(encoder: Encoder, jobs: Sequence[Job], repository: Repository) -> dict[str, str]:
    """Return the precision for each unit of one subject's unfinished `jobs`. It is empty if there is no choice."""
    candidates = encoder.narrow_precisions()
    if candidates is None or jobs[0].study.precision != "auto":
        return {}
    runs = {}
    for unit in dict.fromkeys(job.split.unit for job in jobs):
        of_unit = [job for job in jobs if job.split.unit == unit]
        runs[f"{unit}s"] = partial(
            samples.matrices, encoder, _one_sample_a_language(of_unit), _wanted(of_unit, repository)
        )
    chosen = precision.choose(jobs[0].subject.name, candidates, encoder.run_in, runs, _fp32_reason(jobs, repository))
    return {job.split.unit: chosen[f"{job.split.unit}s"] for job in jobs}


def _fp32_reason(jobs: Sequence[Job], repository: Repository) -> str:
    for job in jobs:
        if job.fp32_because:
            return job.fp32_because
        if any(writer.missing() and writer.group.identity["precision"] == "fp32" for writer in job.writers(repository)):
            return "it adds to vectors that were asked for in fp32"
    return ""


def _one_sample_a_language(jobs: Sequence[Job]) -> list[Sample]:
    """Sample each language's largest split. Its vectors may lie much closer together than another language's."""
    by_size = sorted(jobs, key=lambda job: len(job.split.table))
    largest = {(job.split.corpus, job.split.language): job for job in by_size}
    return [Sample.of(job.split.table, job.split.unit, job.tokens) for job in largest.values()]


def _wanted(jobs: Sequence[Job], repository: Repository) -> Wanted:
    poolings = sorted({pooling for job in jobs for pooling in job.poolings})
    layers: set[int] = set()
    for job in jobs:
        layers.update(*missing_blocks(job.writers(repository)).values())
    return Wanted(poolings, sorted(layers), "float32", is_trial=True)
