"""What the pipeline asks of a model, whether pretrained, untrained or remote."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import pandas as pd
from numpy.typing import NDArray

from probestore.store.records import Machine, Tokens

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
    first_row: int = 0  # In the split's table.


@dataclass(frozen=True)
class Prepared:
    """A block that is ready for the model."""

    inputs: Any
    empty: list[int]
    counts: dict[str, int]


@dataclass(frozen=True)
class Wanted:
    """The vectors to take from some blocks."""

    poolings: Sequence[str]
    layers: Sequence[int]
    dtype: str
    is_trial: bool = False  # Whether an overflow is to show in the vectors, and not to change the precision.


@dataclass(frozen=True)
class Encoded:
    """Some layers of some blocks. `fetch`, run by the writing thread, gives (poolings, layers, rows, dim)."""

    layers: Sequence[int]
    fetch: Callable[[], NDArray[Any]]


class StartOver(Exception):
    """An encoder is to be given the unwritten blocks again, after `first` has run."""

    def __init__(self, first: Callable[[], object] | None = None) -> None:
        self.first = first


class Encoder(Protocol):
    depth: int
    dim: int
    machine: Machine

    def narrow_precisions(self) -> list[str] | None:
        """List the types that `auto` may try in place of fp32. None if it has no precision to choose."""
        return None

    def run_in(self, precision: str) -> str:
        """Change to a precision, and return the one that it then runs in."""
        return self.machine.precision

    def turn_to(self, table: pd.DataFrame, unit: str, tokens: Tokens) -> dict[str, int]:
        """Get ready for one split's blocks. Returns the counts that only the whole split can give."""

    def prepare(self, block: Block) -> Prepared:
        """Do the host's share of the work. Runs beside `encode`, in another thread."""

    def takes_together(self, blocks: Sequence[Prepared], wanted: Wanted) -> bool:
        """Whether `encode` should get all of these at once. Unless it says so, it gets one."""
        return False

    def encode(self, blocks: Sequence[Prepared], wanted: Wanted, advance: Advance) -> Iterator[Encoded]:
        """Run the blocks, whose rows then follow each other, and report progress in shares of them."""
