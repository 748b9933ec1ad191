"""What the pipeline asks of a model, whether pretrained, untrained or remote."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd
from numpy.typing import NDArray

from probestore.store.groups import Tokens
from probestore.store.provenance import Machine

Advance = Callable[[float], None]


@dataclass(frozen=True)
class Block:
    """A run of rows, with the whole sentences that hold them.

    Word rows come as one list of words for each sentence; `rows` says which of these words are the
    block's own, and `written` has each word's `as_written`, if the table does. Sentence rows come as texts.
    """

    unit: str
    sentences: Sequence[Any]
    rows: slice
    written: Sequence[Sequence[str]] | None = None


@dataclass(frozen=True)
class Prepared:
    """A block that is ready for the model."""

    inputs: Any
    empty: list[int]
    counts: dict[str, int]


class Encoder(Protocol):
    depth: int
    dim: int
    machine: Machine

    def turn_to(self, table: pd.DataFrame, unit: str, tokens: Tokens) -> dict[str, int]:
        """Get ready for one split's blocks. Returns the counts that only the whole split can give."""

    def prepare(self, block: Block) -> Prepared:
        """Do the host's share of the work. Runs beside `encode`, in another thread."""

    def encode(
        self, prepared: Prepared, poolings: Sequence[str], layers: Sequence[int], dtype: str, advance: Advance
    ) -> Callable[[], NDArray[Any]]:
        """Start on a block, and report progress in shares of it.

        Returns a function, run by the writing thread, that gives (poolings, layers, rows, dim).
        """
