"""What the pipeline asks of a model, whether pretrained, untrained or remote."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from numpy.typing import NDArray

Advance = Callable[[float], None]


@dataclass(frozen=True)
class Blueprint:
    """What can be known of a model without its weights. It is stored, so that a rerun needs no hub."""

    source: str  # The hub id; "" for a folder, whose path never enters a store.
    revision: str
    options: str  # A hash of the tokenizer options and any declared length limit.
    depth: int
    dim: int
    architecture: str
    decoder: bool = False
    limit: int = 0
    tokenizer: str = ""
    twin: str = ""
    card_languages: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Block:
    """A run of rows, with the whole sentences that hold them.

    Word rows come as one list of words for each sentence; `rows` says which of these words are the
    block's own. Sentence rows come as texts.
    """

    unit: str
    sentences: Sequence[Any]
    rows: slice


@dataclass(frozen=True)
class Prepared:
    """A block that is ready for the model."""

    inputs: Any
    empty: list[int]
    counts: dict[str, int]


class Encoder(Protocol):
    depth: int
    dim: int
    provenance: dict[str, str]

    def prepare(self, block: Block) -> Prepared:
        """Do the host's share of the work. Runs beside `encode`, in another thread."""

    def encode(
        self, prepared: Prepared, poolings: Sequence[str], layers: Sequence[int], dtype: str, advance: Advance
    ) -> Callable[[], NDArray[Any]]:
        """Start on a block, and report progress in shares of it.

        Returns a function, run by the writing thread, that gives (poolings, layers, rows, dim).
        """
