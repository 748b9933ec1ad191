"""A model's identity: its weights, configuration and tokenizer, and no other file in its folder."""

import json
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import xxhash

from probestore.extract.models import checkpoints
from probestore.store import settings
from probestore.store.contents import Contents
from probestore.store.holders import Weights
from probestore.studies.models import Model

# In the order in which transformers looks for them.
_WEIGHTS = ("model.safetensors", "model.safetensors.index.json", "pytorch_model.bin", "pytorch_model.bin.index.json")
_CONFIGURATION = ("config.json", "generation_config.json", "adapter_config.json")
_TOKENIZER = re.compile(
    r"(tokenizer|tokenizer_config|special_tokens_map|added_tokens|normalizer|emoji|byte_maps|tekken|word_shape"
    r"|word_pronunciation|(entity_|target_)?vocab(-src|-tgt)?)\.json|(vocab|merges|dict)\.txt|bpe\.codes"
    r"|chat_template\.jinja|(tokenizer|spiece|spm|spm_char|sentencepiece|sentencepiece\.bpe|tiktoken)\.model"
    r"|\w+\.(spm|tiktoken|tokenizer)"
)
_FORMAT_1_SUFFIXES = (".safetensors", ".bin", ".json", ".model", ".txt", ".py")
_FORMAT_1_LEFT_OUT = ("training_args", "trainer_state", "optimizer", "scheduler")


def weights_in_use(model: Model, root: Path) -> Weights:
    """What `model` is now, under the hash by which the store at `root` knows it, if it does."""
    if model.is_service:
        return Weights(model.source, "", model.source)
    known, options = Contents(root).versions_of(model.name), checkpoints.options_hash(model)
    if not model.is_local:
        # A stored revision stays in use, so that a rerun needs no hub and a laptop never redoes a GPU's work.
        stored = next((old.revision for old in known if old.source == model.source), None)
        return Weights(stored or checkpoints.hub_revision(model), options, model.source)
    folder, place = Path(model.source), settings.portable(root, model.source)
    own = _hash(_model_files(folder))
    revision = next((old.revision for old in known if own in (old.revision, old.also_known_as)), None)
    if known and not revision:
        earlier = _hash(_format_1_files(folder))
        revision = next((old.revision for old in known if old.revision == earlier), None)
    return Weights(revision or own, options, folder=place, also_known_as="" if revision in (None, own) else own)


def as_settings(model: Model, weights: Weights) -> dict[str, str]:
    """For a cell: all about a model that determines its output, and no path."""
    return {"source": weights.source, "revision": weights.revision, "options": checkpoints.options_hash(model)}


def _model_files(folder: Path) -> list[Path]:
    weights = [name for name in _WEIGHTS if (folder / name).is_file()][:1]
    names = {*weights, *_CONFIGURATION}
    for index in (name for name in weights if name.endswith(".json")):
        names.update(_read(folder / index).get("weight_map", {}).values())
    has_code = any("auto_map" in _read(folder / name) for name in ("config.json", "tokenizer_config.json"))
    return [
        path
        for path in folder.iterdir()
        if path.name in names or _TOKENIZER.fullmatch(path.name) or (has_code and re.fullmatch(r"\w+\.py", path.name))
    ]


def _read(path: Path) -> dict:
    # Loading the model names such a fault.
    with suppress(OSError, ValueError, TypeError, RecursionError):
        return dict(json.loads(path.read_bytes()))
    return {}


def _format_1_files(folder: Path) -> list[Path]:
    kept = (path for path in folder.iterdir() if not path.name.startswith(_FORMAT_1_LEFT_OUT))
    return [path for path in kept if path.suffix in _FORMAT_1_SUFFIXES]


def _hash(paths: Iterable[Path]) -> str:
    state = xxhash.xxh3_128()
    for path in sorted(path for path in paths if path.is_file()):
        with path.open("rb") as file:
            while chunk := file.read(1 << 22):
                state.update(chunk)
    return state.hexdigest()
