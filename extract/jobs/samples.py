"""Run a few rows of a split through a model, and return their vectors in memory. Nothing is stored.

Samples serve to compare a 16-bit precision with fp32, and to check stored vectors, such as those that an earlier
version of the extraction code made (`rechecking.py`). `embed` also uses `run_blocks` for a user's new text.

A split's *unit* is what one row is: "word" or "sentence". A *block* is a run of rows with the sentences that hold them.
An *encoder* is a loaded model, and a *pooling* makes one vector from a row's subwords.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.extract.jobs.blocks import make_block
from probestore.extract.models.encoder import Advance, Encoder, PreparedBlock, StartOver, VectorRequest
from probestore.store.records import Tokens

# By unit. Each sentence gives many word vectors, but only one sentence vector.
SENTENCES_PER_SAMPLE = {"word": 8, "sentence": 16}
_MAX_SAMPLE_ROWS = 512


@dataclass(frozen=True)
class Sample:
    """A few whole sentences of one split.

    Attributes
    ----------
    table
        Their rows, with the sentences numbered from 0 again.
    unit, tokens
        Whether a row is a word or a sentence, and any tokenizer file or language tag that the split needs.
    rows
        The positions in the whole split of the rows that get vectors. They are the first `len(rows)` of `table`.
    """

    table: pd.DataFrame
    unit: str
    tokens: Tokens
    rows: NDArray[np.intp]


@dataclass(frozen=True)
class BlockVectors:
    """The vectors of one block of rows, or of one sample."""

    values: NDArray[np.float32]  # (pooling, layer, row, dim)
    has_token: NDArray[np.bool_]  # For each row. One that the tokenizer gave no token has a vector of zeros.


def take_sample(table: pd.DataFrame, unit: str, tokens: Tokens, first_rows: int | None = None) -> Sample:
    """Take sentences at even steps through a split's table, or through only its first `first_rows` rows."""
    sentence_of_row = table["sentence"].to_numpy()
    last_sentence = sentence_of_row[:first_rows][-1]
    sentences = np.linspace(sentence_of_row[0], last_sentence, SENTENCES_PER_SAMPLE[unit]).round()
    rows = np.flatnonzero(np.isin(sentence_of_row, sentences))
    new_numbers, _ = pd.factorize(sentence_of_row[rows])
    sample_table = table.iloc[rows].assign(sentence=new_numbers).reset_index(drop=True)
    return Sample(sample_table, unit, tokens, rows[:_MAX_SAMPLE_ROWS])


def run_samples(encoder: Encoder, samples: Sequence[Sample], request: VectorRequest) -> Iterator[BlockVectors]:
    """Yield the vectors of each sample, for the poolings and layers in `request`."""
    blocks = []
    for sample in samples:
        encoder.start_split(sample.table, sample.unit, sample.tokens)
        blocks.append(encoder.prepare(make_block(sample.table, sample.unit, slice(0, len(sample.rows)))))
    row_counts = [len(sample.rows) for sample in samples]
    return run_blocks(encoder, blocks, row_counts, request, advance=lambda share: None)


def run_blocks(
    encoder: Encoder,
    blocks: Sequence[PreparedBlock],
    row_counts: Sequence[int],
    request: VectorRequest,
    advance: Advance,
) -> Iterator[BlockVectors]:
    """Yield the vectors of each tokenised block. `row_counts` has the number of rows in each.

    The encoder gets as many blocks at once as it takes. A model that is too large for its device then fetches each
    layer once for them all.
    """
    start = 0
    while start < len(blocks):
        stop = start + 1
        while stop < len(blocks) and encoder.should_encode_together(blocks[start : stop + 1], request):
            stop += 1
        shape = (len(request.poolings), len(request.layers), sum(row_counts[start:stop]), encoder.dim)
        values = np.empty(shape, np.float32)
        recover: Callable[[], object] | None = None
        try:
            for encoded in encoder.encode(blocks[start:stop], request, advance):
                layer_positions = [request.layers.index(layer) for layer in encoded.layers]
                values[:, layer_positions] = encoded.fetch()
        except StartOver as start_over:  # The encoder needs smaller batches or a wider precision.
            recover = start_over.before_retry
        else:
            yield from _split_by_block(values, blocks[start:stop], row_counts[start:stop])
            start = stop
        if recover:  # Outside the handler, where the error's traceback no longer holds the interrupted run's memory.
            recover()


def _split_by_block(
    values: NDArray[np.float32], blocks: Sequence[PreparedBlock], row_counts: Sequence[int]
) -> Iterator[BlockVectors]:
    """Yield each block's part of `values`, in which the blocks' rows follow each other."""
    first_row = 0
    for block, row_count in zip(blocks, row_counts, strict=True):
        has_token = np.isin(np.arange(row_count), block.empty_rows, invert=True)
        yield BlockVectors(values[:, :, first_row : first_row + row_count], has_token)
        first_row += row_count


def named_matrices(
    encoder: Encoder, samples: Sequence[Sample], request: VectorRequest
) -> Iterator[tuple[str, NDArray[np.float32]]]:
    """Yield a matrix (row, dim) for each sample, pooling and layer, with its name for a message.

    This is the form that `precision.choose_precisions` compares. Rows that have no token are left out.
    """
    for vectors in run_samples(encoder, samples, request):
        for pooling, matrix_by_layer in zip(request.poolings, vectors.values, strict=True):
            for layer, matrix in zip(request.layers, matrix_by_layer, strict=True):
                yield f"the `{pooling}` vectors of layer {layer}", matrix[vectors.has_token]
