"""What the store records of a model: its version, where it came from, and what ran it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

from probestore.store.hashing import digest

BILSTM_NAME = "untrained-bilstm"  # Every model has the same one, so no `ModelInfo` names it.
IMPORTED = "imported"  # The revision and the architecture of vectors that were made elsewhere.
IN_MEMORY = "(in memory)"  # In place of the path of data or of a model that was given as a Python object.
HIDDEN = "(folder {})"  # In place of a path that a copy hides or that holds other weights now, with a hash of it.


def is_baselines_name(name: str) -> bool:
    """Tell whether a name could displace a baseline's vectors, also on a disk that ignores letter case."""
    return name.casefold().startswith("untrained-")


def is_hidden(location: str) -> bool:
    """Tell whether a recorded location is a mark in place of a path."""
    return location.startswith(HIDDEN.partition("{")[0])


@dataclass(frozen=True)
class Lineage:
    """Where a model comes from. A folder is given as `locations.portable` writes it."""

    series: str = ""
    step: int | None = None
    base: str = ""  # The source of the model that it was trained from.
    borrowed: dict[str, str] = field(default_factory=dict)  # What lent it weights or tokens, with any hub commit.

    @property
    def columns(self) -> dict[str, Any]:
        """Those that stand beside its results."""
        return {"series": self.series, "step": self.step} if self.series else {}


@dataclass(frozen=True)
class Weights:
    """One version of a model: its weights, configuration and tokenizer."""

    revision: str
    options: str
    source: str = field(default="", compare=False)  # The hub id; "" for a folder.
    folder: str = field(default="", compare=False)  # As `locations.portable` writes it, or IN_MEMORY.
    # Its hash as it was last given, where `revision` is another: of more files, or of the same model in memory.
    also_known_as: str = field(default="", compare=False)
    lineage: Lineage = field(default_factory=Lineage, compare=False)

    def was_overwritten_by(self, other: "Weights") -> bool:
        """Tell whether `other` has other files than these, in the same folder."""
        hashes = {self.revision, self.also_known_as} - {""}
        is_folder = self.folder not in ("", IN_MEMORY) and not is_hidden(self.folder)
        return is_folder and self.folder == other.folder and hashes.isdisjoint([other.revision, other.also_known_as])

    def without_folder(self) -> "Weights":
        return replace(self, folder=HIDDEN.format(digest([self.folder, self.revision])[:8]))

    @property
    def is_service(self) -> bool:
        """Whether it is a model behind an API, whose revision starts with its name."""
        return bool(self.source) and self.revision.startswith(self.source)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Weights":
        return cls(**{**record, "lineage": Lineage(**record.get("lineage", {}))})

    @classmethod
    def of(cls, identity: Mapping[str, Any], source: str = "") -> "Weights":
        """From a group's identity, or from the settings of a result that a model filled."""
        source = identity.get("source", source)
        is_service = identity["revision"] == source
        return cls(identity["revision"], "" if is_service else identity.get("options", ""), source)


@dataclass(frozen=True)
class ModelInfo:
    """What can be known of a model without its weights. It is stored, so that a rerun needs no hub."""

    source: str = ""  # The hub id; "" for a folder, whose path never enters a store.
    revision: str = ""
    options: str = ""  # A hash of the tokenizer options and any declared length limit.
    depth: int = 0
    dim: int = 0
    architecture: str = ""
    decoder: bool = False
    limit: int = 0
    tokenizer: str = ""
    twin: str = ""
    card_languages: list[str] = field(default_factory=list)
    fine_tuned: bool = False  # Whether it was saved with a classifier on top, and so has learnt from labels.

    @property
    def is_versioned(self) -> bool:
        """Whether its vectors can change with the version of extraction. Imported ones and the BiLSTM's cannot."""
        return self.architecture not in (IMPORTED, "bilstm")


@dataclass(frozen=True)
class Training:
    """What a model was trained on. It is stored, so that an analysis needs no hub."""

    model_kind: str = ""
    languages: list[str] = field(default_factory=list)
    base_languages: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Provenance:
    """Where a group's vectors came from. None of it is part of the group's identity."""

    model_info: ModelInfo = field(default_factory=ModelInfo)
    baseline: str = ""  # The kind of baseline; "" for a model.
    normalised: bool = False
    training: Training | None = None  # None for a baseline.
    # What ran the model. Where several machines wrote one group, their values are joined by "+".
    device: str = ""
    precision: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)  # By library.

    @property
    def is_imported(self) -> bool:
        return self.model_info.architecture == IMPORTED

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Provenance":
        """From the flat form in a group's attributes."""
        training = {entry.name: record[entry.name] for entry in fields(Training) if entry.name in record}
        return cls(
            model_info=ModelInfo(**record["blueprint"]),
            baseline=record["baseline"],
            normalised=record["normalised"],
            training=Training(**training) if training else None,
            device=record.get("device", ""),
            precision=record.get("precision", ""),
            versions={name.removesuffix("_version"): record[name] for name in record if name.endswith("_version")},
        )

    def as_record(self) -> dict[str, Any]:
        fields_by_name = asdict(self)
        record = {"blueprint": fields_by_name.pop("model_info"), **fields_by_name}  # The key is part of the format.
        training, versions = record.pop("training") or {}, record.pop("versions")
        return record | training | {f"{library}_version": version for library, version in versions.items()}

    def also_run_on(self, machine: "Machine") -> "Provenance":
        versions = {name: _joined(self.versions.get(name, ""), new) for name, new in machine.versions.items()}
        return replace(
            self,
            device=_joined(self.device, machine.device),
            precision=_joined(self.precision, machine.precision),
            versions={**self.versions, **versions},
        )


@dataclass(frozen=True)
class Machine:
    """What runs a model."""

    device: str
    precision: str
    versions: Mapping[str, str] = field(default_factory=dict)


def _joined(earlier: str, value: str) -> str:
    return "+".join(sorted({*earlier.split("+"), value} - {""}))
