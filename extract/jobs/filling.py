"""Filling one job's groups, and starting over where a value overflows or memory runs out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from importlib.metadata import version

from probestore.common.errors import ProbestoreError
from probestore.common.messages import say
from probestore.extract.jobs import blocks
from probestore.extract.jobs.job import Job
from probestore.extract.models.encoder import Advance, Encoder, StartOver
from probestore.store.repository import GroupWriter, NotFiniteError, Repository


def effort(job: Job, writers: Sequence[GroupWriter]) -> int:
    """Of the blocks that they lack."""
    rows = (writers[0].group.block(block) for block in blocks.missing_blocks(writers))
    return sum(blocks.effort(job.split.table, job.split.unit, span) for span in rows)


def fill(job: Job, repository: Repository, encoder: Encoder, advance: Advance) -> list[GroupWriter]:
    """The caller holds the job's lock. Returns the writers, which are ready to publish."""
    writers, is_widened = job.writers(repository), False
    progress = _Progress(advance, effort(job, writers))
    while unfinished := [writer for writer in writers if writer.missing()]:
        progress.has_left(effort(job, writers))
        for writer in unfinished:
            writer.begin(replace(encoder.machine, versions=_versions()))
        try:
            blocks.stream(encoder, job.split.table, unfinished, progress.advance, job.subject.require_unchanged)
            break
        except StartOver as request:
            before_the_next = request.first
            _discard_empty(writers)
        except ProbestoreError:
            _discard_empty(writers)
            raise
        except NotFiniteError:
            if is_widened:
                _discard(writers)
                raise ProbestoreError(f"{job.subject.name} gave inf or NaN. Check its weights.") from None
            _discard([writer for writer in writers if writer.group.dtype != "float32"])
            say(f"{writers[0].group.describe()} has values beyond float16, so it is stored as float32.")
            is_widened, before_the_next = True, None
        if before_the_next:  # Only now, since an error holds on to the memory of all that it interrupted.
            before_the_next()
        writers = job.writers(repository, widen=is_widened)
    progress.has_left(0)
    return writers


def _discard_empty(writers: Sequence[GroupWriter]) -> None:
    """Or a group's record would name a precision that gave it nothing."""
    _discard([writer for writer in writers if not writer.has_shards()])


def _discard(writers: Sequence[GroupWriter]) -> None:
    for writer in writers:
        writer.abandon()


class _Progress:
    """One job's part of the bar, which steps back over work that is done again."""

    def __init__(self, advance: Advance, effort: int) -> None:
        self._advance, self._left = advance, float(effort)

    def advance(self, amount: float) -> None:
        self._left -= amount
        self._advance(amount)

    def has_left(self, effort: int) -> None:
        self.advance(self._left - effort)


@cache
def _versions() -> dict[str, str]:
    return {name: version(name) for name in ("probestore", "torch", "transformers", "tokenizers", "zarr")}
