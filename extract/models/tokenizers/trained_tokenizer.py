"""Finding the tokenizer file that a checkpoint was trained with.

transformers rebuilds a tokenizer from the vocabulary and the rules of the class that the checkpoint names. Where the
file has other rules, such as BPE under XLM-R's Unigram class, the model gets tokens that it never saw in training.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from probestore.core.resources.models import Model
from probestore.extract.models.loading.checkpoint_files import find_tokenizer_file
from probestore.extract.models.loading.loading_errors import explain_loading_errors
from probestore.extract.models.loading.tokenizer_loading import TRAINED_WITH
from probestore.extract.models.tokenizers.sentence_pieces import SentencePieces
from probestore.extract.models.tokenizers.subwords import Subwords
from probestore.extract.models.tokenizers.tokenizer_json import (
    JSON,
    TokenizerJson,
    algorithm_of,
    is_followed_by,
    read_backend,
)

_READ_THEIR_FILE = ("TokenizersBackend", "PreTrainedTokenizerFast")


class OwnTokenizer(Protocol):
    file: str

    def may_differ(self) -> bool:
        """False if its rules are the loaded tokenizer's, so that no text needs to be tried."""

    def differs_on(self, texts: Sequence[str]) -> bool:
        """Whether it gives any of `texts` other ids than the loaded tokenizer does."""

    def subwords(self, limit: int) -> Subwords: ...

    def as_transformers(self) -> Any:
        """For sampling, and for saving beside a fine-tuned model."""

    def save(self, folder: Path) -> None: ...


def find_own(model: Model, revision: str | None, loaded: Any) -> OwnTokenizer | None:
    """None where there is no such file, or where the `loaded` tokenizer is known to follow it."""
    if not loaded.is_fast or type(loaded).__module__.startswith("transformers_modules"):
        return None  # It runs the file itself, or the model's own code.
    with explain_loading_errors(model):
        config_file = find_tokenizer_file(model, revision, "tokenizer_config.json")
        config = json.loads(config_file.read_bytes()) if config_file else {}
        is_generic = type(loaded).__name__ in _READ_THEIR_FILE
        json_file = find_tokenizer_file(model, revision, JSON)
        backend = loaded.backend_tokenizer
        if json_file and not is_generic and not is_followed_by(loaded, json_file, config):
            backend = read_backend(json_file, loaded, config)
        named = loaded.init_kwargs.get(TRAINED_WITH)
        name = named or loaded.vocab_files_names.get("vocab_file", "")
        file = find_tokenizer_file(model, revision, Path(name).name) if name.endswith(".model") else None
        pieces = SentencePieces.read(file, loaded) if file else None
    # A study's options are the user's word on all but the algorithm.
    has_options = bool(model.tokenizer.keys() - {"src_lang"})
    if pieces and pieces.algorithm != algorithm_of(backend) and pieces.describes_vocabulary():
        return pieces
    if pieces and (named or not json_file) and not has_options and not pieces.class_folds_text():
        return pieces if pieces.describes_vocabulary() else None
    is_same_algorithm = algorithm_of(backend) == algorithm_of(loaded.backend_tokenizer)
    if backend is loaded.backend_tokenizer or (has_options and is_same_algorithm):
        return None
    original = pieces if pieces and not pieces.class_folds_text() else None
    return TokenizerJson(backend, loaded, original.differs_on if original else None)
