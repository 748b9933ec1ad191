"""Checking stored vectors that nothing vouches for: those of an earlier extraction, or of a narrow type by request.

A sample of each group is made again. A group that agrees is marked, and then serves like any other, with its results.
One that does not is left as it is, so its job finds the vectors missing and makes new ones beside it.
"""

from collections.abc import Sequence

from probestore.common.errors import DamageError
from probestore.common.messages import counted, progress, say
from probestore.extract.jobs import samples
from probestore.extract.jobs.job import Job
from probestore.extract.jobs.samples import Sample
from probestore.extract.models.encoder import Encoder, Wanted
from probestore.extract.models.runtime import precision
from probestore.store.records import Group
from probestore.store.repository import Repository


def recheck(jobs: Sequence[Job], repository: Repository) -> None:
    """Check the doubtful groups of one subject's jobs, and mark those that are right."""
    doubtful = [(job, found) for job in jobs if (found := job.doubtful_groups(repository))]
    if not doubtful:
        return
    subject, asked = jobs[0].subject, jobs[0].study.precision
    every = [group for _, found in doubtful for group in found]
    encoder = subject.load(max(max(group.layers) for group in every), precision.starting_precision(asked))
    kept = 0
    with progress(f"Checking the stored vectors of {subject.name}", len(doubtful)) as advance:
        for job, found in doubtful:
            for group in _agreeing(encoder, job, found, repository):
                subject.require_unchanged()
                with repository.writing(vectors=job.key) as writer:
                    writer.confirm(group, subject.model_info.decoder, matches_fp32=asked in ("auto", "fp32"))
                kept += 1
            advance(1)
    say(f"{subject.name}: {kept:,} of {counted(len(every), 'group')} of stored vectors agree with a new sample.")


def _agreeing(encoder: Encoder, job: Job, found: Sequence[Group], repository: Repository) -> list[Group]:
    # Within the first block, so that checking does not read the whole store.
    sample = Sample.of(job.split.table, job.split.unit, job.tokens, found[0].block_rows)
    poolings = sorted({group.pooling for group in found})
    layers = sorted({layer for group in found for layer in group.layers})
    (made,) = samples.run_samples(encoder, [sample], Wanted(poolings, layers, "float32", is_trial=True))

    def agrees_at(group: Group, layer: int) -> bool:
        try:
            stored = repository.read_layer(group, layer, sample.rows[made.has_token])
        except DamageError:  # Only today's extraction could fill the gap, so the group is made again whole.
            return False
        new = made.values[poolings.index(group.pooling), layers.index(layer), made.has_token]
        return precision.disagreement(stored, new) <= precision.TOLERANCE

    return [group for group in found if all(agrees_at(group, layer) for layer in group.layers)]
