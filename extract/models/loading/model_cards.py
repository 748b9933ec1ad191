"""Reads which languages a model was trained on from its model card, the README.md of a checkpoint."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError
from probestore.core.resources.models import Model
from probestore.extract.models.loading.loading_errors import explain_loading_errors


def with_card_languages(model: Model, revision: str | None = None) -> Model:
    """Return a checkpoint with `languages` filled in from its card, unless they are known already.

    A model that was given as Python objects has no card, and is returned as it is.
    """
    if model.languages or model.loaded:
        return model
    return replace(model, languages=read_card_languages(model, revision))


def read_card_languages(model: Model, revision: str | None = None) -> list[str]:
    """Return the language codes that a model's card lists, or none if it has no card that can be read."""
    from huggingface_hub.repocard import metadata_load

    with suppress(ProbestoreError), explain_loading_errors(model):  # The card may be absent, or the hub out of reach.
        metadata = metadata_load(_fetch_card(model, revision)) or {}
        return _parse_languages(metadata.get("language") or [])
    return []


def _fetch_card(model: Model, revision: str | None) -> Path:
    from huggingface_hub import hf_hub_download

    if model.is_local:
        return Path(model.source, "README.md")
    return Path(hf_hub_download(model.hub_id_or_folder, "README.md", revision=revision or model.requested_revision))


def _parse_languages(field: Any) -> list[str]:
    """Return the codes in a card's `language` field, which holds one code or a list."""
    entries = field if isinstance(field, list) else [field]
    codes = []
    for entry in entries:
        if entry is False:  # YAML reads Norwegian's code as false.
            codes.append("no")
        elif entry != "multilingual":
            codes.append(str(entry))
    return codes
