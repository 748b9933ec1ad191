"""Cut a split into blocks, and stream them through an encoder (a loaded model) into the store, the folder of vectors.

- A split's *unit* is what one row of its table is: a word or a sentence.
- A *block* is a fixed range of rows, which the store keeps as one file for each layer.
- A *round* is the blocks that the encoder runs together. It takes as many as its memory budget allows.
- A *pooling* is a way to make one vector from a row's subwords, such as their mean.
- A *group* is the stored vectors of one model, split and pooling. Its `GroupWriter` knows the blocks that it lacks.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd

from probestore.extract.models.encoder import Advance, Block, EncodedLayers, Encoder, PreparedBlock, VectorRequest
from probestore.extract.models.tokenizers.spans import locate_words
from probestore.store.records import AS_WRITTEN, CONTEXT_COLUMNS, SECOND_TEXT, TEXT_AFTER, TEXT_BEFORE, has_target_words
from probestore.store.repository import GroupWriter

Round = dict[int, PreparedBlock]  # Tokenised blocks, by their numbers.

_WORDS_AT_ONCE = 32_768  # Bounds the memory that joining words into sentences takes.
# For the progress bar, a sentence's words are guessed from its characters.
_CHARACTERS_PER_WORD = 6
_MAX_WORDS_PER_SENTENCE = 300
_WORD_AND_SPACE = re.compile(r"[^ ]+ ?")


def row_slices(row_count: int, size: int) -> list[slice]:
    """Divide a table's rows into slices of `size` rows. The last may be shorter."""
    return [slice(start, min(start + size, row_count)) for start in range(0, row_count, size)]


def make_block(table: pd.DataFrame, unit: str, rows: slice) -> Block:
    """Return some rows of a split with the whole sentences that hold them.

    A word needs its whole sentence as context, so a sentence that straddles two blocks is given in both.
    """
    if unit == "sentence":
        texts = table["text"].iloc[rows].tolist()
        second_texts = table[SECOND_TEXT].iloc[rows].tolist() if SECOND_TEXT in table else None
        return Block(unit, texts, slice(0, len(texts)), first_row=rows.start, second_texts=second_texts)
    if has_target_words(table):
        return _make_block_of_targets(table, rows)
    sentence_of_row = table["sentence"].to_numpy()
    first_sentence = sentence_of_row[rows.start]
    last_sentence = sentence_of_row[rows.stop - 1]
    # The row at which each of these sentences starts, and then the row after the last of them.
    boundaries = np.searchsorted(sentence_of_row, np.arange(first_sentence, last_sentence + 2)).tolist()
    offset = boundaries[0]

    def split_into_sentences(column: str) -> list[list[str]]:
        values = table[column].iloc[offset : boundaries[-1]].tolist()
        return [values[start - offset : stop - offset] for start, stop in pairwise(boundaries)]

    # This optional column keeps the corpus's own spelling and spacing, such as "du " for the words "de" and "le".
    # Without it, a sentence's words are joined with spaces.
    as_written = split_into_sentences(AS_WRITTEN) if AS_WRITTEN in table else None
    rows_in_block = slice(rows.start - offset, rows.stop - offset)
    return Block(unit, split_into_sentences("text"), rows_in_block, as_written, rows.start)


def _make_block_of_targets(table: pd.DataFrame, rows: slice) -> Block:
    """Return some target words, each with the words of its own sentence."""
    sentences = []
    as_written = []
    targets = []
    for before, target, after in table[[TEXT_BEFORE, "text", TEXT_AFTER]].iloc[rows].itertuples(index=False):
        words_before = _WORD_AND_SPACE.findall(before)
        # A space ends the sentence, as it does in the column `as_written`.
        space = " " if after[:1] in ("", " ") else ""
        words_after = _WORD_AND_SPACE.findall(after + " ")
        written = [*words_before, target + space, *words_after]
        as_written.append(written)
        sentences.append([word.removesuffix(" ") for word in written])
        targets.append(len(words_before))
    return Block("word", sentences, slice(0, len(targets)), as_written, rows.start, targets=targets)


def sentence_texts(table: pd.DataFrame, unit: str) -> Iterator[str]:
    """Yield each sentence of a split as the string that a model gets.

    A table of words is read in slices of rows, so a sentence that straddles two slices is yielded twice.
    """
    if unit == "sentence":
        yield from table["text"]
        yield from table.get(SECOND_TEXT, ())
        return
    for rows in row_slices(len(table), _WORDS_AT_ONCE):
        for sentence in locate_words(make_block(table, unit, rows)):
            yield sentence.text


def estimate_words(table: pd.DataFrame, unit: str, rows: slice) -> int:
    """Return roughly how many words the model reads for `rows`. The progress bar counts these."""
    if unit == "word" and not has_target_words(table):
        return rows.stop - rows.start
    characters = sum(table[name].iloc[rows].str.len() for name in ("text", *CONTEXT_COLUMNS) if name in table)
    words = pd.Series(characters) // _CHARACTERS_PER_WORD + 1
    return int(words.clip(upper=_MAX_WORDS_PER_SENTENCE).sum())


def missing_layers_by_block(writers: Sequence[GroupWriter]) -> dict[int, list[int]]:
    """Return the layers to compute for each block that any of the writers lacks, in the order of the blocks."""
    layers_by_block: dict[int, set[int]] = {}
    for writer in writers:
        for block, layers in writer.missing_layers().items():
            layers_by_block.setdefault(block, set()).update(layers)
    return {block: sorted(layers_by_block[block]) for block in sorted(layers_by_block)}


def stream_to_store(
    encoder: Encoder,
    table: pd.DataFrame,
    writers: Sequence[GroupWriter],
    advance: Advance,
    before_write: Callable[[], None],
) -> None:
    """Compute and write all the blocks of one split that the writers lack.

    While the model runs one round, one thread tokenises the next, and another writes the one before.

    Parameters
    ----------
    encoder, table
        The loaded model, and the split's rows.
    writers
        One for each pooling.
    advance
        Moves the progress bar on by a number of words.
    before_write
        Is called before each write, and may raise to prevent it, as when the model's files have changed meanwhile.
    """
    stream = _Stream(encoder, table, writers, before_write)
    with ThreadPoolExecutor(1) as tokenising_thread, ThreadPoolExecutor(1) as writing_thread:
        last_write: Future[None] | None = None
        for blocks in _prefetch(stream.tokenise_rounds(), tokenising_thread):
            advance_by_share = partial(_advance_by_share, advance, stream.count_words(blocks))
            for encoded in encoder.encode(list(blocks.values()), stream.request_for(blocks), advance_by_share):
                if last_write:  # Wait for it, so that unwritten vectors do not pile up in memory.
                    last_write.result()
                last_write = writing_thread.submit(stream.write, blocks, encoded)
                del encoded  # Otherwise this name would keep a third round's vectors in memory.
        if last_write:
            last_write.result()


class _Stream:
    """The stages of `stream_to_store`, with the state that they share."""

    def __init__(
        self, encoder: Encoder, table: pd.DataFrame, writers: Sequence[GroupWriter], before_write: Callable[[], None]
    ) -> None:
        self._encoder = encoder
        self._table = table
        self._writers = writers
        self._before_write = before_write
        self._group = writers[0].group  # All the writers' groups have the same rows and blocks.
        self._layers_by_block = missing_layers_by_block(writers)
        # Counts, such as of unknown tokens, are stored with each block. Those of the whole split go with block 0.
        # `tokens` names any tokenizer file or language tag that this split needs in place of the model's default.
        self._split_counts = encoder.start_split(table, self._group.table_unit, self._group.tokens)

    def request_for(self, blocks: Iterable[int]) -> VectorRequest:
        """Return the poolings, layers and dtype to compute for some blocks, which are given by their numbers."""
        layers: set[int] = set()
        for block in blocks:
            layers.update(self._layers_by_block[block])
        poolings = [writer.group.pooling for writer in self._writers]
        widest_dtype = max(writer.group.dtype for writer in self._writers)  # "float32" sorts after "float16".
        return VectorRequest(poolings, sorted(layers), widest_dtype)

    def count_words(self, blocks: Iterable[int]) -> int:
        return sum(estimate_words(self._table, self._group.table_unit, self._group.block(block)) for block in blocks)

    def tokenise_rounds(self) -> Iterator[Round]:
        """Tokenise the missing blocks, and yield them in rounds that are as large as the encoder takes."""
        blocks: Round = {}
        for number in self._layers_by_block:
            prepared = self._encoder.prepare(make_block(self._table, self._group.table_unit, self._group.block(number)))
            with_next = blocks | {number: prepared}
            if blocks and not self._encoder.should_encode_together(
                list(with_next.values()), self.request_for(with_next)
            ):
                yield blocks
                blocks = {number: prepared}
            else:
                blocks = with_next
        if blocks:
            yield blocks

    def write(self, blocks: Round, encoded: EncodedLayers) -> None:
        """Write some layers of one round. In `encoded`, the rows of its blocks follow each other."""
        vectors_by_pooling = encoded.fetch()
        self._before_write()
        start = 0
        for number, prepared in blocks.items():
            rows = self._group.block(number)
            stop = start + rows.stop - rows.start
            counts = dict(prepared.counts)
            if number == 0:
                counts |= self._split_counts
            # An empty row is one whose text gave the model no token, such as an invisible character. It gets zeros.
            for writer, vectors in zip(self._writers, vectors_by_pooling, strict=True):
                writer.write(number, encoded.layers, vectors[:, start:stop], prepared.empty_rows, counts)
            start = stop


def _prefetch(rounds: Iterator[Round], thread: ThreadPoolExecutor) -> Iterator[Round]:
    """Yield the rounds, while `thread` makes the next one. An empty round marks the end."""
    upcoming: Future[Round] = thread.submit(next, rounds, {})
    while blocks := upcoming.result():
        upcoming = thread.submit(next, rounds, {})
        yield blocks


def _advance_by_share(advance: Advance, round_words: int, share: float) -> None:
    """Move the progress bar on by a `share` (from 0 to 1) of a round's words. An encoder reports only shares."""
    advance(share * round_words)
