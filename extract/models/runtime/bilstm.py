"""The sentence tasks' baseline: an untrained BiLSTM over words, mean-pooled."""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
import xxhash
from numpy.typing import NDArray

from probestore.extract.models.encoder import Advance, Block, Encoded, Encoder, Prepared, Wanted
from probestore.store.records import BILSTM_NAME, Machine, ModelInfo, Tokens

NAME = BILSTM_NAME
BLUEPRINT = ModelInfo(source="", revision="seed-0", options="", depth=1, dim=768, architecture="bilstm", limit=512)
_EMBEDDING_DIM = 300
_BATCH = 16


@lru_cache(maxsize=50_000)
def _embedding(word: str) -> NDArray[np.float32]:
    """A random vector seeded by the word itself, so that no vocabulary ties it to a corpus."""
    letters = "".join(character for character in word if unicodedata.category(character)[0] != "P") or word
    seed = xxhash.xxh3_64_intdigest(unicodedata.normalize("NFC", letters.casefold()).encode())
    return np.random.default_rng(seed).standard_normal(_EMBEDDING_DIM, np.float32)


class BiLstmEncoder(Encoder):
    depth, dim = BLUEPRINT.depth, BLUEPRINT.dim

    def __init__(self) -> None:
        import torch

        self.machine = Machine("cpu", "fp32")
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self.directions = [torch.nn.LSTM(_EMBEDDING_DIM, self.dim // 2).requires_grad_(False) for _ in range(2)]

    def turn_to(self, table: pd.DataFrame, unit: str, tokens: Tokens) -> dict[str, int]:
        return {}

    def prepare(self, block: Block) -> Prepared:
        sentences = [text.split()[: BLUEPRINT.limit] for text in block.sentences]
        return Prepared(sentences, [row for row, words in enumerate(sentences) if not words], {})

    def encode(self, blocks: Sequence[Prepared], wanted: Wanted, advance: Advance) -> Iterator[Encoded]:
        import torch
        from torch.nn.utils.rnn import pad_sequence

        sentences = blocks[0].inputs
        pooled = np.zeros((1, 1, len(sentences), self.dim), wanted.dtype)
        order = sorted((row for row, words in enumerate(sentences) if words), key=lambda row: len(sentences[row]))
        for at in range(0, len(order), _BATCH):
            rows = order[at : at + _BATCH]
            forward = [torch.from_numpy(np.stack([_embedding(word) for word in sentences[row]])) for row in rows]
            lengths = torch.tensor([len(words) for words in forward])
            weights = (torch.arange(int(lengths.max()))[:, None] < lengths) / lengths
            # Each direction reads its own copy, padded at its end, so that padding reaches no word.
            inputs = (pad_sequence(forward), pad_sequence([words.flip(0) for words in forward]))
            halves = [
                (lstm(words)[0] * weights[..., None]).sum(0)
                for lstm, words in zip(self.directions, inputs, strict=True)
            ]
            pooled[0, 0, rows] = torch.cat(halves, 1).numpy()
            advance(len(rows) / len(order))
        yield Encoded(wanted.layers, lambda: pooled)
