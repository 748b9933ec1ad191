"""Loads a checkpoint's tokenizer as transformers reads it, and hashes a tokenizer.

The `tokenizers` folder builds on this: it checks the loaded tokenizer against the files that the model was trained
with, and aligns its tokens to words.
"""

from typing import Any

import xxhash

from probestore.common.errors import ProbestoreError
from probestore.core.resources.models import Model
from probestore.extract.models.loading.checkpoint_files import base_or_model, find_tokenizer_file, pretrained_options
from probestore.extract.models.loading.loading_errors import explain_loading_errors
from probestore.extract.models.loading.unigram_files import building_vocabulary_once
from probestore.store.hashing import digest

# A key of tokenizer_config.json. It names the SentencePiece file that the tokenizer.json only approximates.
TRAINED_WITH = "trained_with"
_SENTENCEPIECE_FILES = ("spiece.model", "sentencepiece.bpe.model")


def load_tokenizer(model: Model, revision: str | None) -> Any:
    """Load a model's tokenizer, or that of its training run or base model if it was saved without one."""
    from transformers import AutoTokenizer

    model, revision = base_or_model(model.tokenizer_from, model, revision)
    options = pretrained_options(model, revision)
    with explain_loading_errors(model), building_vocabulary_once():
        try:
            # `model.tokenizer` holds the user's keywords for the tokenizer.
            tokenizer = AutoTokenizer.from_pretrained(model.hub_id_or_folder, **options, **model.tokenizer)
        except TypeError:  # The tokenizer's class cannot take the vocabulary, as XLM-R's cannot take one of BPE.
            if not find_tokenizer_file(model, revision, "tokenizer.json"):
                raise
            tokenizer = _load_from_tokenizer_json(model, revision)
    # With no files to read, transformers makes a tokenizer that knows only its special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise ProbestoreError(
            f"The model {model.name} has no tokenizer. Save it there or in its run's folder with "
            "tokenizer.save_pretrained(), or name its `base` in a study's [model.NAME] table."
        )
    return tokenizer


def _load_from_tokenizer_json(model: Model, revision: str | None) -> Any:
    """Load tokenizer.json with the generic class, and note any SentencePiece file that lies beside it."""
    from transformers import PreTrainedTokenizerFast

    options = pretrained_options(model, revision)
    for name in _SENTENCEPIECE_FILES:
        if find_tokenizer_file(model, revision, name):
            options[TRAINED_WITH] = name
            break
    tokenizer = PreTrainedTokenizerFast.from_pretrained(model.hub_id_or_folder, **options)
    tokenizer.unk_token = tokenizer.unk_token or getattr(tokenizer.backend_tokenizer.model, "unk_token", None)
    return tokenizer


def hash_tokenizer(tokenizer: Any) -> str:
    """Return a hash of a tokenizer's vocabulary and rules. This turns off a fast tokenizer's truncation and padding."""
    if not tokenizer.is_fast:
        return digest([type(tokenizer).__name__, tokenizer.get_vocab()])
    backend = tokenizer.backend_tokenizer
    backend.no_truncation()
    backend.no_padding()
    return xxhash.xxh3_64_hexdigest(backend.to_str().encode())
