"""Check stored vectors that are in doubt against a new sample, so that those that are right need not be made again.

A group of vectors (one model, split and pooling) is in doubt if older extraction code made it, or if
`--precision auto` finds it in a 16-bit type that was never compared with fp32. A *sample*, a few of its rows, is then
computed again. If the two agree within a tolerance, the group is marked as confirmed, and serves like any other, with
its results. If not, the group is left as it is. Its job then finds the vectors missing, and makes new ones beside it.

A *job* is one model on one split, and `job.extractor` is that model before it is loaded. `repository` reads and writes
the store, the folder of vectors and results.
"""

from collections.abc import Sequence

from probestore.common.errors import DamageError
from probestore.common.messages import counted, progress, say
from probestore.extract.jobs import samples
from probestore.extract.jobs.job import Job
from probestore.extract.models.encoder import Encoder, VectorRequest
from probestore.extract.models.runtime import precision
from probestore.store.records import Group
from probestore.store.repository import Repository


def recheck_groups(jobs: Sequence[Job], repository: Repository) -> None:
    """Check the doubtful groups of one model's jobs, and confirm those that are right."""
    jobs_with_groups = []
    all_groups = []
    for job in jobs:
        groups = job.groups_to_recheck(repository)
        if groups:
            jobs_with_groups.append((job, groups))
            all_groups += groups
    if not all_groups:
        return
    extractor = jobs[0].extractor
    requested_precision = jobs[0].study.precision
    runs_in_fp32 = requested_precision in ("auto", "fp32")  # Under `auto`, the model is loaded in fp32 for this check.
    last_layer = max(max(group.layers) for group in all_groups)
    encoder = extractor.load(last_layer, precision.starting_precision(requested_precision))
    confirmed_count = 0
    with progress(f"Checking the stored vectors of {extractor.name}", len(jobs_with_groups)) as advance:
        for job, groups in jobs_with_groups:
            for group in _find_agreeing_groups(encoder, job, groups, repository):
                extractor.require_unchanged()  # Raises if the model's files have changed since they were hashed.
                with repository.writing(vectors=job.key) as writer:
                    writer.confirm(group, extractor.model_info.decoder, matches_fp32=runs_in_fp32)
                confirmed_count += 1
            advance(1)
    total = counted(len(all_groups), "group")
    say(f"{extractor.name}: {confirmed_count:,} of {total} of stored vectors agree with a new sample.")


def _find_agreeing_groups(encoder: Encoder, job: Job, groups: Sequence[Group], repository: Repository) -> list[Group]:
    """Run a sample of a job's split, and return the groups that agree with it at every layer that they hold."""
    # The sample comes from the first block of rows, so that checking reads only one file for each layer.
    sample = samples.take_sample(job.table, job.split.unit, job.tokens, first_rows=groups[0].block_rows)
    poolings = sorted({group.pooling for group in groups})
    layer_set: set[int] = set()
    for group in groups:
        layer_set.update(group.layers)
    layers = sorted(layer_set)
    # A trial's vectors are only compared, so any inf or NaN is left in them.
    (fresh,) = samples.run_samples(encoder, [sample], VectorRequest(poolings, layers, "float32", is_trial=True))

    def agrees_at(group: Group, layer: int) -> bool:
        try:
            stored = repository.read_layer(group, layer, sample.rows[fresh.has_token])
        except DamageError:
            # A file of the group is damaged. Repairing only that file would mix new vectors with doubtful ones, so the
            # whole group is made again.
            return False
        # `values` is (pooling, layer, row, dim). `has_token` leaves out the rows whose text gave no token.
        recomputed = fresh.values[poolings.index(group.pooling), layers.index(layer), fresh.has_token]
        return precision.measure_disagreement(stored, recomputed) <= precision.TOLERANCE

    agreeing = []
    for group in groups:
        if all(agrees_at(group, layer) for layer in group.layers):
            agreeing.append(group)
    return agreeing
