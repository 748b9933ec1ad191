"""Finds the files of a checkpoint, in a local folder or on the Hugging Face hub.

A `revision` here is the hub commit to read. With None, the revision that the user named is read, or else the newest.
A local folder has no revisions, so the argument is ignored for one.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from probestore.core.resources.model_files import ADAPTER_CONFIG, CONFIG
from probestore.core.resources.models import BaseCheckpoint, Model
from probestore.extract.models.loading.loading_errors import explain_loading_errors


def fetch_hub_commit(model: Model) -> str:
    """Ask the hub which commit the model's name, with any @REVISION, points to now."""
    from huggingface_hub import hf_hub_download

    config_name = ADAPTER_CONFIG if model.weights_from else CONFIG  # Only a LoRA adapter has `weights_from`.
    with explain_loading_errors(model):
        config_file = hf_hub_download(model.hub_id_or_folder, config_name, revision=model.requested_revision)
    return Path(config_file).parent.name  # The hub's cache names each snapshot's folder by its commit.


def base_or_model(base: BaseCheckpoint | None, model: Model, revision: str | None) -> tuple[Model, str | None]:
    """Return the model and revision to read a part from: those of `base` if there is one, or else those given.

    An adapter takes its weights from a base model (`model.weights_from`), and a checkpoint that was saved without a
    tokenizer takes its tokenizer from another model (`model.tokenizer_from`). `base` is one of these two, or None.
    """
    if base is None:
        return model, revision
    return replace(model, source=base.source, weights_from=None, tokenizer_from=None), base.commit


def pretrained_options(model: Model, revision: str | None) -> dict[str, Any]:
    """Return the keywords that every `from_pretrained` call for this model takes."""
    return {"revision": _revision_to_read(model, revision), "trust_remote_code": model.trust_remote_code}


def _revision_to_read(model: Model, revision: str | None) -> str | None:
    if model.is_local:
        return None
    return revision or model.requested_revision


def find_adapter_config(model: Model, revision: str | None) -> Path | None:
    """Return the model's adapter_config.json, or None if it is not an adapter.

    For a model that is already cached, this needs no network.
    """
    if model.is_local:
        return next(Path(model.source).glob(ADAPTER_CONFIG), None)
    from transformers.utils import find_adapter_config_file

    with explain_loading_errors(model):
        path = find_adapter_config_file(model.hub_id_or_folder, revision=_revision_to_read(model, revision))
    return Path(path) if path else None


def fetch_file(model: Model, revision: str | None, name: str) -> Path | None:
    """Return the path of one of a checkpoint's files, downloading it if need be, or None if there is no such file."""
    from transformers.utils import cached_file

    revision = _revision_to_read(model, revision)
    with explain_loading_errors(model):
        path = cached_file(model.hub_id_or_folder, name, revision=revision, _raise_exceptions_for_missing_entries=False)
    return Path(path) if path else None


def find_tokenizer_file(model: Model, revision: str | None, name: str) -> Path | None:
    """Return the path of one of the tokenizer's files, or None if there is no such file.

    Nothing is downloaded, since loading the tokenizer has already fetched the files that it uses.
    """
    from huggingface_hub import try_to_load_from_cache

    model, revision = base_or_model(model.tokenizer_from, model, revision)
    if model.is_local:
        path = Path(model.source, name)
    else:
        cached = try_to_load_from_cache(model.hub_id_or_folder, name, revision=_revision_to_read(model, revision))
        if not isinstance(cached, str | Path):  # The cache lacks the file, or has noted that the hub does.
            return None
        path = Path(cached)
    return path if path.is_file() else None
