"""Running a few rows of a split through a model, and keeping their vectors in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.extract.jobs.blocks import block_of
from probestore.extract.models.encoder import Advance, Encoder, Prepared, StartOver, Wanted
from probestore.store.records import Tokens

# In a sample. Each sentence gives many words, but only one sentence vector.
SAMPLED_SENTENCES = {"word": 8, "sentence": 16}
_MOST_ROWS = 512


@dataclass(frozen=True)
class Sample:
    """Whole sentences of one split. `rows` are the positions there of the first rows of `table`, which are wanted."""

    table: pd.DataFrame
    unit: str
    tokens: Tokens
    rows: NDArray[np.intp]

    @classmethod
    def of(cls, table: pd.DataFrame, unit: str, tokens: Tokens, first_rows: int | None = None) -> "Sample":
        """Take sentences at even steps through a split's table, or through its `first_rows`."""
        numbers = table["sentence"].to_numpy()
        chosen = np.linspace(numbers[0], numbers[:first_rows][-1], SAMPLED_SENTENCES[unit]).round()
        rows = np.flatnonzero(np.isin(numbers, chosen))
        sampled = table.iloc[rows].assign(sentence=pd.factorize(numbers[rows])[0])
        return cls(sampled.reset_index(drop=True), unit, tokens, rows[:_MOST_ROWS])


@dataclass(frozen=True)
class Vectors:
    values: NDArray[np.float32]  # (pooling, layer, row, dim)
    has_token: NDArray[np.bool_]  # By row. The others' vectors are zeros.


def run_samples(encoder: Encoder, samples: Sequence[Sample], wanted: Wanted) -> Iterator[Vectors]:
    """Yield the vectors of each sample."""
    blocks = []
    for sample in samples:
        encoder.turn_to(sample.table, sample.unit, sample.tokens)
        blocks.append(encoder.prepare(block_of(sample.table, sample.unit, slice(0, len(sample.rows)))))
    return run_blocks(encoder, blocks, [len(sample.rows) for sample in samples], wanted, lambda _: None)


def run_blocks(
    encoder: Encoder, blocks: Sequence[Prepared], sizes: Sequence[int], wanted: Wanted, advance: Advance
) -> Iterator[Vectors]:
    """Yield the vectors of each block, whose rows `sizes` counts. Blocks share a pass over streamed weights."""
    start = 0
    while start < len(blocks):
        stop = start + 1
        while stop < len(blocks) and encoder.takes_together(blocks[start : stop + 1], wanted):
            stop += 1
        values = np.empty((len(wanted.poolings), len(wanted.layers), sum(sizes[start:stop]), encoder.dim), np.float32)
        try:
            for encoded in encoder.encode(blocks[start:stop], wanted, advance):
                values[:, [wanted.layers.index(layer) for layer in encoded.layers]] = encoded.fetch()
        except StartOver as request:
            before_the_next = request.first
        else:
            parts = np.split(values, np.cumsum(sizes[start : stop - 1], dtype=int), axis=2)
            for block, part in zip(blocks[start:stop], parts, strict=True):
                yield Vectors(part, np.isin(np.arange(part.shape[2]), block.empty, invert=True))
            before_the_next, start = None, stop
        if before_the_next:  # Only now, since an error holds on to the memory of all that it interrupted.
            before_the_next()


def matrices(encoder: Encoder, samples: Sequence[Sample], wanted: Wanted) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Yield each sample's vectors for each pooling and layer, with words that say which they are."""
    for vectors in run_samples(encoder, samples, wanted):
        for pooling, layers in zip(wanted.poolings, vectors.values, strict=True):
            for layer, matrix in zip(wanted.layers, layers, strict=True):
                yield f"the `{pooling}` vectors of layer {layer}", matrix[vectors.has_token]
