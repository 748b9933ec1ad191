"""Find what a checkpoint needs from another model: the weights under a LoRA adapter, or a tokenizer that it lacks.

`complete_checkpoint` runs before a checkpoint is hashed or loaded, and records its findings in the `Model`'s `base`,
`weights_from` and `tokenizer_from`. The store remembers the hub commit of each model that was drawn on, and later runs
keep to that commit. These are the *pinned commits*.

- The *store* is the folder of vectors and results, and a *study* is the user's settings.
- A *series* is the checkpoints of one training run.
- A `Weights` record identifies a stored version of a model. Its `lineage` names the `base` that it was trained from
  and, as `borrowed`, the pinned commit of each model that it took weights or a tokenizer from.
"""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from probestore.common.errors import ProbestoreError
from probestore.common.messages import say
from probestore.core.resources.model_files import CONFIG, model_files, read_json_or_empty, tokenizer_files
from probestore.core.resources.models import BaseCheckpoint, Model, parse_model, source_of_base
from probestore.core.resources.watched_files import ListFiles, WatchedFiles
from probestore.extract import libraries
from probestore.extract.models.loading import checkpoints, folder_checks, identity, in_memory
from probestore.extract.models.loading.checkpoint_files import (
    base_or_model,
    fetch_file,
    fetch_hub_commit,
    find_adapter_config,
)
from probestore.extract.models.loading.model_configs import get_text_config
from probestore.extract.models.loading.tokenizer_loading import hash_tokenizer, load_tokenizer
from probestore.store.hashing import digest
from probestore.store.records import Weights
from probestore.store.repository import Repository

PinnedCommits = Mapping[str, str]  # By hub id.

# A hub repository that has a tokenizer has at least one of these files.
_SIGNS_OF_A_TOKENIZER = (
    "tokenizer_config.json", "tokenizer.json", "vocab.txt", "vocab.json", "tokenizer.model", "spiece.model",
    "sentencepiece.bpe.model",
)  # fmt: skip
# These ways to initialise LoRA subtract from the base's weights what a randomised SVD, or a pass over data, gave.
_UNREPEATABLE_INITIALISATIONS = ("pissa_niter", "corda", "astra", "lora_ga")

# These caches are cleared when the user's command ends. They keep checkpoints from repeating a message or a hash.
_messages_said: set[str] = set()
_tokenizer_hashes: dict[tuple[str, str], str] = {}  # By source, and by commit or hash of files.
_watched_folders: dict[tuple[str, ListFiles], WatchedFiles] = {}


def complete_checkpoint(model: Model, repository: Repository | None, with_weights: bool = True) -> Model:
    """Return a checkpoint with all that is needed to load it.

    Parameters
    ----------
    model
        As the user named it. One that was given in memory is saved to a temporary folder.
    repository
        The store, if there is one. It supplies the base model and the commits that were used before.
    with_weights
        False if only the tokenizer and the configuration will be read. The weights are then not hashed or saved.
    """
    if model.loaded:  # It was given as Python objects.
        return in_memory.save_if_in_memory(model, with_weights)
    if model.base_of and repository:
        model = _follow_stored_base(model, model.base_of, repository)
    if model.is_deleted:
        raise ProbestoreError(f"The folder of {model.name} has been deleted meanwhile.")
    if model.is_local:
        folder_checks.require_one_model(model)
        if with_weights:
            model = replace(model, files=_watch_files(model, model_files))
    stored = _find_stored_version(model, repository) if repository else None
    if stored is None or repository is None:
        return _add_missing_parts(model, None, "")
    # The store records a folder as a relative path. `record_source` gives that form, and `locate_source` undoes it.
    stored_base = repository.locate_source(stored.lineage.base)
    if not model.is_local and not stored.lineage.borrowed:  # It borrowed nothing before, so a rerun needs no hub.
        return replace(model, base=model.base or stored_base)
    return _add_missing_parts(model, stored, stored_base)


def _follow_stored_base(step_zero: Model, first_checkpoint: Model, repository: Repository) -> Model:
    """Return a series's step 0 with the base that an earlier study named, if its adapters name another.

    Raise if the run saved a step 0 itself, which has since been deleted. The base must not displace that.
    """
    stored = repository.versions.current_weights(step_zero.name)
    stored_folder = stored and repository.folder_of(stored.folder)
    if stored_folder and stored_folder.parent == first_checkpoint.run_folder:
        raise ProbestoreError(f"The store has the run's own step 0, from {stored_folder}.")
    if first_checkpoint.base or not _find_stored_version(first_checkpoint, repository):
        return step_zero
    return replace(step_zero, source=complete_checkpoint(first_checkpoint, repository).base)


def _find_stored_version(model: Model, repository: Repository) -> Weights | None:
    """Return the latest stored version that has the model's name and came from the same hub id or folder."""
    source = repository.record_source(model.source)
    for stored in repository.weights_of(model.name):
        if source in (stored.source, stored.folder):
            return stored
    return None


def _add_missing_parts(model: Model, stored: Weights | None, stored_base: str) -> Model:
    """Fill in the base model, and where any weights and tokenizer come from. `stored_base` is `stored`'s base."""
    revision = stored.revision if stored else None
    pinned_commits = stored.lineage.borrowed if stored else {}
    adapter_config = find_adapter_config(model, revision)
    if not model.base:
        base = _read_stated_base(model, adapter_config)
        # An earlier study may have named another base than the files do. Keep to that stored base while the files are
        # the same. New files in the folder may have been trained from another model.
        if stored and stored_base not in ("", base) and identity.has_same_files(model, stored):
            base = stored_base
        model = replace(model, base=base)
    if adapter_config:
        model = _add_base_weights(model, adapter_config, pinned_commits)
    if not _has_tokenizer(model, revision):
        model = _add_tokenizer(model, revision, pinned_commits)
    return model


# The base model.


def _read_stated_base(model: Model, adapter_config: Path | None) -> str:
    """Return the base that a model's files name, or "". An adapter names one, as does a config from transformers 4."""
    stated = None
    if adapter_config:
        stated = read_json_or_empty(adapter_config).get("base_model_name_or_path")
    elif model.is_local:
        stated = read_json_or_empty(Path(model.source, CONFIG)).get("_name_or_path")
    base = source_of_base(str(stated or ""), {})
    return "" if base == model.source else base


def _require_base(model: Model, why_needed: str) -> Model:
    """Return a model's base, or raise if it is unknown or gone. `why_needed` continues "The model NAME …"."""
    remedy = f"""Name it in a study, as [model."{model.series or model.name}"] base = "…"."""
    if not model.base:
        raise ProbestoreError(f"The model {model.name} {why_needed}, and does not say what its base is. {remedy}")
    if Path(model.base).is_absolute() and not Path(model.base).is_dir():
        raise ProbestoreError(f"The model {model.name} {why_needed}, and its base is not at {model.base}. {remedy}")
    # The user never typed the base's name, so any message about it has to say where it comes from.
    name_in_messages = f"{model.base}, which {model.name} has as its base unless a study names another,"
    return replace(parse_model(model.base, {}), name=name_in_messages, trust_remote_code=model.trust_remote_code)


def _choose_commit(model: Model, pinned_commits: PinnedCommits) -> str:
    """Return a hub model's pinned commit, or else its latest. A folder gives ""."""
    if model.is_local:
        return ""
    return pinned_commits.get(model.source) or fetch_hub_commit(model)


# The weights under an adapter.


def _add_base_weights(model: Model, adapter_config: Path, pinned_commits: PinnedCommits) -> Model:
    """Return an adapter with `weights_from` set to its base."""
    _require_plain_lora(model, adapter_config)
    base = _require_base(model, "is a LoRA adapter")
    if find_adapter_config(base, pinned_commits.get(base.source)):
        raise ProbestoreError(f"The base of {model.name}, {base.source}, is an adapter too. Merge that one first.")
    _say_once_per_series(model, f"is a LoRA adapter, and is applied to {base.source}")
    if base.is_local:
        folder_checks.require_one_model(base)
        files = _watch_files(base, model_files)
        weights_from = BaseCheckpoint(base.source, commit="", content=files.hash, files=files)
    else:
        commit = _choose_commit(base, pinned_commits)
        weights_from = BaseCheckpoint(base.source, commit=commit, content=commit)
    return replace(model, weights_from=weights_from)


def _require_plain_lora(model: Model, adapter_config: Path) -> None:
    """Raise unless an adapter is LoRA that can be applied to its base as that was published."""
    settings = read_json_or_empty(adapter_config)
    peft_type = settings.get("peft_type")
    if peft_type != "LORA":
        if "num_virtual_tokens" in settings or "adapter_len" in settings:
            remedy = "A learnt prompt cannot be merged. Compute its hidden states, and give them to `import_vectors`."
        else:
            remedy = "Merge it with peft's merge_and_unload(), save that with its tokenizer, and give the new folder."
        raise ProbestoreError(
            f"The model {model.name} is an adapter of the kind {peft_type}, and only LoRA is applied. {remedy}"
        )
    initialisation = str(settings.get("init_lora_weights"))
    if initialisation.startswith(_UNREPEATABLE_INITIALISATIONS):
        raise ProbestoreError(
            f"The adapter {model.name} was initialised by {initialisation}, which changed its base in a way that "
            "cannot be repeated. Convert it to plain LoRA, with `path_initial_model_for_weight_conversion` in peft's "
            "save_pretrained(), or merge it in the process that trained it."
        )


# The tokenizer.


def _has_tokenizer(model: Model, revision: str | None) -> bool:
    if model.is_local:
        return bool(tokenizer_files(Path(model.source)))
    return any(fetch_file(model, revision, name) for name in _SIGNS_OF_A_TOKENIZER)


def _add_tokenizer(model: Model, revision: str | None, pinned_commits: PinnedCommits) -> Model:
    """Return a model with `tokenizer_from` set to its training run or, if that has no tokenizer, to its base.

    For a checkpoint's folder, the run is the folder around it. For a hub revision, it is the hub's main branch.
    """
    run_source = str(model.run_folder or "") if model.is_local else model.hub_id_or_folder
    provider = replace(model, source=run_source, weights_from=None)
    has_run = run_source not in ("", model.source)
    if not (has_run and _has_tokenizer(provider, pinned_commits.get(run_source))):
        if not model.base:
            return model  # Loading its tokenizer will say what is wrong.
        provider = _require_base(model, "has no tokenizer")
    tokenizer_from = _identify_tokenizer(provider, pinned_commits)
    relation = "run" if provider.source == run_source else "base"
    if relation == "base":  # Training may have added tokens that the base's tokenizer lacks.
        _require_same_vocabulary(model, revision, tokenizer_from)
    _say_once_per_series(model, f"has no tokenizer, so it takes that of its {relation}, {provider.source}")
    # A model's `tokenizer` is no tokenizer, but the user's keywords for loading one.
    return replace(model, tokenizer_from=tokenizer_from, tokenizer=provider.tokenizer | model.tokenizer)


def _identify_tokenizer(provider: Model, pinned_commits: PinnedCommits) -> BaseCheckpoint:
    """Return the record of a model that provides a tokenizer.

    The record's hash is of the loaded tokenizer and not of its files. A run often ends by saving a copy of its base's
    tokenizer, and the copy must not make its checkpoints look new.
    """
    commit = _choose_commit(provider, pinned_commits)
    files = _watch_files(provider, tokenizer_files) if provider.is_local else None
    cache_key = (provider.source, files.hash if files else commit)
    if cache_key not in _tokenizer_hashes:
        libraries.when_call_ends(_tokenizer_hashes.clear)
        tokenizer = load_tokenizer(replace(provider, tokenizer={}), commit or None)
        _tokenizer_hashes[cache_key] = digest([hash_tokenizer(tokenizer), tokenizer.chat_template])
    return BaseCheckpoint(provider.source, commit, _tokenizer_hashes[cache_key], files)


def _require_same_vocabulary(model: Model, revision: str | None, base: BaseCheckpoint) -> None:
    """Raise if a model's vocabulary differs in size from its base's, since the base's tokenizer would not fit it."""
    size = _read_vocabulary_size(model, revision)
    base_model, base_revision = base_or_model(base, model, None)
    base_size = _read_vocabulary_size(base_model, base_revision)
    if size != base_size:
        added = f", so the tokens {base_size} to {size - 1} were added" if size > base_size else ""
        raise ProbestoreError(
            f"The model {model.name} has no tokenizer, and its base's would not fit: it has {size:,} tokens, and "
            f"{base.source} has {base_size:,}{added}. Save the one that it was trained with beside it."
        )


def _read_vocabulary_size(model: Model, revision: str | None) -> int:
    config = get_text_config(checkpoints.load_config(model, revision))
    return getattr(config, "vocab_size", 0)


# What is done only once in a command.


def _watch_files(model: Model, list_files: ListFiles) -> WatchedFiles:
    """Hash the files of a model's folder, unless this command has done so already and they have not changed."""
    cache_key = (model.source, list_files)
    if cache_key not in _watched_folders or _watched_folders[cache_key].have_changed():
        libraries.when_call_ends(_watched_folders.clear)
        with identity.explaining_deleted_files(model):
            _watched_folders[cache_key] = WatchedFiles(Path(model.source), list_files)
    return _watched_folders[cache_key]


def _say_once_per_series(model: Model, predicate: str) -> None:
    """Tell the user "NAME `predicate`", such as "NAME has no tokenizer…", once for each model or training run."""
    cache_key = f"{model.series or model.name} {predicate}"
    if cache_key in _messages_said:
        return
    _messages_said.add(cache_key)
    libraries.when_call_ends(_messages_said.clear)
    about_the_rest = " The same goes for later checkpoints like it." if model.series else ""
    say(f"{model.name} {predicate}.{about_the_rest}")
