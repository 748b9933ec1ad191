"""Reads a checkpoint's config.json, and answers questions about the architecture that it describes.

`config` is always a transformers configuration object. To read one for a model that may be a LoRA adapter, call
`checkpoints.load_config`.
"""

from typing import Any

from probestore.core.resources.models import Model
from probestore.extract.models.loading.checkpoint_files import pretrained_options
from probestore.extract.models.loading.loading_errors import explain_loading_errors

_DEFAULT_LENGTH_LIMIT = 2048  # In tokens, for a model that states no limit.
_UNLIMITED_LENGTH = 1e9  # A tokenizer with no limit states a length far above this.
# These architectures number their positions from just past the padding id, so they take fewer tokens than positions.
SHIFTED_POSITIONS = {
    "camembert", "data2vec-text", "esm", "ibert", "longformer", "luke", "mpnet",
    "roberta", "roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl", "xmod",
}  # fmt: skip
# Any other implementation of attention needs a further library, or compiled code from the Hugging Face hub.
_BUILT_IN_ATTENTION = (None, "eager", "sdpa")


def load_plain_config(model: Model, revision: str | None) -> Any:
    """Load the configuration of a model that is not a LoRA adapter, and adjust it to run anywhere."""
    from transformers import AutoConfig

    with explain_loading_errors(model):
        config = AutoConfig.from_pretrained(model.hub_id_or_folder, **pretrained_options(model, revision))
    for part in (config, get_text_config(config)):
        part.return_dict = True
        if part._attn_implementation not in _BUILT_IN_ATTENTION:
            part._attn_implementation = None
        if part.model_type in ("gemma", "gemma2") and _is_bidirectional(part):
            part.is_causal = False  # Otherwise these would look ahead only in a batch that has no padding.
    return config


def get_text_config(config: Any) -> Any:
    """Return the configuration of the part that reads text, for a model of several parts, or else `config` itself."""
    if states_depth_and_width(config):
        return config
    if config.is_encoder_decoder:
        return getattr(config, "encoder", config)
    inner = config.get_text_config()
    return inner if _has_decoder_architecture(inner) else config


def states_depth_and_width(config: Any) -> bool:
    """Return whether a configuration gives a number of layers and a hidden size."""
    return hasattr(config, "num_hidden_layers") and hasattr(config, "hidden_size")


def get_quantisation(config: Any) -> dict[str, Any]:
    """Return the checkpoint's quantisation settings, which are empty if it is not quantised."""
    for part in (config, get_text_config(config)):
        settings = getattr(part, "quantization_config", None)
        if settings:
            return dict(settings)
    return {}


def is_decoder(config: Any) -> bool:
    """Return whether a model is causal, so that each token sees only those before it."""
    text_config = get_text_config(config)
    if config.is_encoder_decoder or _is_bidirectional(text_config):
        return False
    return _has_decoder_architecture(config) or _has_decoder_architecture(text_config)


def _has_decoder_architecture(config: Any) -> bool:
    """Return whether the architecture is a decoder. One that can be either, such as BERT, must be set to decode."""
    from transformers.models.auto import modeling_auto as auto

    was_saved_as_causal = any(name.endswith("ForCausalLM") for name in config.architectures or ())
    can_be_causal = config.model_type in auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES or was_saved_as_causal
    can_be_either = config.model_type in (*auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES, "bert-generation")
    is_set_to_decode = getattr(config, "is_decoder", False) or getattr(config, "causal", False)
    return can_be_causal and (not can_be_either or is_set_to_decode)


def _is_bidirectional(config: Any) -> bool:
    """Return whether a decoder's architecture is set to look both ways, as in many embedding models and in XLNet."""
    return (
        getattr(config, "is_causal", True) is False
        or getattr(config, "use_bidirectional_attention", None) in (True, "all")
        or getattr(config, "attn_type", None) == "bi"
    )


def find_length_limit(model: Model, config: Any, tokenizer: Any) -> int:
    """Return the most tokens that the model takes at once, special ones included.

    That is the lowest of the limits that its configuration, its tokenizer and the user's `max_length` state, or a
    default if none states one.
    """
    config = get_text_config(config)
    positions = getattr(config, "max_position_embeddings", None) or getattr(config, "n_positions", None)
    if positions and config.model_type in SHIFTED_POSITIONS:
        positions -= (config.pad_token_id or 0) + 1
    stated = (positions, tokenizer.model_max_length, model.max_length)
    limits = [limit for limit in stated if limit and 0 < limit < _UNLIMITED_LENGTH]
    return int(min(limits, default=_DEFAULT_LENGTH_LIMIT))
