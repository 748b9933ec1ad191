"""Finding what a checkpoint lacks: the base of an adapter, and a tokenizer that was not saved with it."""

from dataclasses import replace
from pathlib import Path

from probestore.common.errors import ProbestoreError
from probestore.common.messages import say
from probestore.core.resources.model_files import CONFIG, model_files, read_settings, tokenizer_files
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

# A repository that has a tokenizer has one of these.
_SIGNS_OF_A_TOKENIZER = (
    "tokenizer_config.json", "tokenizer.json", "vocab.txt", "vocab.json", "tokenizer.model", "spiece.model",
    "sentencepiece.bpe.model",
)  # fmt: skip
# These subtract from the base what a randomised SVD, or a pass over data, gave.
_UNREPEATABLE_STARTS = ("pissa_niter", "corda", "astra", "lora_ga")
# These last for one call, so that fifty checkpoints do not each repeat a message, a load or a hash.
_told: set[str] = set()
_tokenizers: dict[tuple[str, str], str] = {}
_watched: dict[tuple[str, ListFiles], WatchedFiles] = {}


def completed(model: Model, repository: Repository | None, with_weights: bool = True) -> Model:
    """The model as one that can be loaded. The store at `repository` keeps a lender on the hub at one commit."""
    if model.is_service or model.loaded:
        return in_memory.on_disk(model, with_weights)
    if model.is_deleted:
        raise ProbestoreError(f"The folder of {model.name} has been deleted meanwhile.")
    if model.is_local:
        folder_checks.require_one_model(model)
        model = replace(model, files=_watch(model, model_files)) if with_weights else model
    earlier = _as_stored(model, repository) if repository else None
    known_base = repository.located(earlier.lineage.base) if earlier and repository else ""
    if earlier and not model.is_local and not earlier.lineage.borrowed:
        return replace(model, base=model.base or known_base)  # So that a rerun needs no hub.
    revision, pins = (earlier.revision, earlier.lineage.borrowed) if earlier else (None, {})
    adapter = find_adapter_config(model, revision)
    if not model.base:
        stated = _stated_base(model, adapter)
        # A study may once have named another. That holds for those files, and not for new ones in their folder.
        is_known = earlier and known_base not in ("", stated) and identity.is_unchanged(model, earlier)
        model = replace(model, base=known_base if is_known else stated)
    if adapter:
        model = _with_base_weights(model, adapter, pins)
    return model if _has_tokenizer(model, revision) else _with_a_tokenizer(model, revision, pins)


def _as_stored(model: Model, repository: Repository) -> Weights | None:
    """The last version that came from the same place under this name."""
    place = repository.portable(model.source)
    return next((old for old in repository.weights_of(model.name) if place in (old.source, old.folder)), None)


def _stated_base(model: Model, adapter: Path | None) -> str:
    """An adapter names its base. So does a configuration that transformers 4 wrote."""
    if adapter:
        stated = read_settings(adapter).get("base_model_name_or_path")
    else:
        stated = read_settings(Path(model.source, CONFIG)).get("_name_or_path") if model.is_local else ""
    base = source_of_base(str(stated or ""), {})
    return "" if base == model.source else base


def _with_base_weights(model: Model, adapter: Path, pins: dict[str, str]) -> Model:
    stated = read_settings(adapter)
    if (kind := stated.get("peft_type")) != "LORA":
        remedy = "Merge it with peft's merge_and_unload(), save that with its tokenizer, and give the new folder."
        if "num_virtual_tokens" in stated or "adapter_len" in stated:
            remedy = "A learnt prompt cannot be merged. Compute its hidden states, and give them to `import_vectors`."
        raise ProbestoreError(
            f"The model {model.name} is an adapter of the kind {kind}, and only LoRA is applied. {remedy}"
        )
    if (start := str(stated.get("init_lora_weights"))).startswith(_UNREPEATABLE_STARTS):
        raise ProbestoreError(
            f"The adapter {model.name} was initialised by {start}, which changed its base in a way that cannot be "
            "repeated. Convert it to plain LoRA, with `path_initial_model_for_weight_conversion` in peft's "
            "save_pretrained(), or merge it in the process that trained it."
        )
    base = _base_of(model, "is a LoRA adapter")
    if find_adapter_config(base, pins.get(base.source)):
        raise ProbestoreError(f"The base of {model.name}, {base.source}, is an adapter too. Merge that one first.")
    _tell(model, f"is a LoRA adapter, and is applied to {base.source}")
    return replace(model, weights_from=_weights_lender(base, pins))


def _has_tokenizer(model: Model, revision: str | None) -> bool:
    if model.is_local:
        return bool(tokenizer_files(Path(model.source)))
    return any(fetch_file(model, revision, name) for name in _SIGNS_OF_A_TOKENIZER)


def _with_a_tokenizer(model: Model, revision: str | None, pins: dict[str, str]) -> Model:
    """Its run's, or else its base's. A revision's run is the main branch of its repository."""
    run = str(model.run_folder or "") if model.is_local else model.repository
    owner = replace(model, source=run, weights_from=None)
    if run in ("", model.source) or not _has_tokenizer(owner, pins.get(run)):
        if not model.base:
            return model  # Loading it says what is wrong.
        owner = _base_of(model, "has no tokenizer")
    lender = _tokenizer_lender(owner, pins)
    if owner.source != run:
        _require_same_vocabulary(model, revision, lender)
    whose = "run" if owner.source == run else "base"
    _tell(model, f"has no tokenizer, so it takes that of its {whose}, {owner.source}")
    return replace(model, tokenizer_from=lender, tokenizer=owner.tokenizer | model.tokenizer)


def _require_same_vocabulary(model: Model, revision: str | None, base: BaseCheckpoint) -> None:
    sides = (model, revision), base_or_model(base, model, None)
    own, other = (getattr(get_text_config(checkpoints.load_config(*side)), "vocab_size", 0) for side in sides)
    if own != other:
        added = f", so the tokens {other} to {own - 1} were added" if own > other else ""
        raise ProbestoreError(
            f"The model {model.name} has no tokenizer, and its base's would not fit: it has {own:,} tokens, and "
            f"{base.source} has {other:,}{added}. Save the one that it was trained with beside it."
        )


def _base_of(model: Model, because: str) -> Model:
    cure = f"""Name it in a study, as [model."{model.series or model.name}"] base = "…"."""
    if not model.base:
        raise ProbestoreError(f"The model {model.name} {because}, and does not say what its base is. {cure}")
    if Path(model.base).is_absolute() and not Path(model.base).is_dir():
        raise ProbestoreError(f"The model {model.name} {because}, and its base is not at {model.base}. {cure}")
    base = parse_model(model.base, {})
    name = f"{model.base}, which {model.name} has as its base unless a study names another,"
    return replace(base, name=name, trust_remote_code=model.trust_remote_code)


def _commit(owner: Model, pins: dict[str, str]) -> str:
    return "" if owner.is_local else pins.get(owner.source) or fetch_hub_commit(owner)


def _weights_lender(base: Model, pins: dict[str, str]) -> BaseCheckpoint:
    if not base.is_local:
        commit = _commit(base, pins)
        return BaseCheckpoint(base.source, commit, commit)
    folder_checks.require_one_model(base)
    files = _watch(base, model_files)
    return BaseCheckpoint(base.source, "", files.hash, files)


def _watch(model: Model, list_files: ListFiles) -> WatchedFiles:
    """Hash a folder's files, unless this call has already and they are as they were."""
    key = (model.source, list_files)
    if key not in _watched or _watched[key].have_changed():
        libraries.afterwards(_watched.clear)
        with identity.reading_files_of(model):
            _watched[key] = WatchedFiles(Path(model.source), list_files)
    return _watched[key]


def _tokenizer_lender(owner: Model, pins: dict[str, str]) -> BaseCheckpoint:
    """It is known by what it does, since a run often ends by saving a copy of its base's."""
    commit = _commit(owner, pins)
    files = _watch(owner, tokenizer_files) if owner.is_local else None
    if (key := (owner.source, files.hash if files else commit)) not in _tokenizers:
        libraries.afterwards(_tokenizers.clear)
        tokenizer = load_tokenizer(replace(owner, tokenizer={}), commit or None)
        _tokenizers[key] = digest([hash_tokenizer(tokenizer), tokenizer.chat_template])
    return BaseCheckpoint(owner.source, commit, _tokenizers[key], files)


def _tell(model: Model, what: str) -> None:
    others = " The same goes for later checkpoints like it." if model.series else ""
    if (subject := f"{model.series or model.name} {what}") not in _told:
        _told.add(subject)
        libraries.afterwards(_told.clear)
        say(f"{model.name} {what}.{others}")
