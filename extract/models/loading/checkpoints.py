"""Opening a Hugging Face checkpoint: its revision, configuration, tokenizer and weights."""

import json
import re
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xxhash

from probestore.common.errors import ProbestoreError, first_line, is_out_of_memory, listing
from probestore.core.resources.languages import iso_code
from probestore.core.resources.model_files import ADAPTER_CONFIG, CONFIG
from probestore.core.resources.models import BaseCheckpoint, Model
from probestore.extract import libraries
from probestore.extract.models.loading import stray_weights
from probestore.store.hashing import digest
from probestore.store.records import ModelInfo

# A key of tokenizer_config.json. It names the SentencePiece file that the tokenizer.json only approximates.
TRAINED_WITH = "trained_with"
_DEFAULT_LIMIT = 2048
# These number their positions from just past the padding id.
_SHIFTED_POSITIONS = {
    "camembert", "data2vec-text", "esm", "ibert", "longformer", "luke", "mpnet",
    "roberta", "roberta-prelayernorm", "xlm-roberta", "xlm-roberta-xl", "xmod",
}  # fmt: skip
# Settings that leave an untrained model's vectors as they are.
_NOT_ARCHITECTURE = (
    "name_or_path", "architectures", "version", "dtype", "label", "dropout", "use_cache", "output_",
    "problem_type", "finetuning", "gradient_checkpointing", "task_specific", "tie_word", "tokenizer_class",
)  # fmt: skip
_WRAPPERS = {r"_orig_mod\.": "", r"^module\.": ""}  # See `unwrapped`.
_BUILT_IN_ATTENTION = (None, "eager", "sdpa")


class LoadingError(ProbestoreError):
    reason = ""  # In the library's words.


class MissingWeightsError(ProbestoreError):
    are_of_head = False  # Whether all that reads the text is there.


@contextmanager
def loading(model: Model) -> Iterator[None]:
    """Quiet the library, and turn its failures into one message."""
    import transformers

    libraries.quiet(transformers)
    try:
        yield
    except ProbestoreError:
        raise
    except Exception as error:  # The libraries have no common base for their errors.
        model.require_unchanged()
        if is_out_of_memory(error):
            raise ProbestoreError(
                f"The model {model.name} ran out of memory as it loaded. Close other programs or, to extract or "
                "generate with a model that is not quantised, set a lower --max-memory."
            ) from None
        if library := _broken_companion(error):
            raise ProbestoreError(
                f"No model can load, since {library} {version(library)} was not built for torch {version('torch')}. "
                f"Install the {library} that goes with it or, as probestore needs none, `pip uninstall {library}`."
            ) from None
        if "trust_remote_code" in str(error):
            raise ProbestoreError(
                f"The model {model.name} needs code of its own. If you trust it, pass --trust-remote-code."
            ) from None
        cure = "Check its name and your network, log in with `hf auth login` if it is gated, or give a local folder."
        if model.wanted_revision:
            cure = f"Check that {model.repository} has the revision {model.wanted_revision}. {cure}"
        if model.is_local:
            cure = "Give a folder that save_pretrained wrote, with its tokenizer."
        if model.loaded:
            cure = "AutoModel must be able to load what its save_pretrained() writes. If not, use `import_vectors`."
        failure = LoadingError(f"The model {model.name} could not be loaded ({first_line(error)}). {cure}")
        failure.reason = first_line(error)
        raise failure from None


def _broken_companion(error: BaseException) -> str:
    """transformers imports these if they are installed, and each works with one version of torch."""
    trace = "".join(traceback.format_exception(error)).replace("\\", "/")
    return next((name for name in ("torchvision", "torchaudio") if f"/{name}/__init__.py" in trace), "")


def options_hash(model: Model) -> str:
    """Of all that determines a model's vectors, beside its own files."""
    lent = [lender.content for lender in (model.weights_from, model.tokenizer_from) if lender]
    return digest([model.tokenizer, model.max_length, *lent])


def hub_revision(model: Model) -> str:
    from huggingface_hub import hf_hub_download

    with loading(model):
        name = ADAPTER_CONFIG if model.weights_from else CONFIG
        return Path(hf_hub_download(model.repository, name, revision=model.wanted_revision)).parent.name


def lent_by(lender: BaseCheckpoint | None, model: Model, revision: str | None) -> tuple[Model, str | None]:
    """The model and the revision to read a part from: the lender's, if there is one."""
    if lender is None:
        return model, revision
    return replace(model, source=lender.source, weights_from=None, tokenizer_from=None), lender.commit


def adapter_settings(model: Model, revision: str | None) -> Path | None:
    """The file that marks an adapter. A model that is cached needs no network to show that it has none."""
    if model.is_local:
        return next(Path(model.source).glob(ADAPTER_CONFIG), None)
    from transformers.utils import find_adapter_config_file

    with loading(model):
        found = find_adapter_config_file(model.repository, revision=_pinned(model, revision)["revision"])
    return Path(found) if found else None


def fetched(model: Model, revision: str | None, name: str) -> Path | None:
    """One of a checkpoint's files, fetched if need be; None if it has none of that name."""
    from transformers.utils import cached_file

    with loading(model):
        own = _pinned(model, revision)["revision"]
        found = cached_file(model.repository, name, revision=own, _raise_exceptions_for_missing_entries=False)
    return Path(found) if found else None


def _pinned(model: Model, revision: str | None) -> dict[str, Any]:
    own = None if model.is_local else revision or model.wanted_revision
    return {"revision": own, "trust_remote_code": model.trust_remote_code}


def _with_own_weights(model: Model, revision: str) -> Model:
    """An adapter is merged into a copy of its base."""
    if model.weights_from is None:
        return model
    from probestore.extract.models.loading import adapters

    return adapters.merged(model, revision)


def load_config(model: Model, revision: str | None) -> Any:
    from transformers import AutoConfig

    if model.weights_from:
        from probestore.extract.models.loading import adapters

        return adapters.config_of(model, revision)
    with loading(model):
        config = AutoConfig.from_pretrained(model.repository, **_pinned(model, revision))
    for part in (config, text_config(config)):
        part.return_dict = True
        if part._attn_implementation not in _BUILT_IN_ATTENTION:  # Any other needs a library, or a kernel from the hub.
            part._attn_implementation = None
        if part.model_type in ("gemma", "gemma2") and _is_bidirectional(part):
            part.is_causal = False  # Or these would look ahead only in a batch that has no padding.
    return config


def load_tokenizer(model: Model, revision: str | None) -> Any:
    from transformers import AutoTokenizer

    model, revision = lent_by(model.tokenizer_from, model, revision)
    with loading(model):
        try:
            tokenizer = AutoTokenizer.from_pretrained(model.repository, **_pinned(model, revision), **model.tokenizer)
        except TypeError:  # Its class cannot take the vocabulary, as XLM-R's cannot take one of BPE.
            if not own_file(model, revision, "tokenizer.json"):
                raise
            tokenizer = _from_tokenizer_json(model, revision)
    # With no files to read, the library makes a tokenizer that knows only its special tokens.
    if len(tokenizer) <= len(tokenizer.all_special_ids) + 1:
        raise ProbestoreError(
            f"The model {model.name} has no tokenizer. Save it there or in its run's folder with "
            "tokenizer.save_pretrained(), or name its `base` in a study's [model.NAME] table."
        )
    return tokenizer


def _from_tokenizer_json(model: Model, revision: str | None) -> Any:
    from transformers import PreTrainedTokenizerFast

    names = [name for name in ("spiece.model", "sentencepiece.bpe.model") if own_file(model, revision, name)]
    pieces = {TRAINED_WITH: names[0]} if names else {}
    tokenizer = PreTrainedTokenizerFast.from_pretrained(model.repository, **_pinned(model, revision), **pieces)
    tokenizer.unk_token = tokenizer.unk_token or getattr(tokenizer.backend_tokenizer.model, "unk_token", None)
    return tokenizer


def own_file(model: Model, revision: str | None, name: str) -> Path | None:
    """One of its tokenizer's files, if it has that. Loading the tokenizer has already fetched those that it uses."""
    from huggingface_hub import try_to_load_from_cache

    model, revision = lent_by(model.tokenizer_from, model, revision)
    own = _pinned(model, revision)["revision"]
    found = Path(model.source, name) if model.is_local else try_to_load_from_cache(model.repository, name, revision=own)
    return Path(found) if isinstance(found, str | Path) and Path(found).is_file() else None


def safetensors_files(model: Model, revision: str) -> list[Path]:
    """Fetched if need be; none for a checkpoint in another format."""
    fetch = partial(fetched, _with_own_weights(model, revision), revision)
    with loading(model):
        if whole := fetch("model.safetensors"):
            return [whole]
        index = fetch("model.safetensors.index.json")
        names = set(json.loads(index.read_bytes())["weight_map"].values()) if index else ()
        return list(filter(None, map(fetch, names)))


def build(model: Model, revision: str, loader: Any, config: Any, dtype: Any) -> Any:
    """A network with new weights, from an Auto class or a model's own."""
    has_code = model.trust_remote_code and loader.__name__ in getattr(config, "auto_map", {})
    coded, commit = lent_by(model.weights_from, model, revision)
    pinned = {"code_revision": commit} if has_code and not coded.is_local else {}
    with loading(model):
        libraries.forbid_hub_kernels()
        if not hasattr(loader, "from_config"):
            return loader(deepcopy(config)).to(dtype)
        return loader.from_config(deepcopy(config), dtype=dtype, trust_remote_code=model.trust_remote_code, **pinned)


def load_weights(
    model: Model,
    revision: str,
    loader: Any,
    config: Any,
    new: tuple[str, ...] = (),
    left_out: Sequence[str] = (),
    **options: Any,
) -> Any:
    """Load a network. Weights may be absent only if their names start as in `new`. Those `left_out` are not read."""
    given, model = model, _with_own_weights(model, revision)
    options |= _pinned(model, revision) | {"config": config, "output_loading_info": True, "use_kernels": False}
    with loading(model):
        libraries.forbid_hub_kernels()
        network, report = loader.from_pretrained(model.repository, **options)
        if any(name != unwrapped(name) for name in report["unexpected_keys"]):
            del network
            network, report = loader.from_pretrained(model.repository, key_mapping=_WRAPPERS, **options)
            network._weight_conversions = None  # Or saving it would put the wrappers' names back.
        # A model that is too large for its memory has to go on reading its files.
        is_whole = "" in (options.get("device_map") or [""])
        if is_whole and model.files and model is given:
            _copy_out_of_files(network)
    given.require_unchanged()
    absent = [*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])]
    if absent := sorted(name for name in absent if "pooler" not in name and not name.startswith(new)):
        others = sorted(report["unexpected_keys"])
        instead = f" It holds weights under other names ({listing(others, 2)})." if others else ""
        failure = MissingWeightsError(
            f"The model {model.name} lacks {len(absent)} weights ({listing(absent, 2)}), which would be filled at "
            f"random.{instead} Save the whole model again with save_pretrained()."
        )
        failure.are_of_head = not any(name.startswith(f"{network.base_model_prefix}.") for name in absent)
        raise failure
    stray_weights.require_all_placed(model.name, network, report["unexpected_keys"], left_out)
    return network


def _copy_out_of_files(network: Any) -> None:
    """Give the weights memory of their own. They are mapped from files, and would change or crash along with those."""
    import torch

    for weights in (*network.parameters(), *network.buffers()):
        if weights.device.type == "cpu" and type(weights) in (torch.nn.Parameter, torch.Tensor):
            weights.data = weights.data.clone()


def unwrapped(name: str) -> str:
    """Return a weight's name without what torch.compile and DistributedDataParallel add to it."""
    return re.sub("|".join(_WRAPPERS), "", name)


def text_config(config: Any) -> Any:
    """The configuration of the part that reads text, where a model has several parts."""
    if _states_its_shape(config):
        return config
    if config.is_encoder_decoder:
        return getattr(config, "encoder", config)
    inner = config.get_text_config()
    return inner if _has_decoder_architecture(inner) else config


def quantisation(config: Any) -> dict[str, Any]:
    """Its settings; none for a plain checkpoint."""
    found = (getattr(own, "quantization_config", None) for own in (config, text_config(config)))
    return dict(next(filter(None, found), {}))


def _states_its_shape(config: Any) -> bool:
    return all(hasattr(config, name) for name in ("num_hidden_layers", "hidden_size"))


def is_decoder(config: Any) -> bool:
    """Tell whether a model is causal: whether each token sees only those before it."""
    text = text_config(config)
    if config.is_encoder_decoder or _is_bidirectional(text):
        return False
    return _has_decoder_architecture(config) or _has_decoder_architecture(text)


def _has_decoder_architecture(config: Any) -> bool:
    from transformers.models.auto import modeling_auto as auto

    causal = config.model_type in auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES or any(
        name.endswith("ForCausalLM") for name in config.architectures or ()
    )
    can_be_either = config.model_type in (*auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES, "bert-generation")
    is_set_to_decode = getattr(config, "is_decoder", False) or getattr(config, "causal", False)
    return causal and (not can_be_either or is_set_to_decode)


def _is_bidirectional(config: Any) -> bool:
    """Tell whether a decoder's architecture is set to look both ways, as in many embedding models and in XLNet."""
    return (
        getattr(config, "is_causal", True) is False
        or getattr(config, "use_bidirectional_attention", None) in (True, "all")
        or getattr(config, "attn_type", None) == "bi"
    )


def length_limit(model: Model, config: Any, tokenizer: Any) -> int:
    """The most tokens that the model takes, special ones included."""
    config = text_config(config)
    positions = getattr(config, "max_position_embeddings", None) or getattr(config, "n_positions", None)
    if positions and config.model_type in _SHIFTED_POSITIONS:
        positions -= (config.pad_token_id or 0) + 1
    stated = (positions, tokenizer.model_max_length, model.max_length)
    return int(min((limit for limit in stated if limit and 0 < limit < 1e9), default=_DEFAULT_LIMIT))


def card_languages(model: Model, revision: str | None = None) -> list[str]:
    """The languages that a model's card lists, if it has one."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.repocard import metadata_load

    with suppress(ProbestoreError), loading(model):
        card = (
            Path(model.source, "README.md")
            if model.is_local
            else hf_hub_download(model.repository, "README.md", revision=revision or model.wanted_revision)
        )
        listed = (metadata_load(card) or {}).get("language") or []
        # YAML reads Norwegian's code as false.
        codes = ["no" if code is False else str(code) for code in (listed if isinstance(listed, list) else [listed])]
        return [code for code in codes if code != "multilingual"]
    return []


def with_card_languages(model: Model, revision: str | None = None) -> Model:
    if model.languages or model.is_service or model.loaded:
        return model
    return replace(model, languages=card_languages(model, revision))


def tokenizer_hash(tokenizer: Any) -> str:
    if not tokenizer.is_fast:
        return digest([type(tokenizer).__name__, tokenizer.get_vocab()])
    backend = tokenizer.backend_tokenizer
    backend.no_truncation()
    backend.no_padding()
    return xxhash.xxh3_64_hexdigest(backend.to_str().encode())


def inspect(model: Model, revision: str, config: Any, tokenizer: Any) -> ModelInfo:
    """A model's model_info, without touching its weights."""
    text = text_config(config)
    if not _states_its_shape(text):
        raise ProbestoreError(f"The model {model.name} is a {config.model_type}, not a text encoder or decoder.")
    limit, tokens = length_limit(model, config, tokenizer), tokenizer_hash(tokenizer)
    settings = json.loads(config.to_json_string(use_diff=False))
    shape = {name: value for name, value in settings.items() if not any(part in name for part in _NOT_ARCHITECTURE)}
    listed = [] if model.languages else card_languages(model, revision)
    return ModelInfo(
        source="" if model.is_local else model.source,
        revision=revision,
        options=options_hash(model),
        depth=text.num_hidden_layers * getattr(text, "inner_group_num", 1) + 1,
        dim=text.hidden_size,
        architecture=config.model_type,
        decoder=is_decoder(config),
        limit=limit,
        tokenizer=tokens,
        twin=f"untrained-{config.model_type}-{digest([shape, tokens, limit])[:8]}",
        card_languages=[code for code in listed if iso_code(code)],
        fine_tuned=any(name.endswith("Classification") for name in config.architectures or ()),
    )
