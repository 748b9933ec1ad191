"""Finds the tokenizer file that a checkpoint was trained with: its SentencePiece file or its tokenizer.json.

transformers does not run that file. It rebuilds a tokenizer from the file's vocabulary and the rules of the class that
the checkpoint names, and that is called the *loaded* tokenizer here. Where the file has other rules, such as BPE under
XLM-R's Unigram class, the loaded tokenizer gives the model tokens that it never saw in training.

A *backend* is the `tokenizers.Tokenizer` inside a fast transformers tokenizer.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from probestore.core.resources.models import Model
from probestore.extract.models.loading.checkpoint_files import find_tokenizer_file
from probestore.extract.models.loading.loading_errors import explain_loading_errors
from probestore.extract.models.loading.tokenizer_loading import TRAINED_WITH
from probestore.extract.models.tokenizers.sentence_pieces import SentencePieceFile
from probestore.extract.models.tokenizers.subwords import Subwords
from probestore.extract.models.tokenizers.tokenizer_json import (
    TOKENIZER_JSON,
    TokenizerJson,
    get_algorithm,
    is_known_to_follow,
    read_backend,
)

# These classes have no rules of their own, and run tokenizer.json as it stands.
_GENERIC_CLASSES = ("TokenizersBackend", "PreTrainedTokenizerFast")


class TrainedTokenizer(Protocol):
    """A checkpoint's tokenizer file, run as it stands."""

    file: str  # The file's name.

    def may_differ(self) -> bool:
        """Return False if its rules are known to be the loaded tokenizer's, so that no text needs to be tried."""

    def differs_on(self, texts: Sequence[str]) -> bool:
        """Return whether it gives any of `texts` other ids than the loaded tokenizer does."""

    def make_subwords(self, limit: int) -> Subwords:
        """Return a `Subwords`, which turns text into model inputs of at most `limit` tokens, that uses this file."""

    def as_transformers(self) -> Any:
        """Return it as a transformers tokenizer, as generating text needs."""

    def save(self, folder: Path) -> None:
        """Save it in a model's folder, so that it is found there again."""


def find_trained_tokenizer(model: Model, revision: str | None, loaded: Any) -> TrainedTokenizer | None:
    """Return the file that the model was trained with, or None if there is none or `loaded` is known to follow it."""
    if not loaded.is_fast or type(loaded).__module__.startswith("transformers_modules"):
        return None  # It runs the file itself, or it is the model's custom code.
    with explain_loading_errors(model):
        json_file = find_tokenizer_file(model, revision, TOKENIZER_JSON)
        json_backend = _read_json_backend(model, revision, json_file, loaded)
        sentencepiece = _read_sentencepiece_file(model, revision, loaded)
    algorithm = get_algorithm(json_backend)
    # `model.tokenizer` holds the user's options, which apply only to the loaded tokenizer. If there are any, besides a
    # language tag, a file is used only if its subword algorithm differs.
    has_options = bool(model.tokenizer.keys() - {"src_lang"})

    if sentencepiece:
        if sentencepiece.algorithm != algorithm and sentencepiece.matches_vocabulary():
            return sentencepiece
        # The SentencePiece file is what the model was trained with if the configuration says so, or if there is no
        # tokenizer.json. But it cannot be used alone if `loaded` first "folds" text, removing its case or accents.
        is_the_original = loaded.init_kwargs.get(TRAINED_WITH) or not json_file
        if is_the_original and not has_options and not sentencepiece.is_text_folded_first():
            return sentencepiece if sentencepiece.matches_vocabulary() else None

    if json_backend is loaded.backend_tokenizer:  # There is no tokenizer.json, or `loaded` follows it.
        return None
    if has_options and algorithm == get_algorithm(loaded.backend_tokenizer):
        return None
    if sentencepiece and not sentencepiece.is_text_folded_first():
        return TokenizerJson(json_backend, loaded, sentencepiece.differs_on)
    return TokenizerJson(json_backend, loaded, None)


def _read_json_backend(model: Model, revision: str | None, json_file: Path | None, loaded: Any) -> Any:
    """Return a backend that runs tokenizer.json. That is `loaded`'s if it follows the file, or if there is no file."""
    config_file = find_tokenizer_file(model, revision, "tokenizer_config.json")
    config = json.loads(config_file.read_bytes()) if config_file else {}
    is_generic = type(loaded).__name__ in _GENERIC_CLASSES
    if json_file is None or is_generic or is_known_to_follow(loaded, json_file, config):
        return loaded.backend_tokenizer
    return read_backend(json_file, loaded, config)


def _read_sentencepiece_file(model: Model, revision: str | None, loaded: Any) -> SentencePieceFile | None:
    """Return the SentencePiece file that the tokenizer's configuration or its class names, if the checkpoint has it."""
    name = loaded.init_kwargs.get(TRAINED_WITH) or loaded.vocab_files_names.get("vocab_file", "")
    if not name.endswith(".model"):
        return None
    file = find_tokenizer_file(model, revision, Path(name).name)
    return SentencePieceFile.read(file, loaded) if file else None
