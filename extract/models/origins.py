"""Finding what a checkpoint lacks: the base of an adapter, and a tokenizer that was not saved with it."""

from dataclasses import replace
from pathlib import Path

from probestore.errors import ProbestoreError
from probestore.extract import libraries
from probestore.extract.models import checkpoints, identity, in_memory
from probestore.messages import say
from probestore.store import settings
from probestore.store.contents import Contents
from probestore.store.holders import Weights
from probestore.studies.model_files import CONFIG, model_files, read_settings, tokenizer_files
from probestore.studies.models import Lender, Model, parse_model, source_of_base

# A repository that has a tokenizer has one of these.
_SIGNS_OF_A_TOKENIZER = (
    "tokenizer_config.json", "tokenizer.json", "vocab.txt", "vocab.json", "tokenizer.model", "spiece.model",
    "sentencepiece.bpe.model",
)  # fmt: skip
_told: set[str] = set()  # In this call, so that fifty checkpoints do not say one thing fifty times.


def completed(model: Model, root: Path | None, with_weights: bool = True) -> Model:
    """The model as one that can be loaded. The store at `root` keeps a lender on the hub at one commit."""
    if model.is_service or model.loaded:
        return in_memory.on_disk(model, with_weights)
    if model.is_local and not Path(model.source).is_dir():
        raise ProbestoreError(f"The folder of {model.name} has been deleted meanwhile.")
    earlier = _as_stored(model, root) if root else None
    if earlier and root and not model.base:
        model = replace(model, base=settings.located_source(root, earlier.lineage.base))
    if earlier and not model.is_local and not earlier.lineage.borrowed:
        return model  # So that a rerun needs no hub.
    revision, pins = (earlier.revision, earlier.lineage.borrowed) if earlier else (None, {})
    adapter = checkpoints.adapter_settings(model, revision)
    model = replace(model, base=model.base or _stated_base(model, adapter))
    if adapter:
        model = _with_base_weights(model, adapter, pins)
    return model if _has_tokenizer(model, revision) else _with_a_tokenizer(model, revision, pins)


def _as_stored(model: Model, root: Path) -> Weights | None:
    """The last version that came from the same place under this name."""
    place = settings.portable_source(root, model.source)
    return next((old for old in Contents(root).versions_of(model.name) if place in (old.source, old.folder)), None)


def _stated_base(model: Model, adapter: Path | None) -> str:
    """An adapter names its base. So does a configuration that transformers 4 wrote."""
    if adapter:
        stated = read_settings(adapter).get("base_model_name_or_path")
    else:
        stated = read_settings(Path(model.source, CONFIG)).get("_name_or_path") if model.is_local else ""
    base = source_of_base(str(stated or ""), {})
    return "" if base == model.source else base


def _with_base_weights(model: Model, adapter: Path, pins: dict[str, str]) -> Model:
    if (kind := read_settings(adapter).get("peft_type")) != "LORA":
        raise ProbestoreError(
            f"The model {model.name} is an adapter of the kind {kind}, and only LoRA is applied. Merge it into its "
            "base with peft's merge_and_unload(), save that with its tokenizer, and give the new folder."
        )
    base = _base_of(model, "is a LoRA adapter")
    if checkpoints.adapter_settings(base, pins.get(base.source)):
        raise ProbestoreError(f"The base of {model.name}, {base.source}, is an adapter too. Merge that one first.")
    _tell(model, f"is a LoRA adapter, and is applied to {base.source}")
    return replace(model, weights_from=_lender(base, pins, only_tokenizer=False))


def _has_tokenizer(model: Model, revision: str | None) -> bool:
    if model.is_local:
        return bool(tokenizer_files(Path(model.source)))
    return any(checkpoints.fetched(model, revision, name) for name in _SIGNS_OF_A_TOKENIZER)


def _with_a_tokenizer(model: Model, revision: str | None, pins: dict[str, str]) -> Model:
    """Its run's, or else its base's. A revision's run is the main branch of its repository."""
    run = str(model.run_folder or "") if model.is_local else model.repository
    owner = replace(model, source=run, weights_from=None)
    if run in ("", model.source) or not _has_tokenizer(owner, pins.get(run)):
        if not model.base:
            return model  # Loading it says what is wrong.
        owner = _base_of(model, "has no tokenizer")
    lender = _lender(owner, pins, only_tokenizer=True)
    if model.weights_from and model.weights_from.source == lender.source:
        lender = model.weights_from
    if owner.source != run:
        _require_same_vocabulary(model, revision, lender)
    _tell(
        model, f"has no tokenizer, so it takes that of its {'run' if owner.source == run else 'base'}, {owner.source}"
    )
    return replace(model, tokenizer_from=lender, tokenizer=owner.tokenizer | model.tokenizer)


def _require_same_vocabulary(model: Model, revision: str | None, base: Lender) -> None:
    sides = (model, revision), checkpoints.lent_by(base, model, None)
    own, other = (getattr(checkpoints.text_config(checkpoints.load_config(*side)), "vocab_size", 0) for side in sides)
    if own != other:
        raise ProbestoreError(
            f"The model {model.name} has no tokenizer, and its base's would not fit: it has {own:,} tokens, and "
            f"{base.source} has {other:,}. Save the one that it was trained with beside it."
        )


def _base_of(model: Model, because: str) -> Model:
    cure = f"""Name it in a study, as [model."{model.series or model.name}"] base = "…"."""
    if not model.base:
        raise ProbestoreError(f"The model {model.name} {because}, and does not say what its base is. {cure}")
    if Path(model.base).is_absolute() and not Path(model.base).is_dir():
        raise ProbestoreError(f"The model {model.name} {because}, and its base is not at {model.base}. {cure}")
    base = parse_model(model.base, {})
    return replace(base, name=f"{model.base}, the base of {model.name},", trust_remote_code=model.trust_remote_code)


def _lender(owner: Model, pins: dict[str, str], only_tokenizer: bool) -> Lender:
    if not owner.is_local:
        return Lender(owner.source, pins.get(owner.source) or checkpoints.hub_revision(owner))
    files = tokenizer_files if only_tokenizer else model_files
    return Lender(owner.source, identity.hash_of(files(Path(owner.source))))


def _tell(model: Model, what: str) -> None:
    others = f" So it is for any such checkpoint of {model.series}." if model.series else ""
    if (subject := f"{model.series or model.name} {what}") not in _told:
        _told.add(subject)
        libraries.afterwards(_told.clear)
        say(f"{model.name} {what}.{others}")
