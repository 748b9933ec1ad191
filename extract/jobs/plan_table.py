"""Build the table that `extract` returns: a row for each job, with its size and whether it is stored already.

A job is one model on one split. For `--dry-run` the table also estimates each model's memory, and has rows for the
models and corpora that could not be looked up.

A *group* is a job's vectors under one pooling, such as the mean of a word's subwords. Each group has a `GroupWriter`,
which knows the blocks (runs of rows) and layers that are not yet stored. A *shard* is the file of one block at one
layer. `job.extractor` is the model before it is loaded.

Stored vectors are *doubtful* if an earlier version of the extraction code made them, or if `--precision auto` finds
them in a 16-bit type that was never compared with fp32. `rechecking.py` compares them with a newly computed sample.
"""

from collections.abc import Iterable, Sequence
from dataclasses import astuple

import pandas as pd

from probestore.common.errors import ProbestoreError
from probestore.common.messages import warn
from probestore.extract.corpora.loading import Split
from probestore.extract.jobs.job import Job, last_missing_layer
from probestore.store.repository import GroupWriter, Repository

# The values of the column `state`.
STORED = "stored"
TO_DO = "to do"
TO_CHECK = "to check"  # Doubtful vectors are stored, and will be reused if a new sample agrees with them.

_COLUMNS = ["model", "corpus", "language", "split", "unit", "poolings", "layers", "rows", "bytes", "state"]
_BYTE_COLUMNS = ["device_bytes", "host_bytes", "temporary_bytes"]
_MEMORY_COLUMNS = ["device", *_BYTE_COLUMNS]  # In the order of the fields of `Footprint`.

Row = tuple[object, ...]  # A value for each of `_COLUMNS`.


def describe_jobs(jobs: Sequence[Job], repository: Repository, has_rechecked: bool) -> pd.DataFrame:
    """Return a row for each job. `has_rechecked` says whether `rechecking.py` has checked the doubtful vectors yet."""
    return pd.DataFrame([_describe_job(job, repository, has_rechecked) for job in jobs], columns=_COLUMNS)


def _describe_job(job: Job, repository: Repository, has_rechecked: bool) -> Row:
    """Return one job's row. Its `bytes` are those that it has yet to write."""
    writers = job.writers(repository)
    # A writer ignores doubtful vectors, and reports their layers as missing. So a job that lacks nothing needs no
    # check, and one that lacks layers may yet get them from the check. Vectors that failed it must be made again.
    if not any(writer.missing_layers() for writer in writers):
        state = STORED
    elif not has_rechecked and job.groups_to_recheck(repository):
        state = TO_CHECK
    else:
        state = TO_DO
    # For a model behind an API, `dim`, the length of a vector, is 0 until the server has answered once.
    new_bytes = _count_missing_bytes(writers) if job.extractor.model_info.dim else None
    return (*astuple(job.key), " ".join(job.poolings), len(job.layers), len(job.split.table), new_bytes, state)


def _count_missing_bytes(writers: Sequence[GroupWriter]) -> int:
    """Return the bytes of disk that the writers have yet to fill."""
    total = 0
    for writer in writers:
        for block, layers in writer.missing_layers().items():
            total += len(layers) * writer.group.shard_bytes(block)
    return total


def add_memory_columns(plan: pd.DataFrame, jobs: Sequence[Job], repository: Repository) -> pd.DataFrame:
    """Return the plan with the device, the memory and the temporary disk of each model that has work to do."""
    memory_by_model = {}
    for name in plan["model"][plan["state"] != STORED].unique():
        try:
            memory = _estimate_memory([job for job in jobs if job.extractor.name == name], repository)
        except ProbestoreError as error:
            warn(f"The memory that {name} needs is unknown. {error}")
            continue
        if memory:
            memory_by_model[name] = memory
    return plan.join(pd.DataFrame.from_dict(memory_by_model, orient="index", columns=_MEMORY_COLUMNS), on="model")


def _estimate_memory(jobs: Sequence[Job], repository: Repository) -> tuple[object, ...] | None:
    """Return a value for each of `_MEMORY_COLUMNS` for one model's jobs, or None if it needs next to no memory."""
    estimate = jobs[0].extractor.estimate_memory
    if estimate is None:
        return None
    largest_block_bytes = 0
    for job in jobs:
        groups = [writer.group for writer in job.writers(repository)]
        block_bytes = sum(len(group.layers) * group.shard_bytes(0) for group in groups)
        largest_block_bytes = max(largest_block_bytes, block_bytes)
    # `fp32_because` is the reason why a job must run in fp32 (its model is a LoRA adapter, say), or "" if it need not.
    precision = "fp32" if any(job.fp32_because for job in jobs) else jobs[0].precision
    # A `Footprint` has the device and the three sizes. It is None for a quantised model, whose size only loading tells.
    footprint = estimate(last_missing_layer(jobs, repository), precision, largest_block_bytes)
    return astuple(footprint) if footprint else None


def rows_for_failed_models(model_names: Iterable[str], splits: Sequence[Split]) -> list[Row]:
    """Return a row for each split of each model that could not be looked up."""
    rows: list[Row] = []
    for name in model_names:
        for split in splits:
            key = (name, split.corpus, split.language, split.name, split.unit)
            rows.append((*key, "", None, len(split.table), None, "model not looked up"))
    return rows


def rows_for_failed_corpora(model_names: Iterable[str], corpora: Sequence[tuple[str, str]]) -> list[Row]:
    """Return a row for each model on each (corpus, language) that could not be looked up."""
    rows: list[Row] = []
    for name in model_names:
        for corpus, language in corpora:
            rows.append((name, corpus, language, "", "", "", None, None, None, "corpus not looked up"))
    return rows


def append_rows(plan: pd.DataFrame, rows: Sequence[Row]) -> pd.DataFrame:
    """Return `plan` with `rows` added at its end. `plan` must have been through `add_memory_columns` already.

    The new rows lack some counts, such as `bytes`, so those columns get pandas' Int64, which allows missing values.
    """
    all_rows = [*plan[_COLUMNS].itertuples(index=False), *rows]
    other_columns = plan.drop(columns=_COLUMNS).convert_dtypes()
    table = pd.DataFrame(all_rows, columns=_COLUMNS).join(other_columns)
    return table.astype(dict.fromkeys(["layers", "rows", "bytes", *_BYTE_COLUMNS], "Int64"))
