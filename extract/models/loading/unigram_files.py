"""Has transformers build a Unigram vocabulary, such as XLM-R's quarter of a million pieces, once and not twice.

To learn the rules in a tokenizer.json, transformers builds the file's whole tokenizer and throws it away. For BPE and
WordPiece it leaves the vocabulary out of that step. This module does the same for Unigram.
"""

import json
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any
from unittest import mock

from probestore.extract import libraries


@dataclass(frozen=True)
class UnigramFile:
    """A tokenizer.json of the Unigram algorithm, in two parts."""

    vocabulary: tuple[tuple[str, float], ...]  # Each piece with its score, in the order of their ids.
    added_tokens: dict[int, str]  # By id.
    rules: str  # The file's JSON, with its vocabulary cut off after the unknown token.


def read_unigram_file(path: Path) -> UnigramFile | None:
    """Read a tokenizer.json. Return None unless it is of plain Unigram, with an unknown token and no byte fallback."""
    libraries.when_call_ends(forget_last_file)
    return _parse(path.read_bytes())


def forget_last_file() -> None:
    """Free the last file's content. It is kept because loading a tokenizer and checking it both read the file."""
    _parse.cache_clear()


@lru_cache(maxsize=1)
def _parse(data: bytes) -> UnigramFile | None:
    content = json.loads(data)
    unigram = content["model"]
    if unigram.get("unk_id") is None or unigram.get("byte_fallback") or not isinstance(unigram["vocab"], list):
        return None
    vocabulary = tuple(map(tuple, unigram["vocab"]))
    added_tokens = {token["id"]: token["content"] for token in content.get("added_tokens", [])}
    unigram["vocab"] = vocabulary[: unigram["unk_id"] + 1]
    return UnigramFile(vocabulary, added_tokens, json.dumps(content))


@contextmanager
def building_vocabulary_once() -> Iterator[None]:
    """Inside the block, have transformers' Unigram tokenizers take their rules from a copy with next to no pieces."""
    from tokenizers.models import Unigram
    from transformers import TokenizersBackend

    # This method turns a tokenizer's files into the keywords of its class's constructor.
    convert = TokenizersBackend.convert_to_native_format.__func__

    def convert_quickly(tokenizer_class: Any, **options: Any) -> dict[str, Any]:
        path = Path(options.get("tokenizer_file") or "")
        file = read_unigram_file(path) if tokenizer_class.model is Unigram and path.is_file() else None
        if file:
            with tempfile.TemporaryDirectory() as folder:
                rules_path = Path(folder, path.name)
                rules_path.write_text(file.rules)
                keywords = convert(tokenizer_class, **options | {"tokenizer_file": str(rules_path)})
            # Otherwise the class runs the file as it stands, and needs all of it.
            if "vocab" in keywords and "tokenizer_file" not in keywords and "tokenizer_object" not in keywords:
                return keywords | {"vocab": list(file.vocabulary)}
        return convert(tokenizer_class, **options)

    with mock.patch.object(TokenizersBackend, "convert_to_native_format", classmethod(convert_quickly)):
        yield
