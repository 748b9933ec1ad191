"""Runs a checkpoint's tokenizer.json as it stands, and compares it with the tokenizer that transformers builds.

Throughout, `loaded` is the tokenizer from transformers, which may have other rules than the file. A *backend* is a
`tokenizers.Tokenizer`, the object inside a fast transformers tokenizer that does the work. `config` is the content of
tokenizer_config.json. `trained_tokenizer.py` decides when this file is used.

A *language tag* is the token that tells a translation model, such as NLLB, the language of its text.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from probestore.extract.models.loading.unigram_files import UnigramFile, read_unigram_file
from probestore.extract.models.tokenizers.special_tokens import takes_language_tag
from probestore.extract.models.tokenizers.subwords import Subwords

TOKENIZER_JSON = "tokenizer.json"
# Settings of tokenizer_config.json that transformers has always let overrule tokenizer.json.
# Each maps to its name in the backend.
_OVERRULING_SETTINGS = {
    "do_lower_case": "lowercase",
    "strip_accents": "strip_accents",
    "tokenize_chinese_chars": "handle_chinese_chars",
    "add_prefix_space": "add_prefix_space",
}
# The settings that BPE and WordPiece have beside their vocabulary.
_ALGORITHM_SETTINGS = (
    "dropout", "unk_token", "continuing_subword_prefix", "end_of_word_suffix", "fuse_unk", "byte_fallback",
    "ignore_merges", "max_input_chars_per_word",
)  # fmt: skip
_UNKNOWN_CHARACTER = "\U0010ffff"  # No vocabulary has it.


class TokenizerJson:
    """A checkpoint's tokenizer.json as a `TrainedTokenizer`: the tokenizer that the model was trained with.

    If the file was converted from a SentencePiece file that the checkpoint also has, `original_differs_on` tells
    whether that original splits some texts differently from `loaded`.
    """

    file = TOKENIZER_JSON

    def __init__(self, backend: Any, loaded: Any, original_differs_on: Callable[[Sequence[str]], bool] | None) -> None:
        self._backend = backend
        self._loaded = loaded
        self._original_differs_on = original_differs_on

    @cached_property
    def _has_same_rules_and_vocabulary(self) -> bool:
        loaded_backend = self._loaded.backend_tokenizer
        if _describe_rules(self._backend) != _describe_rules(loaded_backend):
            return False
        return self._backend.get_vocab() == loaded_backend.get_vocab()

    def may_differ(self) -> bool:
        """Return False if the file and `loaded` have the same rules, vocabulary and special tokens."""
        return not (self._has_same_rules_and_vocabulary and _has_same_special_tokens(self._backend, self._loaded))

    def differs_on(self, texts: Sequence[str]) -> bool:
        """Return whether the file gives any of `texts` other ids than `loaded` does, and is the one to trust."""
        if not _has_same_special_tokens(self._backend, self._loaded):
            return True
        from_file = encode_texts(self._backend, texts)
        from_loaded = encode_texts(self._loaded.backend_tokenizer, texts)
        differing = []
        for text, file_ids, loaded_ids in zip(texts, from_file, from_loaded, strict=True):
            if file_ids != loaded_ids:
                differing.append(text)
        if differing and self._original_differs_on:
            # Where the loaded tokenizer agrees with the original, it is this file's conversion that is wrong.
            return self._original_differs_on(differing)
        return bool(differing)

    @cached_property
    def _tokenizer(self) -> Any:
        return wrap_backend(self._backend, self._loaded)

    def as_transformers(self) -> Any:
        """Return the file as a transformers tokenizer."""
        # The file holds one fixed language tag, while `loaded` is set to the one that the text needs.
        if takes_language_tag(self._loaded):
            self._tokenizer.backend_tokenizer.post_processor = self._loaded.backend_tokenizer.post_processor
        return self._tokenizer

    def make_subwords(self, limit: int) -> Subwords:
        """Return a `Subwords` that uses the file to make inputs of at most `limit` tokens."""
        return Subwords(self.as_transformers(), limit)

    def save(self, folder: Path) -> None:
        """Save the tokenizer under the generic class, which transformers loads with the file's rules."""
        self.as_transformers().save_pretrained(folder)


def get_algorithm(backend: Any) -> str:
    """Return the name of a backend's subword algorithm, such as "BPE", "Unigram" or "WordPiece"."""
    return type(backend.model).__name__


def read_backend(file: Path, loaded: Any, config: Mapping[str, Any]) -> Any:
    """Read a tokenizer.json, and apply the settings of tokenizer_config.json that overrule it."""
    from tokenizers import Tokenizer

    backend = Tokenizer.from_file(str(file))
    _apply_config(backend, loaded, config)
    return backend


def is_known_to_follow(loaded: Any, file: Path, config: Mapping[str, Any]) -> bool:
    """Return True if a quick check proves that `loaded` has the file's rules and vocabulary. False proves nothing.

    The check is only for Unigram, whose backend takes seconds to build. It compares the vocabularies as plain lists,
    and reads the rules from a copy of the file that has next to no vocabulary.
    """
    from tokenizers import Tokenizer

    if get_algorithm(loaded.backend_tokenizer) != "Unigram":
        return False
    unigram = read_unigram_file(file)
    if unigram is None or not _has_same_vocabulary(loaded, unigram):
        return False
    small_backend = Tokenizer.from_str(unigram.rules)
    _apply_config(small_backend, loaded, config)
    has_same_rules = _describe_rules(small_backend) == _describe_rules(loaded.backend_tokenizer)
    return has_same_rules and _has_same_special_tokens(small_backend, loaded)


def _has_same_vocabulary(loaded: Any, unigram: UnigramFile) -> bool:
    """Return whether `loaded` has the same token at each id as a Unigram tokenizer.json."""
    pieces = [piece for piece, _score in unigram.vocabulary]
    tokens_by_id = dict(enumerate(pieces)) | unigram.added_tokens
    backend = loaded.backend_tokenizer
    if backend.get_vocab_size(with_added_tokens=False) != len(pieces):
        return False
    all_ids = (*tokens_by_id, *loaded.added_tokens_decoder)
    return all(backend.id_to_token(token_id) == tokens_by_id.get(token_id) for token_id in all_ids)


def _apply_config(backend: Any, loaded: Any, config: Mapping[str, Any]) -> None:
    """Give a backend that was read from tokenizer.json the settings and the added tokens of tokenizer_config.json."""
    from tokenizers import normalizers, pre_tokenizers

    backend.no_padding()
    backend.no_truncation()
    for step in (backend.normalizer, backend.pre_tokenizer):
        if isinstance(step, normalizers.BertNormalizer | pre_tokenizers.ByteLevel):
            for setting, attribute in _OVERRULING_SETTINGS.items():
                if config.get(setting) is not None and hasattr(step, attribute):
                    setattr(step, attribute, config[setting])
    # Tokens that were added later stand in the configuration alone.
    added_tokens = [token for _, token in sorted(loaded.added_tokens_decoder.items())]
    backend.add_tokens([token for token in added_tokens if backend.token_to_id(token.content) is None])
    # The post-processor is the step that puts special tokens around a text.
    config_sets_special_tokens = "add_bos_token" in config or "add_eos_token" in config
    if not backend.num_special_tokens_to_add(False) or config_sets_special_tokens:
        backend.post_processor = loaded.backend_tokenizer.post_processor


def wrap_backend(backend: Any, loaded: Any, **options: Any) -> Any:
    """Return a generic transformers tokenizer that runs `backend`, with the special tokens and settings of `loaded`."""
    from transformers import PreTrainedTokenizerFast

    settings = {name: getattr(loaded, name) for name in ("model_max_length", "chat_template", "padding_side")}
    return PreTrainedTokenizerFast(tokenizer_object=backend, **loaded.special_tokens_map, **settings, **options)


def encode_texts(backend: Any, texts: Sequence[str]) -> list[list[int]]:
    """Return each text's ids, without special tokens. This turns off the backend's padding and truncation."""
    backend.no_padding()
    backend.no_truncation()
    return [encoding.ids for encoding in backend.encode_batch_fast(list(texts), add_special_tokens=False)]


def _describe_rules(backend: Any) -> list[object]:
    """Return a value that is equal for two backends if they differ at most in their vocabulary and special tokens."""
    algorithm = get_algorithm(backend)
    rules: list[object] = [algorithm]
    for step in (backend.normalizer, backend.pre_tokenizer):
        rules.append(None if step is None else step.__getstate__())
    for name in _ALGORITHM_SETTINGS:
        rules.append(getattr(backend.model, name, None) or None)  # "", False and None all mean that it is off.
    if algorithm == "Unigram":  # It shows its settings only in what it makes of an unknown character.
        rules.append([token.id for token in backend.model.tokenize(_UNKNOWN_CHARACTER)])
    return rules


def _has_same_special_tokens(backend: Any, loaded: Any) -> bool:
    """Return whether both put the same special tokens around a text. Language tags always come from `loaded`."""
    return takes_language_tag(loaded) or backend.encode("").ids == loaded("")["input_ids"]
