"""Cutting a split into blocks, and streaming them through an encoder into the store."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from probestore.extract.models.encoder import Advance, Block, Encoder, Prepared
from probestore.extract.models.spans import spell
from probestore.store.items import AS_WRITTEN
from probestore.store.writer import GroupWriter

_WORDS_AT_ONCE = 32_768


def block_of(table: pd.DataFrame, unit: str, rows: slice) -> Block:
    """The whole sentences that hold `rows`. One that straddles two blocks is run in both."""
    if unit == "sentence":
        return Block(unit, table["text"].iloc[rows].tolist(), slice(0, rows.stop - rows.start))
    numbers = table["sentence"].to_numpy()
    edges = np.searchsorted(numbers, np.arange(numbers[rows.start], numbers[rows.stop - 1] + 2)).tolist()

    def by_sentence(column: str) -> list[list[str]]:
        cells = table[column].iloc[edges[0] : edges[-1]].tolist()
        return [cells[start - edges[0] : stop - edges[0]] for start, stop in pairwise(edges)]

    written = by_sentence(AS_WRITTEN) if AS_WRITTEN in table else None
    return Block(unit, by_sentence("text"), slice(rows.start - edges[0], rows.stop - edges[0]), written)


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


def stream(encoder: Encoder, table: pd.DataFrame, writers: Sequence[GroupWriter], advance: Advance) -> None:
    """While the model runs one block, the next is tokenised and the one before is written."""
    group, work = writers[0].group, missing_blocks(writers)
    poolings = [writer.group.pooling for writer in writers]
    dtype = max(writer.group.dtype for writer in writers)
    of_split = encoder.turn_to(table, group.unit, group.tokens)

    def prepare(block: int) -> Prepared:
        return encoder.prepare(block_of(table, group.unit, group.block(block)))

    def write(block: int, prepared: Prepared, fetch: Callable[[], NDArray[Any]]) -> None:
        counts = prepared.counts | (of_split if block == 0 else {})
        for writer, values in zip(writers, fetch(), strict=True):
            writer.write(block, work[block], values, prepared.empty, counts)

    with ThreadPoolExecutor(1) as tokenising, ThreadPoolExecutor(1) as writing:
        numbers = list(work)
        upcoming = [tokenising.submit(prepare, block) for block in numbers[:1]]
        written: Future[None] | None = None
        for at, block in enumerate(numbers):
            prepared = upcoming.pop().result()
            upcoming += [tokenising.submit(prepare, following) for following in numbers[at + 1 : at + 2]]
            weight = effort(table, group.unit, group.block(block))
            fetch = encoder.encode(prepared, poolings, work[block], dtype, lambda share, w=weight: advance(share * w))  # type: ignore[misc]
            if written:
                written.result()
            written = writing.submit(write, block, prepared, fetch)
            del fetch  # Or it would hold a third block in memory.
        if written:
            written.result()
