"""Work out which model `embed` or `predict` should run, where the user may give only its name in the store.

The store then says where the model is and how it reads text. A store may be a stranger's, so it can never make us run
a model's own code, read another file for a tokenizer, or send the user's text to a service that they did not name.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from probestore.common.errors import ProbestoreError, UnknownNameError, join_names
from probestore.common.spellings import as_list
from probestore.core.resources.models import SERVICE_PREFIX, Model, is_path, resolve_model
from probestore.core.resources.template_names import add_suffix
from probestore.core.settings.study import Study
from probestore.store.records import IN_MEMORY
from probestore.store.repository import Repository

# The options of a tokenizer that are taken from a store. None of them names a file, or lets code run.
_SAFE_TOKENIZER_OPTIONS = (
    "add_bos_token", "add_eos_token", "add_prefix_space", "do_lower_case", "keep_accents", "legacy", "model_max_length",
    "remove_space", "src_lang", "strip_accents", "tokenize_chinese_chars", "use_fast",
)  # fmt: skip


def choose_model(study: Study, repository: Repository) -> Model:
    """Return the one model to run.

    A stored name means the model that was extracted under it. If the store has only one, it need not be named.
    """
    # Baselines, the untrained networks that are stored for comparison, do not count as the store's models.
    stored_names = list(dict.fromkeys(group.model for group in repository.groups() if not group.provenance.baseline))
    candidates: Sequence[Any] = study.models or stored_names
    if len(candidates) > 1:
        raise ProbestoreError(f"Say which model: pass model= one of {join_names(candidates)}.")
    argument = candidates[0] if candidates else None  # None stands for the default model.
    if isinstance(argument, str):
        names_a_place = "=" in argument or is_path(argument)
        if argument in stored_names or not names_a_place:
            with suppress(UnknownNameError):  # It is not in the store, so it is a hub id or a short name.
                with_suffix = add_suffix(argument, study.template)
                name = with_suffix if with_suffix in stored_names else resolve_model(argument, stored_names)
                argument = _argument_for_stored_model(name, repository)
    models = study.model_copy(update={"models": as_list(argument)}).chosen_models()
    if argument and len(models) > 1:
        raise ProbestoreError(f"Say which model: pass model= one of {join_names(model.name for model in models)}.")
    return _with_stored_settings(models[0], repository) if models[0].name in stored_names else models[0]


def refuse_unnamed_service(model: Model, arguments: Sequence[Any]) -> None:
    """Raise if a model is a service, unless that shows in what the user gave as `--model`."""
    if model.source.startswith(SERVICE_PREFIX) and not any(SERVICE_PREFIX in str(text) for text in arguments):
        argument = model.source if model.name == model.source else f"{model.name}={model.source}"
        raise ProbestoreError(f"The store's {model.name} is a service. To send it your text, pass --model {argument}")


def _argument_for_stored_model(name: str, repository: Repository) -> str:
    """Return the value of `--model` that loads a stored model again: its hub id, or NAME=PATH."""
    weights = repository.weights_of(name)[0]
    if not weights.kind.is_extracted:  # Its vectors were made elsewhere, and stored by `import-vectors`.
        raise ProbestoreError(f"{name} was imported, so there is no model to run. Make new vectors as you made those.")
    if weights.folder == IN_MEMORY:
        raise ProbestoreError(
            f'{name} was given in memory. Give it again, as model={{"{name}": (network, tokenizer)}}.'
        )
    folder = repository.folder_of(weights.folder)
    if folder and folder.exists():
        return f"{name}={folder}"
    names_a_folder = is_path(weights.source or name) and (weights.source or repository.is_published)
    if weights.folder or names_a_folder:
        raise ProbestoreError(f"The store does not know where {name} is on this machine. Pass --model {name}=PATH")
    return name if weights.source in ("", name) else f"{name}={weights.source}"


def _with_stored_settings(model: Model, repository: Repository) -> Model:
    """Fill in the template, length limit and tokenizer options that the model was extracted with."""
    group = repository.groups_of([model.name])[0]
    facts = repository.read_extraction_settings(group).get("model", {}).get(model.name, {})
    options = {name: value for name, value in facts.get("tokenizer", {}).items() if name in _SAFE_TOKENIZER_OPTIONS}
    return replace(
        model,
        template=model.template or repository.weights_of(model.name)[0].template,
        max_length=model.max_length or facts.get("max_length"),
        tokenizer=model.tokenizer or options,
    )
