"""Works out a checkpoint's `ModelInfo`, the facts that the store keeps about it, without reading its weights.

The *store* is the folder of vectors and results. A `revision` is the model's hub commit, or a hash of its files.
"""

import json
from dataclasses import astuple
from typing import Any

from probestore.common.errors import ProbestoreError
from probestore.core.resources.language_codes import iso_code
from probestore.core.resources.models import Model
from probestore.extract.models.loading.model_cards import read_card_languages
from probestore.extract.models.loading.model_configs import (
    find_length_limit,
    get_text_config,
    is_decoder,
    states_depth_and_width,
)
from probestore.extract.models.loading.templates import find_template
from probestore.extract.models.loading.tokenizer_loading import hash_tokenizer
from probestore.store.hashing import digest
from probestore.store.records import ModelInfo

# A setting whose name contains one of these has no effect on an untrained model's hidden states.
_NOT_ARCHITECTURE = (
    "name_or_path", "architectures", "version", "dtype", "label", "dropout", "use_cache", "output_",
    "problem_type", "finetuning", "gradient_checkpointing", "task_specific", "tie_word", "tokenizer_class",
)  # fmt: skip


def inspect_model(model: Model, revision: str, config: Any, tokenizer: Any) -> ModelInfo:
    """Describe a model from its configuration, its tokenizer and its card.

    The `twin` field names the model's untrained twin: the same network with random weights. Models with the same
    architecture, tokenizer, length limit and template get the same name there, and so share one twin.
    """
    text_config = get_text_config(config)
    if not states_depth_and_width(text_config):
        raise ProbestoreError(f"The model {model.name} is a {config.model_type}, not a text encoder or decoder.")
    length_limit = find_length_limit(model, config, tokenizer)
    tokenizer_hash = hash_tokenizer(tokenizer)
    template = find_template(model, tokenizer)
    template_parts = astuple(template) if template else ()
    twin_hash = digest([_architecture_settings(config), tokenizer_hash, length_limit, *template_parts])
    # The card (README.md) lists the training languages. It is read only if they are not known already.
    card_languages = [] if model.languages else read_card_languages(model, revision)
    # Each of ALBERT's layers may hold several inner ones.
    layer_count = text_config.num_hidden_layers * getattr(text_config, "inner_group_num", 1)
    return ModelInfo(
        source="" if model.is_local else model.source,
        revision=revision,
        options=hash_options(model),
        depth=layer_count + 1,  # The embeddings are layer 0.
        dim=text_config.hidden_size,
        architecture=config.model_type,
        decoder=is_decoder(config),
        limit=length_limit,
        tokenizer=tokenizer_hash,
        twin=f"untrained-{config.model_type}-{twin_hash[:8]}",
        card_languages=[code for code in card_languages if iso_code(code)],
        fine_tuned=any(name.endswith("Classification") for name in config.architectures or ()),
    )


def _architecture_settings(config: Any) -> dict[str, Any]:
    """Return the settings of a configuration that can affect an untrained model's hidden states."""
    settings = {}
    for name, value in json.loads(config.to_json_string(use_diff=False)).items():
        if not any(part in name for part in _NOT_ARCHITECTURE):
            settings[name] = value
    return settings


def hash_options(model: Model) -> str:
    """Return a hash of all that determines a model's hidden states, apart from the files of the checkpoint itself.

    That is the tokenizer options, length limit and template that the user set, and any files from a base model.
    """
    # An adapter has `weights_from`, and a checkpoint with no tokenizer has `tokenizer_from`. Each `content` is a hash
    # of what is borrowed.
    base_fingerprints = [base.content for base in (model.weights_from, model.tokenizer_from) if base]
    template = [{"template": model.template}] if model.template else []
    return digest([model.tokenizer, model.max_length, *base_fingerprints, *template])
