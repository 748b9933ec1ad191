"""Cutting a split into blocks, and streaming them through an encoder into the store."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from probestore.extract.models.encoder import Advance, Block, Encoded, Encoder, Prepared, Wanted
from probestore.extract.models.tokenizers.spans import spell
from probestore.store.records import AS_WRITTEN
from probestore.store.repository import GroupWriter

Round = dict[int, Prepared]  # The blocks that an encoder takes together, by their numbers.
_WORDS_AT_ONCE = 32_768


def block_of(table: pd.DataFrame, unit: str, rows: slice) -> Block:
    """The whole sentences that hold `rows`. One that straddles two blocks is run in both."""
    if unit == "sentence":
        return Block(unit, table["text"].iloc[rows].tolist(), slice(0, rows.stop - rows.start), first_row=rows.start)
    numbers = table["sentence"].to_numpy()
    edges = np.searchsorted(numbers, np.arange(numbers[rows.start], numbers[rows.stop - 1] + 2)).tolist()

    def by_sentence(column: str) -> list[list[str]]:
        cells = table[column].iloc[edges[0] : edges[-1]].tolist()
        return [cells[start - edges[0] : stop - edges[0]] for start, stop in pairwise(edges)]

    written = by_sentence(AS_WRITTEN) if AS_WRITTEN in table else None
    return Block(unit, by_sentence("text"), slice(rows.start - edges[0], rows.stop - edges[0]), written, rows.start)


def texts_of(table: pd.DataFrame, unit: str) -> Iterator[str]:
    """Each sentence, as a model gets it."""
    if unit == "sentence":
        yield from table["text"]
        return
    for start in range(0, len(table), _WORDS_AT_ONCE):
        block = block_of(table, unit, slice(start, min(start + _WORDS_AT_ONCE, len(table))))
        yield from (sentence.text for sentence in spell(block))


def effort(table: pd.DataFrame, unit: str, rows: slice) -> int:
    """Roughly how many words the model reads for `rows`, for the progress bar."""
    if unit == "word":
        return rows.stop - rows.start
    return int((table["text"].iloc[rows].str.len() // 6 + 1).clip(upper=300).sum())


def missing_blocks(writers: Sequence[GroupWriter]) -> dict[int, list[int]]:
    """For each block that any pooling lacks, the layers to compute."""
    layers: dict[int, set[int]] = {}
    for writer in writers:
        for block, missing in writer.missing().items():
            layers.setdefault(block, set()).update(missing)
    return {block: sorted(layers[block]) for block in sorted(layers)}


def stream(
    encoder: Encoder, table: pd.DataFrame, writers: Sequence[GroupWriter], advance: Advance, check: Callable[[], None]
) -> None:
    """While the model runs one round of blocks, the next is tokenised and the one before is written.

    `check` is called before each write, and may stop it.
    """
    group, work = writers[0].group, missing_blocks(writers)
    poolings, dtype = [writer.group.pooling for writer in writers], max(writer.group.dtype for writer in writers)
    of_split = encoder.turn_to(table, group.unit, group.tokens)

    def wanted_of(blocks: Iterable[int]) -> Wanted:
        return Wanted(poolings, sorted({layer for block in blocks for layer in work[block]}), dtype)

    def rounds() -> Iterator[Round]:
        together: Round = {}
        for block in work:
            larger = together | {block: encoder.prepare(block_of(table, group.unit, group.block(block)))}
            if together and not encoder.takes_together(list(larger.values()), wanted_of(larger)):
                yield together
                larger = {block: larger[block]}
            together = larger
        if together:
            yield together

    def write(blocks: Round, encoded: Encoded) -> None:
        vectors, start = encoded.fetch(), 0
        check()
        for block, prepared in blocks.items():
            rows, counts = group.block(block), prepared.counts | (of_split if block == 0 else {})
            stop = start + rows.stop - rows.start
            for writer, values in zip(writers, vectors, strict=True):
                writer.write(block, encoded.layers, values[:, start:stop], prepared.empty, counts)
            start = stop

    with ThreadPoolExecutor(1) as tokenising, ThreadPoolExecutor(1) as writing:
        written: Future[None] | None = None
        for blocks in _one_ahead(rounds(), tokenising):
            weight = sum(effort(table, group.unit, group.block(block)) for block in blocks)
            advance_round = partial(_advance_by_share, advance, weight)
            for encoded in encoder.encode(list(blocks.values()), wanted_of(blocks), advance_round):
                if written:
                    written.result()
                written = writing.submit(write, blocks, encoded)
                del encoded  # Or it would hold a third round in memory.
        if written:
            written.result()


def _one_ahead(rounds: Iterator[Round], thread: ThreadPoolExecutor) -> Iterator[Round]:
    upcoming: Future[Round] = thread.submit(next, rounds, {})
    while blocks := upcoming.result():
        upcoming = thread.submit(next, rounds, {})
        yield blocks


def _advance_by_share(advance: Advance, whole: int, share: float) -> None:
    advance(share * whole)
