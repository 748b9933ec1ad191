"""Loads the configuration and the weights of any checkpoint, whether it is a whole model or a LoRA adapter.

An adapter (a model with `weights_from`) is first merged into a temporary copy of its base model. `adapters` is imported
only then, since it imports torch, which takes seconds.

A `revision` is the hub commit to read, and is ignored for a local folder.
"""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from probestore.core.resources.models import Model
from probestore.extract.models.loading.checkpoint_files import fetch_file
from probestore.extract.models.loading.loading_errors import explain_loading_errors
from probestore.extract.models.loading.model_configs import load_plain_config
from probestore.extract.models.loading.plain_weights import load_plain_weights


def load_config(model: Model, revision: str | None) -> Any:
    """Load a model's transformers configuration. An adapter's is that of its base model, with any added tokens."""
    if model.weights_from is None:
        return load_plain_config(model, revision)
    from probestore.extract.models.loading import adapters

    return adapters.load_adapter_config(model, revision)


def load_weights(
    model: Model,
    revision: str,
    loader: Any,
    config: Any,
    may_lack: tuple[str, ...] = (),
    left_out: Sequence[str] = (),
    **options: Any,
) -> Any:
    """Load a model's weights, and return the transformers network that holds them.

    Parameters
    ----------
    loader
        The class to load with, such as `AutoModel`.
    may_lack
        Prefixes of the names of weights that the checkpoint need not hold, such as those of a new head.
    left_out
        The names of weights that the checkpoint holds and that `loader` drops on purpose, such as unneeded layers.
    options
        Further keywords for `from_pretrained`.
    """
    merged = _merge_if_adapter(model, revision)
    return load_plain_weights(model, revision, loader, config, may_lack, left_out, merged, **options)


def fetch_safetensors(model: Model, revision: str) -> list[Path]:
    """Return the model's safetensors files, downloading them if need be. A checkpoint in another format has none."""
    checkpoint = _merge_if_adapter(model, revision) or model
    with explain_loading_errors(model):
        single_file = fetch_file(checkpoint, revision, "model.safetensors")
        if single_file:
            return [single_file]
        index = fetch_file(checkpoint, revision, "model.safetensors.index.json")
        if index is None:
            return []
        shard_names = set(json.loads(index.read_bytes())["weight_map"].values())
        shards = [fetch_file(checkpoint, revision, name) for name in shard_names]
    return [shard for shard in shards if shard]


def _merge_if_adapter(model: Model, revision: str) -> Model | None:
    """Return the temporary checkpoint that an adapter is merged into, or None if `model` is not an adapter."""
    if model.weights_from is None:
        return None
    from probestore.extract.models.loading import adapters

    return adapters.merge_into_base(model, revision)
