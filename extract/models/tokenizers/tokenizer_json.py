"""A checkpoint's tokenizer.json, run as it stands."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from probestore.extract.models.tokenizers.subwords import Subwords

JSON = "tokenizer.json"
# Settings of tokenizer_config.json that have always overruled tokenizer.json, with their names there.
_OVERRULING = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
    "add_prefix_space": "add_prefix_space",
}
_MODEL_SETTINGS = (
    "dropout", "unk_token", "continuing_subword_prefix", "end_of_word_suffix", "fuse_unk", "byte_fallback",
    "ignore_merges", "max_input_chars_per_word",
)  # fmt: skip


def algorithm_of(backend: Any) -> str:
    return type(backend.model).__name__


def read_backend(file: Path, loaded: Any, config: Mapping[str, Any]) -> Any:
    from tokenizers import Tokenizer

    return _configured(Tokenizer.from_file(str(file)), loaded, config)


def is_followed_by(loaded: Any, file: Path, config: Mapping[str, Any]) -> bool:
    """A quick proof that the `loaded` tokenizer has the file's rules and vocabulary. False proves nothing.

    It is for Unigram, whose vocabulary takes seconds to build: the rules are read from a copy that has next to none.
    """
    from tokenizers import Tokenizer

    theirs = loaded.backend_tokenizer
    if algorithm_of(theirs) != "Unigram":
        return False
    written = json.loads(file.read_bytes())
    model, added = written["model"], written.get("added_tokens", [])
    if model.get("unk_id") is None or model.get("byte_fallback") or not isinstance(model["vocab"], list):
        return False
    pieces = [piece for piece, _ in model["vocab"]]
    known = dict(enumerate(pieces)) | {token["id"]: token["content"] for token in added}
    if theirs.get_vocab_size(with_added_tokens=False) != len(pieces):
        return False
    if any(theirs.id_to_token(number) != known.get(number) for number in (*known, *loaded.added_tokens_decoder)):
        return False
    model["vocab"] = model["vocab"][: model["unk_id"] + 1]
    outline = _configured(Tokenizer.from_str(json.dumps(written)), loaded, config)
    return _rules(outline) == _rules(theirs) and _has_same_special_tokens(outline, loaded)


def _configured(backend: Any, loaded: Any, config: Mapping[str, Any]) -> Any:
    from tokenizers import normalizers, pre_tokenizers

    backend.no_padding()
    backend.no_truncation()
    for step in (backend.normalizer, backend.pre_tokenizer):
        if isinstance(step, normalizers.BertNormalizer | pre_tokenizers.ByteLevel):
            for setting, name in _OVERRULING.items():
                if config.get(setting) is not None and hasattr(step, name):
                    setattr(step, name, config[setting])
    # Tokens that were added later stand in the configuration alone.
    added = [token for _, token in sorted(loaded.added_tokens_decoder.items())]
    backend.add_tokens([token for token in added if backend.token_to_id(token.content) is None])
    if not backend.num_special_tokens_to_add(False) or config.keys() & {"add_bos_token", "add_eos_token"}:
        backend.post_processor = loaded.backend_tokenizer.post_processor
    return backend


def wrapped(backend: Any, loaded: Any, **options: Any) -> Any:
    from transformers import PreTrainedTokenizerFast

    kept = {name: getattr(loaded, name) for name in ("model_max_length", "chat_template", "padding_side")}
    return PreTrainedTokenizerFast(tokenizer_object=backend, **loaded.special_tokens_map, **kept, **options)


def ids_of(backend: Any, texts: Sequence[str]) -> list[list[int]]:
    backend.no_padding()
    backend.no_truncation()
    return [encoding.ids for encoding in backend.encode_batch_fast(list(texts), add_special_tokens=False)]


def _rules(backend: Any) -> list[object]:
    """All but the vocabulary. Unigram shows its settings only in what it makes of an unknown character."""
    steps = [None if step is None else step.__getstate__() for step in (backend.normalizer, backend.pre_tokenizer)]
    settings = [getattr(backend.model, name, None) or None for name in _MODEL_SETTINGS]
    unknown = [token.id for token in backend.model.tokenize("\U0010ffff")] if algorithm_of(backend) == "Unigram" else []
    return [algorithm_of(backend), *steps, *settings, unknown]


def _has_tags(loaded: Any) -> bool:
    return hasattr(loaded, "set_src_lang_special_tokens")


def _has_same_special_tokens(backend: Any, loaded: Any) -> bool:
    return _has_tags(loaded) or backend.encode("").ids == loaded("")["input_ids"]


class TokenizerJson:
    file = JSON

    def __init__(self, backend: Any, loaded: Any, original_differs_on: Callable[[Sequence[str]], bool] | None) -> None:
        """`original_differs_on` is that of the SentencePiece file, if this one was converted from that."""
        self._backend, self._loaded, self._original_differs_on = backend, loaded, original_differs_on

    @cached_property
    def _has_same_rules(self) -> bool:
        ours, theirs = self._backend, self._loaded.backend_tokenizer
        return _rules(ours) == _rules(theirs) and ours.get_vocab() == theirs.get_vocab()

    def may_differ(self) -> bool:
        return not (self._has_same_rules and _has_same_special_tokens(self._backend, self._loaded))

    def differs_on(self, texts: Sequence[str]) -> bool:
        if not _has_same_special_tokens(self._backend, self._loaded):
            return True
        both = zip(texts, ids_of(self._backend, texts), ids_of(self._loaded.backend_tokenizer, texts), strict=True)
        differing = [text for text, ours, theirs in both if ours != theirs]
        # Where the loaded tokenizer agrees with the original, it is the conversion that is off.
        return bool(differing) and (not self._original_differs_on or self._original_differs_on(differing))

    @cached_property
    def _tokenizer(self) -> Any:
        return wrapped(self._backend, self._loaded)

    def as_transformers(self) -> Any:
        # The file holds one language's tag, and the loaded tokenizer the one that is meant.
        if _has_tags(self._loaded):
            self._tokenizer.backend_tokenizer.post_processor = self._loaded.backend_tokenizer.post_processor
        return self._tokenizer

    def subwords(self, limit: int) -> Subwords:
        return Subwords(self.as_transformers(), limit)

    def save(self, folder: Path) -> None:
        self.as_transformers().save_pretrained(folder)
