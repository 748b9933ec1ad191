"""The encoder, the job and the extraction through which imported vectors are written to the store.

The *store* is the folder of vectors and results. An *extraction* fills it with one *job* for each model and split, and
a job takes its vectors from an *encoder*. An import runs as an ordinary extraction, whose encoder reads the user's
vectors in place of running a model. So the vectors are stored, resumed and versioned like a model's. `importing.py`
checks them first, and then builds these.

Importing other vectors under the same name makes a new version of that import. The store shows only the *current*
version. Any other is *set aside*: hidden, until `prune` deletes it. An `Update` lists what a command makes current.

A *group* is the stored vectors of one split. Its *pooling*, such as `mean`, is only a label for imported vectors.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from probestore.common.errors import join_names
from probestore.common.messages import warn
from probestore.core.resources.names import SPLITS
from probestore.extract.imported.vector_source import MatchedSplit, VectorSource
from probestore.extract.jobs.extraction import Extraction
from probestore.extract.jobs.job import Job
from probestore.extract.models.encoder import Advance, Block, EncodedLayers, Encoder, PreparedBlock, VectorRequest
from probestore.store.records import Group, ImportName, Machine, Tokens, Update

_WHOLE_SOURCE = "all"  # In place of a split's name, for the hash of all the vectors that `--split` chose from.


class ImportEncoder(Encoder):
    """An encoder that looks each row up in the user's vectors. `layers` numbers the layers that those hold."""

    def __init__(self, source: VectorSource, layers: Sequence[int], matched_splits: Sequence[MatchedSplit]) -> None:
        self._source = source
        self._layers = layers
        self._matched_splits = matched_splits
        self.depth = layers[-1] + 1  # As for a model whose layers run from 0 to the last of these.
        self.dim = source.dim
        self.machine = Machine(device="", precision="")

    def start_split(self, table: pd.DataFrame, unit: str, tokens: Tokens) -> dict[str, int]:
        """Select the split that has this table."""
        self._source_rows = next(rows for split, rows in self._matched_splits if split.table is table)
        return {}

    def prepare(self, block: Block) -> PreparedBlock:
        """Return, as `inputs`, the row of the user's vectors for each row of a block, which is a slice of the split."""
        row_count = block.rows.stop - block.rows.start
        # The [] and {} say that no row is empty, and that no tokens were counted.
        return PreparedBlock(self._source_rows[block.first_row : block.first_row + row_count], [], {})

    def encode(
        self, blocks: Sequence[PreparedBlock], wanted: VectorRequest, advance: Advance
    ) -> Iterator[EncodedLayers]:
        """Read one block's vectors."""
        values = self._source.read(blocks[0].inputs)
        advance(1)
        yield EncodedLayers(self._layers, lambda: values[np.newaxis])  # The new axis is for the single pooling.


@dataclass(frozen=True, kw_only=True)
class ImportJob(Job):
    """The import of one split.

    Attributes
    ----------
    layer_numbers
        The numbers of the layers that the vectors hold.
    values_hash
        A hash of this split's vectors. It tells them from others under the same name, as a model's revision does.
    source_hash
        A hash of all the vectors that were given, if `--split` chose only some of them. Otherwise "".
    dtype
        The type to store. Nothing is known of the vectors' scale, so they are not narrowed to float16.
    """

    layer_numbers: list[int]
    values_hash: str
    source_hash: str
    dtype: str

    @property
    def layers(self) -> list[int]:
        return self.layer_numbers

    def _new_group(self, pooling: str) -> Group:
        """Describe the split's stored vectors. `identity` is hashed into their path, so new values get a new path."""
        group = super()._new_group(pooling)
        return replace(group, identity=group.identity | {"values": self.values_hash}, dtype=self.dtype)


class ImportExtraction(Extraction):
    """An extraction whose splits all become current together, at its end.

    If it is interrupted, other commands still see the earlier import whole. That matters because a probe cannot be
    trained on one import's vectors and tested on another's.
    """

    def _update_for(self, jobs: Sequence[Job]) -> Update:
        """Add the hash of each split's vectors to what the jobs make current."""
        hashes_by_import: dict[ImportName, dict[str, str]] = {}
        for job in jobs:
            if not isinstance(job, ImportJob):  # It runs the baseline for sentences, an untrained BiLSTM.
                continue
            name = ImportName(job.extractor.name, job.split.corpus, job.split.language, job.split.unit, job.poolings[0])
            hash_by_split = hashes_by_import.setdefault(name, {})
            if job.source_hash:
                hash_by_split[_WHOLE_SOURCE] = job.source_hash
            hash_by_split[job.split.name] = job.values_hash
        return replace(super()._update_for(jobs), imports=hashes_by_import)

    def _update_for_first_write(self, job: Job) -> Update:
        """Make only the text and the labels current. The vectors wait until `run` has written all the splits.

        An ordinary extraction makes a job's model current as soon as the job first writes.
        """
        return replace(self._update_for([job]), models={}, imports={})

    def run(self, jobs: Sequence[Job], after_job: Callable[[Job], None] = lambda job: None) -> None:
        """Write all the splits, hidden from other commands, and make them current unless any has failed."""
        update = self._update_for(jobs)
        # Until the vectors are current they count as set aside, and `prune` could delete them. `using` makes it wait.
        with (
            self.repository.using(passes=[job.key for job in jobs]),
            self.repository.writing(update, announce=False) as writer,
        ):
            writer.hold_back_imports()
            super().run(jobs, after_job)
            self.raise_failures()
        self._warn_of_earlier_splits(update)

    def _warn_of_earlier_splits(self, update: Update) -> None:
        """Warn if, say, a new test split now stands beside an earlier import's train, perhaps from another model."""
        stored_imports = self.repository.versions.imports
        for name, new_hashes in update.imports.items():
            if _WHOLE_SOURCE in new_hashes:  # Then the store keeps earlier splits only if from the same vectors.
                continue
            current_hashes = stored_imports[name][0]  # The current version comes first.
            earlier_splits = [split for split in SPLITS if split in current_hashes and split not in new_hashes]
            if earlier_splits:
                warn(
                    f"{name.model} also has {name.language} {join_names(earlier_splits)} from an earlier "
                    "import. Unless the same encoder made both, import those again, or the scores will mean nothing."
                )
