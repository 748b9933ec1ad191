"""Runs a checkpoint's SentencePiece file as it stands, and compares it with the tokenizer that transformers builds.

Throughout, `loaded` is the tokenizer from transformers, which may have other rules than the file. A *piece* is
SentencePiece's word for a subword. `trained_tokenizer.py` decides when this file is used.
"""

import re
import shutil
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from probestore.extract.models.loading.tokenizer_loading import TRAINED_WITH
from probestore.extract.models.tokenizers.alignment import Segments
from probestore.extract.models.tokenizers.subwords import Subwords
from probestore.extract.models.tokenizers.tokenizer_json import encode_texts, get_algorithm, wrap_backend

# As SentencePiece numbers its algorithms, and the type of a piece that is not special, unknown or a byte.
_ALGORITHMS = {1: "Unigram", 2: "BPE"}
_NORMAL_PIECE = 1
_MIN_SHARED_VOCABULARY = 0.99  # The model must have more than this proportion of the file's pieces.
_UTF8_CONTINUATION = 0b10  # The top two bits of every byte of a character but its first.

_Subword = tuple[int, tuple[int, int]]  # The model's id for a subword, and the (start, end) of its characters.


class SentencePieceFile:
    """A checkpoint's SentencePiece file as a `TrainedTokenizer`: the tokenizer that the model was trained with.

    Make one with `read`. Where it can, it tokenises with the sentencepiece library itself, since a conversion to the
    tokenizers library normalises some combining marks differently.
    """

    def __init__(self, path: Path, proto: Any, loaded: Any) -> None:
        self.file = path.name
        self.algorithm = _ALGORITHMS[proto.trainer_spec.model_type]
        self._path = path
        self._proto = proto  # The file's parsed content.
        self._loaded = loaded

    @classmethod
    def read(cls, path: Path, loaded: Any) -> Self | None:
        """Read a file, or return None if it is not a SentencePiece model of Unigram or BPE."""
        from google.protobuf.message import DecodeError
        from sentencepiece.sentencepiece_model_pb2 import ModelProto

        try:
            proto = ModelProto.FromString(path.read_bytes())
        except DecodeError:  # tiktoken's files have the same names.
            return None
        if not proto.pieces or proto.trainer_spec.model_type not in _ALGORITHMS:
            return None
        return cls(path, proto, loaded)

    def matches_vocabulary(self) -> bool:
        """Return whether the model has nearly all the file's pieces.

        It may not, if its vocabulary was replaced and the earlier SentencePiece file was left in the checkpoint.
        """
        pieces = [entry.piece for entry in self._proto.pieces if entry.type == _NORMAL_PIECE]
        shared_count = sum(piece in self._vocabulary for piece in pieces)
        return shared_count > _MIN_SHARED_VOCABULARY * len(pieces)

    def is_text_folded_first(self) -> bool:
        """Return whether `loaded` lowers the case or strips accents where the file alone would not.

        ALBERT's tokenizer class does so, and ALBERT was trained on such text. The file by itself would then be wrong.
        """
        sample = "Á"  # It has both a case and an accent to lose.
        normalizer = self._loaded.backend_tokenizer.normalizer
        if not normalizer:
            return False
        by_loaded = normalizer.normalize_str(sample).strip("▁ ")
        return by_loaded != sample and by_loaded != self._processor.normalize(sample).strip("▁ ")

    def may_differ(self) -> bool:
        """Return True, since only trying texts can show that the two libraries agree."""
        return True

    def differs_on(self, texts: Sequence[str]) -> bool:
        """Return whether the file gives any of `texts` other ids than `loaded` does."""
        if self.is_text_folded_first():
            file_ids: Sequence[Sequence[int]] = encode_texts(self._converted_backend, texts)
        else:
            file_ids = self._segment(texts).ids
        return file_ids != encode_texts(self._loaded.backend_tokenizer, texts)

    def make_subwords(self, limit: int) -> Subwords:
        """Return a `Subwords` that uses the file to make inputs of at most `limit` tokens."""
        if self.is_text_folded_first():
            return Subwords(self.as_transformers(), limit)
        return Subwords(self._loaded, limit, self._segment)

    def as_transformers(self) -> Any:
        """Return the nearest transformers tokenizer. Its configuration names this file as the original."""
        return wrap_backend(self._converted_backend, self._loaded, **{TRAINED_WITH: self.file})

    def save(self, folder: Path) -> None:
        """Save the nearest transformers tokenizer, with a copy of the file."""
        self.as_transformers().save_pretrained(folder)
        shutil.copyfile(self._path, folder / self.file)

    # Tokenising with the sentencepiece library.

    @cached_property
    def _processor(self) -> Any:
        from sentencepiece import SentencePieceProcessor

        return SentencePieceProcessor(model_file=str(self._path))

    @cached_property
    def _vocabulary(self) -> dict[str, int]:
        """The model's id for each token."""
        return self._loaded.get_vocab()

    @cached_property
    def _model_ids(self) -> list[int]:
        """The model's id for each of the file's ids. They can differ: XLM-R's are one higher."""
        return [self._vocabulary.get(entry.piece, self._loaded.unk_token_id) for entry in self._proto.pieces]

    @cached_property
    def _added_token_pattern(self) -> re.Pattern[str] | None:
        """Matches the words that were added to the vocabulary after the file was made. None if there are none."""
        added = []
        for token in self._loaded.added_tokens_decoder.values():
            if not token.special and self._processor.piece_to_id(token.content) == self._processor.unk_id():
                added.append(token.content)
        if not added:
            return None
        added.sort(key=len, reverse=True)  # So that the longest match wins.
        return re.compile("|".join(re.escape(token) for token in added))

    def _segment(self, texts: Sequence[str]) -> Segments:
        """Return the model's ids for each text's subwords, and the characters that each covers."""
        ids = []
        offsets = []
        for text in texts:
            subwords = list(self._split(text))
            ids.append([token_id for token_id, _ in subwords])
            offsets.append([span for _, span in subwords])
        return Segments(ids, offsets)

    def _split(self, text: str) -> Iterator[_Subword]:
        """Yield a text's subwords: each added token whole, and the file's pieces for the text between those."""
        start = 0
        if self._added_token_pattern:
            for match in self._added_token_pattern.finditer(text):
                yield from self._split_by_file(text[start : match.start()], start)
                yield self._vocabulary[match[0]], match.span()
                start = match.end()
        yield from self._split_by_file(text[start:], start)

    def _split_by_file(self, text: str, first_character: int) -> Iterator[_Subword]:
        """Yield the pieces of a stretch of text that starts at `first_character` of the whole text."""
        from sentencepiece.sentencepiece_pb2 import SentencePieceText

        # SentencePiece counts offsets in bytes of UTF-8, and the alignment needs characters.
        starts_character = np.frombuffer(text.encode(), np.uint8) >> 6 != _UTF8_CONTINUATION
        character_at_byte = (np.concatenate([[0], np.cumsum(starts_character)]) + first_character).tolist()
        encoded = SentencePieceText.FromString(self._processor.encode(text, out_type="serialized_proto"))
        for piece in encoded.pieces:
            yield self._model_ids[piece.id], (character_at_byte[piece.begin], character_at_byte[piece.end])

    # Converting to the tokenizers library.

    @cached_property
    def _converted_backend(self) -> Any:
        """A copy of the `tokenizers.Tokenizer` inside `loaded`, with the file's algorithm in place of its class's."""
        from tokenizers import Tokenizer, models

        backend = Tokenizer.from_str(self._loaded.backend_tokenizer.to_str())
        if self.algorithm == get_algorithm(backend):
            return backend
        scores = {entry.piece: entry.score for entry in self._proto.pieces if entry.type == _NORMAL_PIECE}
        vocabulary = self._vocabulary
        byte_fallback = self._proto.trainer_spec.byte_fallback
        if self.algorithm == "Unigram":
            tokens_by_id = sorted(vocabulary, key=lambda token: vocabulary[token])
            scored_tokens = [(token, scores.get(token, 0.0)) for token in tokens_by_id]
            backend.model = models.Unigram(scored_tokens, self._loaded.unk_token_id, byte_fallback)
        else:
            merges = _derive_merges(scores, vocabulary)
            backend.model = models.BPE(
                vocabulary, merges, unk_token=self._loaded.unk_token, fuse_unk=True, byte_fallback=byte_fallback
            )
        return backend


def _derive_merges(scores: dict[str, float], vocabulary: dict[str, int]) -> list[tuple[str, str]]:
    """Return BPE's merges, which SentencePiece does not store: each way to join two pieces into a third, best first."""
    pieces = scores.keys() & vocabulary.keys()
    merges = []
    for piece in sorted(pieces, key=lambda piece: (-scores[piece], vocabulary[piece])):
        for cut in range(1, len(piece)):
            if piece[:cut] in pieces and piece[cut:] in pieces:
                merges.append((piece[:cut], piece[cut:]))
    return merges
