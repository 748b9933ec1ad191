"""What the store records about a model: its version, its kind, where it came from and what ran it.

`Weights` identifies one version of a model. `Provenance` is stored with each group (the vectors of one model on one
split). Both have a `kind`, which says whether the vectors came from a checkpoint, from a service (a model behind an
API) or from an import (a file that was made elsewhere).

When a model's name gets another version, the earlier one's work is "set aside": kept on disk but not shown, until
`probestore restore` makes that version current again.

A model has two baselines: its twin, which is a copy of it with random weights, and an untrained BiLSTM.

The names of the dataclasses' fields are written to disk, so renaming one changes the store's format.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from probestore.store.hashing import digest

BILSTM_NAME = "untrained-bilstm"  # All models share this baseline, whereas `ModelInfo.twin` names each one's twin.
IMPORTED = "imported"  # Stands for both the revision and the architecture of vectors that were made elsewhere.
IN_MEMORY = "(in memory)"  # Stands for the path of data or of a model that was given as a Python object.
# Replaces a folder's path in two cases: `probestore copy` keeps the user's paths out of the new store, or the folder
# has been overwritten with other weights. The braces take a hash of the path.
HIDDEN = "(folder {})"


def is_baseline_name(name: str) -> bool:
    """Return whether a model of this name could displace a baseline's vectors, also on a disk that ignores case."""
    return name.casefold().startswith("untrained-")


def is_hidden(location: str) -> bool:
    """Return whether a recorded location is the placeholder `HIDDEN` rather than a path."""
    return location.startswith(HIDDEN.partition("{")[0])


class SourceKind:
    """The kind of source that stored vectors came from, with all that depends on it.

    This base class describes a checkpoint: a model from the hub, from a folder or in memory. The subclasses override
    what differs. A kind is never stored: `Weights.kind` and `Provenance.kind` work it out from the stored fields.
    """

    # Whether `extract` made the vectors, so that `--model` names their source and they can be made again.
    is_extracted = True
    # Whether the architecture is at hand, so that an untrained twin can be built.
    can_have_twin = True
    # Whether the stored name of the pooling, such as "mean", can be trusted to say how the tokens were pooled.
    has_known_pooling = True
    # Whether a vector of zeros marks a row that gave no token, rather than being a value like any other.
    zero_vector_is_empty = True
    # Whether `restore` takes one hash for a version of the whole model, rather than one for each language.
    is_restored_whole = True

    def describe_version(self, weights: "Weights", location: str) -> str:
        """Describe one version for a message. `location` is its folder or hub id, as the user would write it."""
        template = f" with the template {weights.template!r}" if weights.template else ""
        return f"{location} at {weights.revision[:8]}{template}"

    def describe_difference(self, weights: "Weights", earlier: Sequence["Weights"]) -> str:
        """Name what differs between a version and earlier ones, to complete "The name now means other …"."""
        if any(old.revision != weights.revision for old in earlier):
            return "weights"
        if any(old.template != weights.template for old in earlier):
            return "inputs, as its template has changed"
        if any(version.lineage.borrowed for version in (weights, *earlier)):
            # The model borrows files, as an adapter takes weights from its base model, or a checkpoint takes the
            # tokenizer of its training run. Those may be what has changed.
            return "files of its base or its run, or other tokenizer options"
        return "tokenizer options or another length limit"

    def set_aside_reason(self, weights: "Weights", current: "Weights | None", version_hash: str) -> str:
        """Say why the work of a version that is no longer `current` is not shown. `restore` takes `version_hash`."""
        if current and current.revision == weights.revision:
            difference = "another template" if current.template != weights.template else "other options or base files"
            return f"{difference} ({version_hash})"
        return f"other weights ({version_hash})"

    def pinned_source(self, weights: "Weights") -> str:
        """Return the `--model` that asks for exactly this version, for a model that is not in a folder."""
        hub_id = weights.source.partition("@")[0]
        return f"{hub_id}@{weights.revision}"


class _ServiceKind(SourceKind):
    """A model behind an API. Its revision is SOURCE@HASH: its `source`, and a hash of its server's address."""

    can_have_twin = False

    def describe_version(self, weights: "Weights", location: str) -> str:
        revision = weights.also_known_as or weights.revision
        server = revision.removeprefix(weights.source).lstrip("@")
        return f"{weights.source} on server {server or 'unknown'}"

    def set_aside_reason(self, weights: "Weights", current: "Weights | None", version_hash: str) -> str:
        return "another server or max_length"

    def pinned_source(self, weights: "Weights") -> str:
        return weights.source


class _ImportedKind(SourceKind):
    """Vectors that were made elsewhere. Their `Weights.options` is no hash, but text such as "768 dimensions"."""

    is_extracted = False
    can_have_twin = False
    has_known_pooling = False
    zero_vector_is_empty = False
    is_restored_whole = False

    def describe_version(self, weights: "Weights", location: str) -> str:
        return f"imported, with {weights.options}"

    def describe_difference(self, weights: "Weights", earlier: Sequence["Weights"]) -> str:
        return "vectors"

    def set_aside_reason(self, weights: "Weights", current: "Weights | None", version_hash: str) -> str:
        return "other imported vectors"


_CHECKPOINT_KIND = SourceKind()
_SERVICE_KIND = _ServiceKind()
_IMPORTED_KIND = _ImportedKind()
_KINDS_BY_ARCHITECTURE = {IMPORTED: _IMPORTED_KIND, "service": _SERVICE_KIND}


@dataclass(frozen=True)
class Lineage:
    """Which training run and which other models a model comes from.

    A folder is given as a recorded path, which is never absolute (see `store/locations.py`).
    """

    series: str = ""  # The name of the training run that it is a checkpoint of.
    step: int | None = None  # Its training step in that series.
    base: str = ""  # The hub id or folder of the model that it was trained from.
    # Each model that it takes weights or a tokenizer from, with that model's hub commit if it has one.
    borrowed: dict[str, str] = field(default_factory=dict)

    @property
    def columns(self) -> dict[str, Any]:
        """The columns `series` and `step` for the model's rows in a table of results. Empty outside a series."""
        if not self.series:
            return {}
        return {"series": self.series, "step": self.step}


@dataclass(frozen=True)
class Weights:
    """Identifies one version of a model: its weights, configuration and tokenizer. It holds no tensors.

    Two versions are equal if their `revision` and `options` are. The other fields only say where the model was found.
    """

    revision: str  # The hub's commit, or a hash of the model's files.
    # A hash of the tokenizer options, any declared length limit and any template. Imported vectors have none, so this
    # holds their width instead, as in "768 dimensions".
    options: str
    source: str = field(default="", compare=False)  # The hub id, or "" for a folder.
    folder: str = field(default="", compare=False)  # A recorded path, or IN_MEMORY.
    # A second hash of the same model, from the latest command that named it, or "". `revision` stays the hash that
    # the vectors were first stored under, so that they are reused. The two differ in these cases:
    # - The model was given once as a folder (a hash of files) and once in memory (a hash of tensors).
    # - `revision` is from the store's format 1, whose hash also covered a folder's other .json, .txt and .py files.
    # - A service was stored without its server. This is then SOURCE@HASH, with the server that is now assumed.
    also_known_as: str = field(default="", compare=False)
    lineage: Lineage = field(default_factory=Lineage, compare=False)
    template: str = field(default="", compare=False)  # "chat", a prompt with `{text}` in it, or "".

    @property
    def kind(self) -> SourceKind:
        """Whether this is a checkpoint, a service or imported vectors, with the behaviour that follows."""
        if self.revision == IMPORTED:
            return _IMPORTED_KIND
        # Only a service's revision starts with its source (see `_ServiceKind`). A checkpoint's is a commit or a hash.
        if self.source and self.revision.startswith(self.source):
            return _SERVICE_KIND
        return _CHECKPOINT_KIND

    def was_overwritten_by(self, other: "Weights") -> bool:
        """Return whether `other` was read from the same folder as this version, but from different files."""
        is_folder = self.folder not in ("", IN_MEMORY) and not is_hidden(self.folder)
        if not is_folder or self.folder != other.folder:
            return False
        hashes = {self.revision, self.also_known_as} - {""}
        return hashes.isdisjoint([other.revision, other.also_known_as])

    def without_folder(self) -> "Weights":
        """Return this version with a placeholder for its folder, for when the folder holds other weights now."""
        folder_hash = digest([self.folder, self.revision])[:8]
        return replace(self, folder=HIDDEN.format(folder_hash))

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Weights":
        """Build a version from its entry in the store's list of versions."""
        lineage = Lineage(**record.get("lineage", {}))
        return cls(**{**record, "lineage": lineage})

    @classmethod
    def from_identity(cls, identity: Mapping[str, Any], source: str = "") -> "Weights":
        """Build a version from a group's `identity`, or from the settings of a result that a model produced.

        Either is a dict with "revision" and perhaps "options" and "source". The parameter `source` is the hub id to
        use if the dict has none.
        """
        source = identity.get("source", source)
        revision = identity["revision"]
        if revision == source:  # A service that was stored without its server. Its options are no part of its version.
            return cls(revision, "", source)
        return cls(revision, identity.get("options", ""), source)


@dataclass(frozen=True)
class ModelInfo:
    """What can be known about a model without loading its weights. It is stored, so that a rerun needs no hub."""

    source: str = ""  # The hub id, or "" for a folder, whose path is never stored with the vectors.
    revision: str = ""
    options: str = ""  # A hash of the tokenizer options, any declared length limit and any template.
    depth: int = 0  # The number of layers, counting the embedding output.
    dim: int = 0  # The width of the hidden states.
    architecture: str = ""  # The model's type, or "service", "bilstm" or IMPORTED.
    decoder: bool = False  # Whether a token sees only the tokens before it.
    limit: int = 0  # The most tokens that the model takes at once.
    tokenizer: str = ""  # A hash of the tokenizer.
    twin: str = ""  # The name under which its twin's vectors are stored.
    card_languages: list[str] = field(default_factory=list)  # The languages that its model card lists.
    fine_tuned: bool = False  # Whether it was saved with a classifier on top, and so has learnt from labels.

    @property
    def kind(self) -> SourceKind:
        """Whether this is a checkpoint, a service or imported vectors. Baselines count as checkpoints."""
        return _KINDS_BY_ARCHITECTURE.get(self.architecture, _CHECKPOINT_KIND)

    @property
    def is_versioned(self) -> bool:
        """Whether a change to the extraction code can alter its vectors. False for imports and for the BiLSTM."""
        return self.kind.is_extracted and self.architecture != "bilstm"


@dataclass(frozen=True)
class Training:
    """What a model was trained on. It is stored, so that an analysis needs no hub."""

    # "general", "community" (centred on a community's languages) or "" if unknown. It is a column in tables of
    # results, and is unrelated to `SourceKind`.
    model_kind: str = ""
    languages: list[str] = field(default_factory=list)
    base_languages: list[str] = field(default_factory=list)  # The languages of the model that it was trained from.


@dataclass(frozen=True)
class Machine:
    """The device, precision and libraries with which one process runs a model."""

    device: str
    precision: str
    versions: Mapping[str, str] = field(default_factory=dict)  # The version of each library, such as torch.


@dataclass(frozen=True)
class Provenance:
    """Where a group's vectors came from. None of this enters the hash that identifies the group."""

    model_info: ModelInfo = field(default_factory=ModelInfo)
    baseline: str = ""  # "twin" or "bilstm", or "" for a model that is not a baseline.
    normalised: bool = False  # Whether the text was normalised to Unicode NFC.
    training: Training | None = None  # None for a baseline.
    # What ran the model. Where several machines wrote one group, their values are joined by "+".
    device: str = ""
    precision: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)  # The version of each library, such as torch.

    @property
    def kind(self) -> SourceKind:
        """Whether a checkpoint, a service or an import gave the vectors, with the behaviour that follows."""
        return self.model_info.kind

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Provenance":
        """Build it from the flat dict in a group's attributes. This undoes `as_record`."""
        training = {entry.name: record[entry.name] for entry in fields(Training) if entry.name in record}
        versions = {name.removesuffix("_version"): record[name] for name in record if name.endswith("_version")}
        return cls(
            model_info=ModelInfo(**record["blueprint"]),
            baseline=record["baseline"],
            normalised=record["normalised"],
            training=Training(**training) if training else None,
            device=record.get("device", ""),
            precision=record.get("precision", ""),
            versions=versions,
        )

    def as_record(self) -> dict[str, Any]:
        """Return the flat dict that a group's attributes hold."""
        values = asdict(self)
        model_info = values.pop("model_info")
        training = values.pop("training") or {}
        versions = values.pop("versions")
        record = {"blueprint": model_info, **values, **training}  # "blueprint" is the format's key for the model info.
        for library, version in versions.items():
            record[f"{library}_version"] = version
        return record

    def with_machine(self, machine: Machine) -> "Provenance":
        """Return this provenance with `machine` added to those that have written the group."""
        versions = dict(self.versions)
        for library, version in machine.versions.items():
            versions[library] = _add_value(versions.get(library, ""), version)
        return replace(
            self,
            device=_add_value(self.device, machine.device),
            precision=_add_value(self.precision, machine.precision),
            versions=versions,
        )


def _add_value(joined: str, value: str) -> str:
    """Add a value to a sorted set of values that are joined by "+", such as "cpu+cuda"."""
    values = {*joined.split("+"), value} - {""}
    return "+".join(sorted(values))
