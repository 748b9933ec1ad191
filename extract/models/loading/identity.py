"""Work out which version of a checkpoint is there now, so that stored work is reused only for the same model.

The answer is a `Weights` record, whose `revision` is:

- for a hub model, its commit;
- for a folder, a hash of its weights, configuration and tokenizer files, and of no other file in it;
- for a model given in memory, a hash of its tensors, architecture and tokenizer.

So one model can have several hashes, as when it is extracted from memory, and later from the folder that it was saved
to. The hash that the store already knows then stays its `revision`, and the new one goes in `also_known_as`.

The *store* is the folder of vectors and results, which `repository` reads. A `Weights` record holds no tensors. Beside
`revision` it has `options`, a hash of the tokenizer options, length limit and template, and `lineage`, its origins.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import xxhash

from probestore.common.errors import ProbestoreError
from probestore.core.resources.model_files import model_files
from probestore.core.resources.models import Model, parse_step
from probestore.core.resources.template_names import add_suffix
from probestore.core.resources.watched_files import hash_files
from probestore.extract.models.loading import checkpoints
from probestore.extract.models.loading.checkpoint_files import fetch_hub_commit
from probestore.extract.models.loading.inspection import hash_options, inspect_model
from probestore.extract.models.loading.loading_errors import explain_loading_errors
from probestore.extract.models.loading.tokenizer_loading import load_tokenizer
from probestore.store.hashing import digest
from probestore.store.records import IN_MEMORY, Lineage, Weights
from probestore.store.repository import Repository

_TENSOR_HASH_PREFIX = "w"  # Marks a hash of tensors. A hash of files has only hexadecimal digits.


def identify_checkpoint(model: Model, repository: Repository) -> Weights:
    """Return the version of a checkpoint that is there now, under the revision that the store knows it by, if any."""
    stored_versions = repository.weights_of(model.name)
    with explaining_deleted_files(model):
        if not model.is_local:
            weights = _identify_on_hub(model, stored_versions)
        elif model.loaded:  # It was given as Python objects.
            weights = _identify_in_memory(model, stored_versions, repository)
        else:
            weights = _identify_folder(model, stored_versions, repository)
    stored_lineage = next((stored.lineage for stored in stored_versions if stored == weights), Lineage())
    return replace(weights, template=model.template, lineage=_find_lineage(model, stored_lineage, repository))


def has_same_files(model: Model, stored: Weights) -> bool:
    """Return whether a model's files are those of a stored version. A hub model's always are: its commit is reused."""
    return not model.is_local or bool(_find_revision(_hash_model_files(model), [stored]))


@contextmanager
def explaining_deleted_files(model: Model) -> Iterator[None]:
    """Raise a `ProbestoreError` if one of the model's files is deleted while the block reads it."""
    try:
        yield
    except FileNotFoundError:
        raise ProbestoreError(f"The files of {model.name} were deleted as they were read.") from None


def _identify_on_hub(model: Model, stored_versions: Sequence[Weights]) -> Weights:
    """Identify a hub model by its commit. A stored commit is kept, so a rerun needs no hub and redoes no work."""
    stored_commit = next((stored.revision for stored in stored_versions if stored.source == model.source), None)
    return Weights(stored_commit or fetch_hub_commit(model), hash_options(model), model.source)


def _identify_in_memory(model: Model, stored_versions: Sequence[Weights], repository: Repository) -> Weights:
    """Identify a loaded model by its tensors. It may have been extracted from a folder before."""
    tensor_hash = _hash_tensors(model)
    revision = _find_revision(tensor_hash, stored_versions)
    if not revision:
        revision = _find_folder_revision(tensor_hash, model, stored_versions, repository)
    return _make_weights(model, tensor_hash, revision, IN_MEMORY)


def _identify_folder(model: Model, stored_versions: Sequence[Weights], repository: Repository) -> Weights:
    """Identify a folder by its files. The store may know it by an older kind of hash, or by its tensors' hash."""
    file_hash = _hash_model_files(model)
    revision = _find_revision(file_hash, stored_versions)
    if not revision and stored_versions:
        # The store's first format hashed more of a folder's files, so the model may be stored under that other hash.
        older_hash = hash_files(repository.earlier_model_files(Path(model.source)))
        if any(stored.revision == older_hash for stored in stored_versions):
            revision = older_hash
    was_given_in_memory = any(stored.revision.startswith(_TENSOR_HASH_PREFIX) for stored in stored_versions)
    # An adapter, which has `weights_from`, holds only part of a model's tensors.
    if not revision and was_given_in_memory and not model.weights_from:
        revision = _find_revision(_hash_tensors(model), stored_versions)
    return _make_weights(model, file_hash, revision, repository.record_source(model.source))


def _make_weights(model: Model, new_hash: str, stored_revision: str | None, folder: str) -> Weights:
    """Return the record of a local model, under the revision that the store knows it by, or else its new hash."""
    if stored_revision and stored_revision != new_hash:
        return Weights(stored_revision, hash_options(model), folder=folder, also_known_as=new_hash)
    return Weights(new_hash, hash_options(model), folder=folder)


def _find_revision(model_hash: str, stored_versions: Sequence[Weights]) -> str | None:
    """Return the revision of the stored version that has this hash, or None."""
    for stored in stored_versions:
        if model_hash in (stored.revision, stored.also_known_as):
            return stored.revision
    return None


def _find_folder_revision(
    tensor_hash: str, model: Model, stored_versions: Sequence[Weights], repository: Repository
) -> str | None:
    """Return the revision of a stored version whose folder is unchanged and holds these very tensors, or None."""
    for stored in stored_versions:
        folder = repository.folder_of(stored.folder)
        if not folder:  # That version came from the hub or from memory.
            continue
        with suppress(OSError, ProbestoreError):  # The folder may be gone or unreadable by now, and is then no match.
            saved = replace(model, source=str(folder))
            if has_same_files(saved, stored) and _hash_tensors(saved) == tensor_hash:
                return stored.revision
    return None


def _hash_model_files(model: Model) -> str:
    if model.files:  # They have been hashed already.
        return model.files.hash
    return hash_files(model_files(Path(model.source)))


def _hash_tensors(model: Model) -> str:
    """Hash a folder's tensors, architecture and tokenizer. Loading and saving again changes files, but not these.

    The pooler, BERT's layer above [CLS], is left out: no vector passes through it, and it is often drawn at random.
    """
    import torch
    from safetensors import safe_open

    hash_by_name = {}
    for path in checkpoints.fetch_safetensors(model, ""):
        with explain_loading_errors(model), safe_open(path, "pt") as file:
            for name in file.keys():  # noqa: SIM118
                if "pooler" not in name:
                    tensor_bytes = file.get_tensor(name).flatten().view(torch.uint8).numpy()
                    hash_by_name[name] = xxhash.xxh3_128_hexdigest(tensor_bytes)
    config = checkpoints.load_config(model, None)
    tokenizer = load_tokenizer(model, None)
    # The name of the twin, the model's copy with random weights, holds a hash of the architecture and the tokenizer.
    architecture = inspect_model(replace(model, template=""), "", config, tokenizer).twin
    return _TENSOR_HASH_PREFIX + digest([sorted(hash_by_name.items()), architecture, tokenizer.chat_template])


def _find_lineage(model: Model, stored_lineage: Lineage, repository: Repository) -> Lineage:
    """Return the model's training run and step, its base model, and the models that it takes files from."""
    if model.series:  # A series is the checkpoints of one training run.
        series = model.series
        step = model.step
    else:  # A checkpoint stays in its series when it is later named alone.
        series = stored_lineage.series
        step = stored_lineage.step
    if not series:  # Hub revisions that name a step, such as `step1000`, form a series named after their repository.
        step = parse_step(model.requested_revision or "")
        if step is not None:
            series = add_suffix(model.hub_id_or_folder, model.template)
    # `record_source` gives a folder as the store records it, relative to the store. A hub id stays as it is.
    commit_by_source = {repository.record_source(base.source): base.commit for base in model.base_checkpoints}
    return Lineage(series, step, repository.record_source(model.base), commit_by_source)
