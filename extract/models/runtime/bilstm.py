"""The baseline for sentence tasks: an untrained BiLSTM over random word embeddings, averaged over the words.

It shows how well a probe does on vectors that know a sentence's words and their order, but have learnt nothing.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
import pandas as pd
import xxhash
from numpy.typing import NDArray

from probestore.extract.models.encoder import Advance, Block, EncodedLayers, Encoder, PreparedBlock, VectorRequest
from probestore.store.records import BILSTM_NAME, Machine, ModelInfo, Tokens

NAME = BILSTM_NAME
MODEL_INFO = ModelInfo(source="", revision="seed-0", options="", depth=1, dim=768, architecture="bilstm", limit=512)
_EMBEDDING_DIM = 300
_BATCH_SIZE = 16


@lru_cache(maxsize=50_000)
def _embed_word(word: str) -> NDArray[np.float32]:
    """Return a random vector that is seeded by the word itself, so that no vocabulary ties it to a corpus.

    Case and punctuation are ignored, except in a word that is all punctuation.
    """
    letters = "".join(character for character in word if not unicodedata.category(character).startswith("P"))
    spelling = unicodedata.normalize("NFC", (letters or word).casefold())
    seed = xxhash.xxh3_64_intdigest(spelling.encode())
    return np.random.default_rng(seed).standard_normal(_EMBEDDING_DIM, np.float32)


class BiLstmEncoder(Encoder):
    """The BiLSTM as an `Encoder`. It has one layer and one pooling, and always runs on the CPU in fp32.

    A *block* is a run of sentences, one to a row. A row with no words is *empty*, and gets a vector of zeros.
    """

    depth = MODEL_INFO.depth
    dim = MODEL_INFO.dim

    def __init__(self) -> None:
        import torch

        self.machine = Machine("cpu", "fp32")
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            self._forward_lstm = torch.nn.LSTM(_EMBEDDING_DIM, self.dim // 2).requires_grad_(False)
            self._backward_lstm = torch.nn.LSTM(_EMBEDDING_DIM, self.dim // 2).requires_grad_(False)

    def start_split(self, table: pd.DataFrame, unit: str, tokens: Tokens) -> dict[str, int]:
        """Return no counts of tokens, such as of unknown ones, as there is no tokenizer."""
        return {}

    def prepare(self, block: Block) -> PreparedBlock:
        """Split each sentence into words at its spaces, and cut it to the length limit."""
        sentences = [text.split()[: MODEL_INFO.limit] for text in block.whole_texts]
        empty_rows = [row for row, words in enumerate(sentences) if not words]
        return PreparedBlock(sentences, empty_rows, {})

    def encode(
        self, blocks: Sequence[PreparedBlock], request: VectorRequest, advance: Advance
    ) -> Iterator[EncodedLayers]:
        """Yield the vectors of one block, running its sentences in batches of similar length."""
        sentences = blocks[0].inputs
        pooled = np.zeros((1, 1, len(sentences), self.dim), request.dtype)  # (pooling, layer, row, dim)
        rows = [row for row, words in enumerate(sentences) if words]
        rows.sort(key=lambda row: len(sentences[row]))
        for start in range(0, len(rows), _BATCH_SIZE):
            batch_rows = rows[start : start + _BATCH_SIZE]
            pooled[0, 0, batch_rows] = self._encode_batch([sentences[row] for row in batch_rows])
            advance(len(batch_rows) / len(rows))
        yield EncodedLayers(request.layers, lambda: pooled)

    def _encode_batch(self, sentences: Sequence[Sequence[str]]) -> NDArray[np.float32]:
        """Return each sentence's mean state in the forward direction, followed by that in the backward one."""
        import torch
        from torch.nn.utils.rnn import pad_sequence

        embedded = []
        for words in sentences:
            embedded.append(torch.from_numpy(np.stack([_embed_word(word) for word in words])))
        lengths = torch.tensor([len(words) for words in sentences])
        is_word = torch.arange(int(lengths.max()))[:, None] < lengths  # (position, sentence)
        mean_weights = (is_word / lengths)[..., None]
        # Each direction reads a separate copy, padded at its end, so that padding reaches no word.
        forward_states, _ = self._forward_lstm(pad_sequence(embedded))
        backward_states, _ = self._backward_lstm(pad_sequence([vectors.flip(0) for vectors in embedded]))
        means = [(states * mean_weights).sum(0) for states in (forward_states, backward_states)]
        return torch.cat(means, 1).numpy()
