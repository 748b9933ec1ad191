"""A checkpoint's SentencePiece file."""

import re
import shutil
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from probestore.extract.models.loading.tokenizer_loading import TRAINED_WITH
from probestore.extract.models.tokenizers.alignment import Segments
from probestore.extract.models.tokenizers.subwords import Subwords
from probestore.extract.models.tokenizers.tokenizer_json import algorithm_of, ids_of, wrapped

_UNIGRAM, _BPE, _NORMAL_PIECE = 1, 2, 1  # As SentencePiece numbers them.


class SentencePieces:
    """Run by the sentencepiece library itself, since a conversion normalises some combining marks otherwise."""

    def __init__(self, path: Path, proto: Any, loaded: Any) -> None:
        self.file, self._path, self._proto, self._loaded = path.name, path, proto, loaded
        self.algorithm = "BPE" if proto.trainer_spec.model_type == _BPE else "Unigram"

    @cached_property
    def _processor(self) -> Any:
        from sentencepiece import SentencePieceProcessor

        return SentencePieceProcessor(model_file=str(self._path))

    @classmethod
    def read(cls, path: Path, loaded: Any) -> "SentencePieces | None":
        from google.protobuf.message import DecodeError
        from sentencepiece.sentencepiece_model_pb2 import ModelProto

        try:
            proto = ModelProto.FromString(path.read_bytes())
        except DecodeError:  # tiktoken's files have the same names.
            return None
        return cls(path, proto, loaded) if proto.pieces and proto.trainer_spec.model_type in (_UNIGRAM, _BPE) else None

    @cached_property
    def _vocabulary(self) -> dict[str, int]:
        return self._loaded.get_vocab()

    def describes_vocabulary(self) -> bool:
        """A checkpoint with a new vocabulary may still carry its parent's file."""
        normal = [piece.piece in self._vocabulary for piece in self._proto.pieces if piece.type == _NORMAL_PIECE]
        return sum(normal) > 0.99 * len(normal)

    def class_folds_text(self) -> bool:
        """Whether the class lowers the case or strips accents first, as ALBERT's also did in training."""
        normalizer, sample = self._loaded.backend_tokenizer.normalizer, "Á"
        theirs = normalizer.normalize_str(sample) if normalizer else sample
        return theirs.strip("▁ ") != sample and theirs.strip("▁ ") != self._processor.normalize(sample).strip("▁ ")

    @cached_property
    def _model_ids(self) -> list[int]:
        """The model's id for each of the file's. XLM-R's are one higher."""
        return [self._vocabulary.get(piece.piece, self._loaded.unk_token_id) for piece in self._proto.pieces]

    @cached_property
    def _added(self) -> "re.Pattern[str] | None":
        """Finds the words that were added to the vocabulary after the file was made."""
        tokens = [token.content for token in self._loaded.added_tokens_decoder.values() if not token.special]
        tokens = [token for token in tokens if self._processor.piece_to_id(token) == self._processor.unk_id()]
        return re.compile("|".join(map(re.escape, sorted(tokens, key=len, reverse=True)))) if tokens else None

    def _pieces(self, text: str) -> Iterator[tuple[int, tuple[int, int]]]:
        start = 0
        for match in self._added.finditer(text) if self._added else ():
            yield from self._own_pieces(text[start : match.start()], start)
            yield self._vocabulary[match[0]], match.span()
            start = match.end()
        yield from self._own_pieces(text[start:], start)

    def _own_pieces(self, text: str, shift: int) -> Iterator[tuple[int, tuple[int, int]]]:
        from sentencepiece.sentencepiece_pb2 import SentencePieceText

        is_first_byte = np.frombuffer(text.encode(), np.uint8) >> 6 != 0b10
        character = (np.concatenate([[0], np.cumsum(is_first_byte)]) + shift).tolist()
        for piece in SentencePieceText.FromString(self._processor.encode(text, out_type="serialized_proto")).pieces:
            yield self._model_ids[piece.id], (character[piece.begin], character[piece.end])

    def _segment(self, texts: Sequence[str]) -> Segments:
        found = [list(self._pieces(text)) for text in texts]
        return Segments([[number for number, _ in own] for own in found], [[span for _, span in own] for own in found])

    def may_differ(self) -> bool:
        return True

    def differs_on(self, texts: Sequence[str]) -> bool:
        if self.class_folds_text():
            return ids_of(self._converted, texts) != ids_of(self._loaded.backend_tokenizer, texts)
        return self._segment(texts).ids != ids_of(self._loaded.backend_tokenizer, texts)

    def subwords(self, limit: int) -> Subwords:
        if self.class_folds_text():
            return Subwords(self.as_transformers(), limit)
        return Subwords(self._loaded, limit, self._segment)

    @cached_property
    def _converted(self) -> Any:
        """The loaded tokenizer, with the file's algorithm in place of its class's."""
        from tokenizers import Tokenizer, models

        backend = Tokenizer.from_str(self._loaded.backend_tokenizer.to_str())
        if self.algorithm == algorithm_of(backend):
            return backend
        scores = {piece.piece: piece.score for piece in self._proto.pieces if piece.type == _NORMAL_PIECE}
        vocabulary, fallback = self._vocabulary, self._proto.trainer_spec.byte_fallback
        if self.algorithm == "Unigram":
            by_id = [(token, scores.get(token, 0.0)) for token in sorted(vocabulary, key=vocabulary.__getitem__)]
            backend.model = models.Unigram(by_id, self._loaded.unk_token_id, fallback)
            return backend
        ranked = sorted(scores.keys() & vocabulary.keys(), key=lambda token: (-scores[token], vocabulary[token]))
        pairs = ((token[:at], token[at:]) for token in ranked for at in range(1, len(token)))
        merges = [pair for pair in pairs if all(half in scores and half in vocabulary for half in pair)]
        backend.model = models.BPE(
            vocabulary, merges, unk_token=self._loaded.unk_token, fuse_unk=True, byte_fallback=fallback
        )
        return backend

    def as_transformers(self) -> Any:
        return wrapped(self._converted, self._loaded, **{TRAINED_WITH: self.file})

    def save(self, folder: Path) -> None:
        self.as_transformers().save_pretrained(folder)
        shutil.copyfile(self._path, folder / self.file)
