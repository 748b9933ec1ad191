"""A model's identity: its weights, configuration and tokenizer, and no other file in its folder."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import xxhash

from probestore.common.errors import ProbestoreError
from probestore.core.resources.model_files import model_files
from probestore.core.resources.models import Model, step_in
from probestore.core.resources.watched_files import hash_of
from probestore.extract.models import service
from probestore.extract.models.loading import checkpoints
from probestore.extract.models.loading.checkpoint_files import fetch_hub_commit
from probestore.extract.models.loading.inspection import hash_options, inspect_model
from probestore.extract.models.loading.loading_errors import explain_loading_errors
from probestore.extract.models.loading.tokenizer_loading import load_tokenizer
from probestore.store.hashing import digest
from probestore.store.records import IN_MEMORY, Lineage, Weights
from probestore.store.repository import Repository

_OF_CONTENT = "w"  # Starts a hash of the weights themselves. That of a folder's files has only hexadecimal digits.


def weights_in_use(model: Model, repository: Repository) -> Weights:
    """What `model` is now, under the hash by which the store at `repository` knows it, if it does."""
    known = repository.weights_of(model.name)
    if model.is_service:
        return _identify_service(model, known)
    with reading_files_of(model):
        weights = _identify(model, known, repository)
    earlier = next((old.lineage for old in known if old == weights), Lineage())
    return replace(weights, lineage=_lineage(model, earlier, repository))


@contextmanager
def reading_files_of(model: Model) -> Iterator[None]:
    """Give a message if a file goes while it is read."""
    try:
        yield
    except FileNotFoundError:
        raise ProbestoreError(f"The files of {model.name} were deleted as they were read.") from None


def _identify_service(model: Model, known: Sequence[Weights]) -> Weights:
    """A service's model is known by its name and its server."""
    at_server = f"{model.source}@{service.address_hash()}"
    if model.max_length:
        return Weights(at_server, digest([model.max_length]), model.source)
    for old in known:
        # One that was stored with no server gets this one. Its vectors are outdated, and so are checked against it.
        if old.revision == model.source and old.also_known_as in ("", at_server):
            return Weights(old.revision, "", model.source, also_known_as=at_server)
    return Weights(at_server, "", model.source)


def _lineage(model: Model, earlier: Lineage, repository: Repository) -> Lineage:
    """A checkpoint stays in its series when it is named alone. Revisions that name a step make one of their own."""
    series, step = (model.series, model.step) if model.series else (earlier.series, earlier.step)
    if not series and (step := step_in(model.wanted_revision or "")) is not None:
        series = model.repository
    lenders = filter(None, [model.tokenizer_from, model.weights_from])
    borrowed = {repository.portable(lender.source): lender.commit for lender in lenders}
    return Lineage(series, step, repository.portable(model.base), borrowed)


def _identify(model: Model, known: Sequence[Weights], repository: Repository) -> Weights:
    options = hash_options(model)
    if not model.is_local:
        # A stored revision stays in use, so that a rerun needs no hub and a laptop never redoes a GPU's work.
        stored = next((old.revision for old in known if old.source == model.source), None)
        return Weights(stored or fetch_hub_commit(model), options, model.source)
    if model.loaded:
        own = _content_hash(model)
        return _as_known(own, _known_as(own, known) or _saved_as(own, model, known, repository), options, IN_MEMORY)
    folder = Path(model.source)
    own = _hash_of_files(model)
    revision = _known_as(own, known)
    if known and not revision:
        earlier = hash_of(repository.earlier_model_files(folder))
        revision = next((old.revision for old in known if old.revision == earlier), None)
    if not revision and not model.weights_from and any(old.revision.startswith(_OF_CONTENT) for old in known):
        revision = _known_as(_content_hash(model), known)
    return _as_known(own, revision, options, repository.portable(model.source))


def is_unchanged(model: Model, earlier: Weights) -> bool:
    """Whether its own files are those that were stored. A hub model stays at its commit."""
    return not model.is_local or bool(_known_as(_hash_of_files(model), [earlier]))


def _hash_of_files(model: Model) -> str:
    return model.files.hash if model.files else hash_of(model_files(Path(model.source)))


def _known_as(own: str, known: Sequence[Weights]) -> str | None:
    return next((old.revision for old in known if own in (old.revision, old.also_known_as)), None)


def _as_known(own: str, revision: str | None, options: str, place: str) -> Weights:
    return Weights(revision or own, options, folder=place, also_known_as="" if revision in (None, own) else own)


def _saved_as(content: str, model: Model, known: Sequence[Weights], repository: Repository) -> str | None:
    """The revision of a folder that was extracted under the same name, if it still holds this very model."""
    for old in known:
        if not (folder := repository.folder_of(old.folder)):
            continue
        with suppress(OSError, ProbestoreError):
            saved = replace(model, source=str(folder))
            if is_unchanged(saved, old) and _content_hash(saved) == content:
                return old.revision
    return None


def _content_hash(model: Model) -> str:
    """Of a folder's tensors, architecture and tokens, since its files change with each saving and loading.

    The pooler is left out: no vector passes through it, and loading often draws it at random.
    """
    import torch
    from safetensors import safe_open

    tensors = {}
    for file in checkpoints.fetch_safetensors(model, ""):
        with explain_loading_errors(model), safe_open(file, "pt") as opened:
            for name in (name for name in opened.keys() if "pooler" not in name):  # noqa: SIM118
                tensors[name] = xxhash.xxh3_128_hexdigest(opened.get_tensor(name).flatten().view(torch.uint8).numpy())
    config, tokenizer = checkpoints.load_config(model, None), load_tokenizer(model, None)
    architecture = inspect_model(model, "", config, tokenizer).twin
    return _OF_CONTENT + digest([sorted(tensors.items()), architecture, tokenizer.chat_template])


def as_settings(weights: Weights) -> dict[str, str]:
    """For a cell: all about a model that determines its output, and no path."""
    return {"source": weights.source, "revision": weights.revision, "options": weights.options}
