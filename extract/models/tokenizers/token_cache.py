"""Keeps a model's tokenised text for its twin, the copy with random weights, which runs next on the same text."""

import pickle

import pandas as pd
import xxhash

from probestore.extract.models.encoder import Block, PreparedBlock
from probestore.extract.models.tokenizers.subwords import Subwords
from probestore.store.hashing import digest_frame
from probestore.store.records import Tokens

_MAX_TOKENS = 2_000_000  # About 130 MB. The twin tokenises any further text again.


class TokenCache:
    """Remembers what one model's `Subwords` have made. It keeps nothing until `is_on` is set.

    Each method does what that of `Subwords` does. `tokens` is the choice of tokenizer that `subwords` was made for.
    """

    def __init__(self) -> None:
        self.is_on = False
        self._blocks: dict[bytes, PreparedBlock] = {}
        self._split_counts: dict[tuple[Tokens, str, str], dict[str, int]] = {}
        self._token_count = 0

    def prepare(self, subwords: Subwords, tokens: Tokens, block: Block) -> PreparedBlock:
        """Return a tokenised block. The first blocks are those that stay, since the twin takes them in order."""
        if not self.is_on:
            return subwords.prepare(block)
        key = xxhash.xxh3_128_digest(pickle.dumps((tokens, block)))
        if key in self._blocks:
            return self._blocks[key]
        prepared = subwords.prepare(block)
        self._token_count += int(prepared.inputs.lengths.sum())
        if self._token_count <= _MAX_TOKENS:
            self._blocks[key] = prepared
        return prepared

    def count_split(self, subwords: Subwords, tokens: Tokens, texts: pd.Series, unit: str) -> dict[str, int]:
        """Return the audit's counts that only a whole split gives."""
        if not self.is_on:
            return subwords.count_split(texts, unit)
        key = (tokens, unit, digest_frame(texts.to_frame()))
        if key not in self._split_counts:
            self._split_counts[key] = subwords.count_split(texts, unit)
        return self._split_counts[key]

    def clear(self) -> None:
        self._blocks.clear()
        self._split_counts.clear()
        self._token_count = 0
