"""Compute the vectors that one extraction job lacks, and recover when a value overflows or memory runs out.

A job is one model on one split. It has a `GroupWriter` for each pooling, which knows which blocks of rows are stored.
So after a setback the job simply asks for new writers, and goes on with the blocks that are still missing.

Each writer fills one *group*: the job's vectors under one pooling, such as the mean of a word's subwords. The *store*
is the folder that holds them, and `repository` reads and writes it. To *publish* a group is to mark it as complete.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version

from probestore.common.errors import ProbestoreError
from probestore.common.messages import say
from probestore.extract.jobs import blocks
from probestore.extract.jobs.job import Job
from probestore.extract.models.encoder import Advance, Encoder, StartOver
from probestore.store.repository import GroupWriter, NotFiniteError, Repository


def count_missing_words(job: Job, writers: Sequence[GroupWriter]) -> int:
    """Return roughly how many words the model must read to fill the blocks that a job's writers lack."""
    words = 0
    for block in blocks.missing_layers_by_block(writers):
        words += blocks.estimate_words(job.table, job.split.unit, writers[0].group.block(block))
    return words


def fill_job(job: Job, repository: Repository, encoder: Encoder, advance: Advance) -> list[GroupWriter]:
    """Write all the blocks that a job lacks, and return its writers, which are then ready to publish.

    The caller must hold the store's lock on the job's vectors. `advance` moves the progress bar on, in words.
    """
    writers = job.writers(repository)
    job_progress = _JobProgress(advance, count_missing_words(job, writers))
    force_float32 = False
    while unfinished := [writer for writer in writers if writer.missing_layers()]:
        job_progress.set_remaining(count_missing_words(job, writers))
        for writer in unfinished:
            writer.begin(replace(encoder.machine, versions=_library_versions()))  # Records the device and precision.
        recover: Callable[[], object] | None = None
        try:
            blocks.stream_to_store(
                encoder, job.table, unfinished, job_progress.advance, job.extractor.require_unchanged
            )
            break
        except StartOver as request:  # The encoder needs smaller batches or a wider precision.
            recover = request.before_retry
            _abandon_empty(writers)
        except ProbestoreError:
            _abandon_empty(writers)
            raise
        except NotFiniteError:  # A value does not fit the type that it is stored in.
            if force_float32:  # float32 has been tried already, so the model itself gives inf or NaN.
                _abandon(writers)
                raise ProbestoreError(f"{job.extractor.name} gave inf or NaN. Check its weights.") from None
            _abandon([writer for writer in writers if writer.group.dtype != "float32"])
            say(f"{writers[0].group.describe()} has values beyond float16, so it is stored as float32.")
            force_float32 = True
        if recover:  # Outside the handler, where the error's traceback no longer holds the interrupted run's memory.
            recover()
        writers = job.writers(repository, force_float32=force_float32)
    job_progress.set_remaining(0)
    return writers


def _abandon_empty(writers: Sequence[GroupWriter]) -> None:
    """Delete the groups that hold no block yet. Otherwise each would stay recorded under the precision that failed."""
    _abandon([writer for writer in writers if not writer.has_shards()])  # A shard is one block at one layer.


def _abandon(writers: Sequence[GroupWriter]) -> None:
    for writer in writers:
        writer.abandon()


class _JobProgress:
    """One job's part of the progress bar, which can step back over work that has to be done again."""

    def __init__(self, advance: Advance, words: int) -> None:
        self._advance = advance
        self._remaining = float(words)

    def advance(self, words: float) -> None:
        self._remaining -= words
        self._advance(words)

    def set_remaining(self, words: int) -> None:
        """Move the bar, forwards or backwards, so that this many of the job's words remain."""
        self.advance(self._remaining - words)


@cache
def _library_versions() -> dict[str, str]:
    """Return the installed versions of the libraries, which are recorded with the vectors."""
    return {name: version(name) for name in ("probestore", "torch", "transformers", "tokenizers", "zarr")}
