"""Decide what `--precision auto` means for the jobs of an extraction: 16 bits where they suffice, or else fp32.

There are two steps. While planning, `mark_fp32_jobs` marks the models that must run in fp32 because they are compared
with a near copy. Once a model is loaded, `choose_precisions` tries the 16-bit types on a sample of its text. Words and
sentences each get their own answer.

- A *job* is one model on one split, and its *unit* is "word" or "sentence".
- A *near copy* is another checkpoint of the same training run (a *series*), a LoRA adapter, or the base model of
  either. Rounding to 16 bits would blur the small differences between such models.
- A `Weights` record identifies one version of a model, and `Items` one split's text.
- `repository` reads the *store*, the folder of vectors and results.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial

from probestore.common.messages import warn_once
from probestore.core.resources.models import Model
from probestore.extract.jobs import fp32_reasons, samples
from probestore.extract.jobs.job import Job, missing_layers
from probestore.extract.jobs.samples import Sample
from probestore.extract.models.encoder import Encoder, VectorRequest
from probestore.extract.models.model_kinds import identify_models
from probestore.extract.models.runtime import precision
from probestore.store.records import Items, Weights
from probestore.store.repository import Repository


def mark_fp32_jobs(
    jobs_by_model: Mapping[str, list[Job]], models: Sequence[Model], repository: Repository
) -> dict[str, list[Job]]:
    """Return the jobs, with a reason for fp32 in `fp32_because` for each model that has, or is, a near copy.

    Only jobs under `auto` are marked. A base model counts if its near copy is another of this command's `models`, or
    is in the store with the same text.
    """
    command_weights = _weights_in_command(jobs_by_model, models, repository)
    stored_weights = repository.versions.current_models
    precisions_by_text = _stored_precisions(repository, stored_weights.keys() - command_weights.keys())

    def mark(model_name: str, job: Job) -> Job:
        """Return a job with its reason for fp32. Warn if its base is stored in 16 bits and is not in this command."""
        if job.study.precision != "auto":
            return job
        precision_by_name = precisions_by_text.get(job.split.items, {})
        weights_by_name = {name: stored_weights[name] for name in precision_by_name} | command_weights
        base = fp32_reasons.find_16_bit_base(model_name, weights_by_name, precision_by_name)
        if base:
            near_copy = weights_by_name[model_name].lineage.series or model_name
            warn_once(
                f"{base}, the base of {near_copy}, is stored in {precision_by_name[base]}. Extract it too, to have "
                "both in fp32."
            )
        return replace(job, fp32_because=fp32_reasons.why_fp32(model_name, weights_by_name))

    marked = {}
    for model_name, jobs in jobs_by_model.items():
        marked[model_name] = [mark(model_name, job) for job in jobs]
    return marked


def _weights_in_command(
    jobs_by_model: Mapping[str, list[Job]], models: Sequence[Model], repository: Repository
) -> dict[str, Weights]:
    """Return the versions of the command's models, by name, even those that `--shard` leaves to other processes."""
    weights_by_name = {}
    for model_name, jobs in jobs_by_model.items():
        if jobs and jobs[0].extractor.weights:
            weights_by_name[model_name] = jobs[0].extractor.weights
    # Hashing takes time, and one checkpoint is enough to tell the base model of a whole series.
    in_other_shards = {model.series or model.name: model for model in models if jobs_by_model.get(model.name) == []}
    for kind, weights in identify_models(in_other_shards.values(), repository, failures=[]):
        weights_by_name[kind.model.name] = weights
    return weights_by_name


def _stored_precisions(repository: Repository, model_names: Collection[str]) -> dict[Items, dict[str, str]]:
    """Return, for each stored text, the precision that each of these models was run in on it."""
    precisions_by_text: dict[Items, dict[str, str]] = {}
    for group in repository.groups():  # A group is one model's stored vectors for one split and pooling.
        if group.model in model_names:
            precisions_by_text.setdefault(group.items, {})[group.model] = group.provenance.precision
    return precisions_by_text


def choose_precisions(encoder: Encoder, jobs: Sequence[Job], repository: Repository) -> dict[str, str]:
    """Return the precision for each unit among one model's unfinished `jobs`. It is empty if there is no choice."""
    candidates = encoder.list_narrow_precisions()  # The 16-bit types that are fast on its device.
    # It is None for an encoder with no precision to choose, such as a quantised model or a service behind an API.
    if candidates is None or jobs[0].study.precision != "auto":
        return {}
    units = list(dict.fromkeys(job.split.unit for job in jobs))
    checks = {}  # Under the names that the message gives them: `words` and `sentences`.
    for unit in units:
        jobs_of_unit = [job for job in jobs if job.split.unit == unit]
        checks[f"{unit}s"] = partial(
            samples.named_matrices,
            encoder,
            _sample_each_language(jobs_of_unit),
            _request_for_check(jobs_of_unit, repository),
        )
    chosen = precision.choose_precisions(
        jobs[0].extractor.name, candidates, encoder.set_precision, checks, _why_fp32(jobs, repository)
    )
    return {unit: chosen[f"{unit}s"] for unit in units}


def _why_fp32(jobs: Sequence[Job], repository: Repository) -> str:
    """Return the first reason why one of the jobs must run in fp32, or "" if none must."""
    for job in jobs:
        if job.fp32_because:
            return job.fp32_because
        if any(
            # A writer adds to one group of stored vectors, whose `identity` holds the precision that was asked for.
            writer.missing_layers() and writer.group.identity["precision"] == "fp32"
            for writer in job.writers(repository)
        ):
            return "it adds to vectors that were asked for in fp32"
    return ""


def _sample_each_language(jobs: Sequence[Job]) -> list[Sample]:
    """Sample each language's largest split. One language's vectors may lie much closer together than another's."""
    smallest_first = sorted(jobs, key=lambda job: len(job.split.table))
    largest_by_language = {(job.split.corpus, job.split.language, job.single_text): job for job in smallest_first}
    return [samples.take_sample(job.table, job.split.unit, job.tokens) for job in largest_by_language.values()]


def _request_for_check(jobs: Sequence[Job], repository: Repository) -> VectorRequest:
    """Return the vectors to compare with fp32: all the jobs' poolings, at the layers that are missing."""
    poolings: set[str] = set()
    for job in jobs:
        poolings.update(job.poolings)
    return VectorRequest(sorted(poolings), sorted(missing_layers(jobs, repository)), "float32", is_trial=True)
