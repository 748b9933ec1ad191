"""Defines `Encoder`, the interface through which extraction gets vectors, and the values that pass through it.

An encoder may be a pretrained transformer, an untrained baseline, a remote service or a file of imported vectors. A
split of a corpus is a table with one row for each word or sentence, and `extract/jobs/blocks.py` hands it to the
encoder in blocks of rows: one at a time to `prepare`, and then one or more to `encode`.

An *encoder* here is any source of vectors, so a decoder-only model has one too. A *precision* is the floating-point
type that it runs in. The *audit* is the report on how a tokenizer treats a corpus.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd
from numpy.typing import NDArray

from probestore.store.records import Machine, Tokens

Advance = Callable[[float], None]  # Moves a progress bar on by the given amount.


@dataclass(frozen=True)
class Block:
    """Consecutive rows of a split, with the whole sentences that hold them.

    Attributes
    ----------
    unit
        What one row is: "word" or "sentence".
    sentences
        For words, one list of words for each sentence. For sentences, their texts.
    rows
        Which of these words or texts are the block's rows. The first and last sentence may have words outside them.
    written
        Each word's `as_written`, if the table has that column: the text that starts at the word, with any space after.
    first_row
        The position of the block's first row in the split's table.
    second_texts
        If each row is a pair, its second text. `sentences` then has the first.
    targets
        If each row is one target word, its position in its sentence. `sentences` then has one sentence for each row.
    """

    unit: str
    sentences: Sequence[Any]
    rows: slice
    written: Sequence[Sequence[str]] | None = None
    first_row: int = 0
    second_texts: Sequence[str] | None = None
    targets: Sequence[int] | None = None

    @property
    def whole_texts(self) -> Sequence[str]:
        """Each row of sentences as one string, for an encoder with no tokenizer. A line break joins a pair."""
        if self.second_texts is None:
            return self.sentences
        return [f"{first}\n{second}".strip() for first, second in zip(self.sentences, self.second_texts, strict=True)]


@dataclass(frozen=True)
class PreparedBlock:
    """A block that has been tokenised, and so is ready for the model."""

    inputs: Any  # In whatever form the same encoder's `encode` takes.
    empty_rows: list[int]  # The rows that gave the model nothing to read. Their vectors are zeros.
    counts: dict[str, int]  # Figures for the tokenizer audit, such as the number of unknown tokens.


@dataclass(frozen=True)
class VectorRequest:
    """Which vectors to take from some blocks, and in which NumPy type."""

    poolings: Sequence[str]  # How a row's subwords become one vector, such as "first" or "mean".
    layers: Sequence[int]  # In rising order. Layer 0 is the embeddings.
    dtype: str
    # Whether the vectors are only to be compared, as fp16 is with fp32. Any inf or NaN is then left in them, and causes
    # no `StartOver`.
    is_trial: bool = False


@dataclass(frozen=True)
class EncodedLayers:
    """The vectors of some blocks at some layers, which may still be on the GPU."""

    layers: Sequence[int]
    fetch: Callable[[], NDArray[Any]]  # Returns them as (pooling, layer, row, dim). The writing thread calls it.


class StartOver(Exception):
    """Asks the caller to give the unwritten blocks again, as after running out of memory or overflowing fp16.

    If `before_retry` is a function, the caller runs that before it tries again. It does so outside its `except`
    clause, since the function reloads the model and the traceback still holds the old weights.
    """

    def __init__(self, first: Callable[[], object] | None = None) -> None:
        self.before_retry = first


class Encoder(Protocol):
    """Anything that turns blocks of text into vectors. A subclass inherits the methods that have a body here."""

    depth: int  # The number of layers that have vectors, counting the embeddings.
    dim: int  # The width of a vector.
    machine: Machine  # The device and the precision that it runs in now.

    def list_narrow_precisions(self) -> list[str] | None:
        """Return the 16-bit types that `--precision auto` may try, or None if there is no precision to choose."""
        return None

    def set_precision(self, precision: str) -> str:
        """Change to `precision` if that is possible, and return the precision now in use."""
        return self.machine.precision

    def start_split(self, table: pd.DataFrame, unit: str, tokens: Tokens) -> dict[str, int]:
        """Get ready for one split's blocks, and return the audit's counts that only the whole split can give.

        `tokens` names any tokenizer file that this split needs in place of the default, and any language tag: the token
        that tells a translation model the text's language.
        """

    def prepare(self, block: Block) -> PreparedBlock:
        """Do the CPU's part of the work, such as tokenising. This runs in another thread while `encode` runs."""

    def should_encode_together(self, blocks: Sequence[PreparedBlock], request: VectorRequest) -> bool:
        """Return whether `encode` should get all these blocks in one call. By default, it gets one at a time."""
        return False

    def encode(
        self, blocks: Sequence[PreparedBlock], request: VectorRequest, advance: Advance
    ) -> Iterator[EncodedLayers]:
        """Run the blocks and yield their vectors, with each block's rows after those of the one before.

        The layers may come all at once or a few at a time. `advance` gets fractions of the work, which add up to 1.
        """

    def close(self) -> None:
        """Free any memory that is slow to collect as garbage. The encoder is not used afterwards."""
        return None
