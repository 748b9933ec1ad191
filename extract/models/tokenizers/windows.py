"""`Windows`: a model's inputs for some rows, which are words or sentences. `subwords.py` makes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from probestore.extract.models.tokenizers.alignment import Indices

NO_WINDOW = -1


@dataclass(frozen=True)
class Windows:
    """Distinct model inputs, and each row's place in them. Row r's subwords are `ids[window[r]][start[r]:stop[r]]`."""

    ids: list[tuple[int, ...]]  # The token ids of each window.
    window: Indices  # It is -1 for a row with no subwords.
    start: Indices
    stop: Indices
    # The positions that the poolings of these names take. In a template, a sentence's lie outside its own subwords.
    first: Indices
    last: Indices
    first_piece: Indices  # `start`, or the next position if a word's first subword is a bare marker.
    type_ids: list[tuple[int, ...]] = field(default_factory=list)  # For pairs, which text each token is in, by window.

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        """Join the windows of several blocks, with each block's rows after those of the one before.

        A window that several blocks have, such as a sentence that straddles two, is kept once.
        """
        numbers: dict[tuple[tuple[int, ...], tuple[int, ...]], int] = {}  # By token ids and type ids.
        renumbered = []
        has_pairs = any(part.type_ids for part in parts)
        for part in parts:
            type_ids: list[tuple[int, ...]] = [()] * len(part.ids)
            if has_pairs:  # A part of single texts then has type 0 throughout.
                type_ids = part.type_ids or [(0,) * len(ids) for ids in part.ids]
            new_numbers = [numbers.setdefault(key, len(numbers)) for key in zip(part.ids, type_ids, strict=True)]
            # `NO_WINDOW`, as an index, picks the last entry.
            renumbered.append(np.array([*new_numbers, NO_WINDOW])[part.window])
        return cls(
            [ids for ids, _ in numbers],
            window=np.concatenate(renumbered),
            start=np.concatenate([part.start for part in parts]),
            stop=np.concatenate([part.stop for part in parts]),
            first=np.concatenate([part.first for part in parts]),
            last=np.concatenate([part.last for part in parts]),
            first_piece=np.concatenate([part.first_piece for part in parts]),
            type_ids=[type_ids for _, type_ids in numbers] if has_pairs else [],
        )

    @cached_property
    def lengths(self) -> Indices:
        """The number of tokens in each window."""
        return np.array([len(ids) for ids in self.ids], np.int64)

    @property
    def empty_rows(self) -> list[int]:
        """The rows that have no subwords."""
        return np.flatnonzero(self.window == NO_WINDOW).tolist()
