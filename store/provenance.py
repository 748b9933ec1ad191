"""Where a group's vectors came from. None of it is part of the group's identity."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

BILSTM_NAME = "untrained-bilstm"  # Every model has the same one, so no blueprint names it.
IMPORTED = "imported"  # The revision and the architecture of vectors that were made elsewhere.
IN_MEMORY = "(in memory)"  # In place of the path of data or of a model that was given as a Python object.
HIDDEN = "(folder {})"  # In place of a path in a copy, with a hash that tells one folder from another.


def is_hidden(location: str) -> bool:
    """Tell whether a recorded location is the mark that a copy has in place of a path."""
    return location.startswith(HIDDEN.partition("{")[0])


@dataclass(frozen=True)
class Blueprint:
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
    blueprint: Blueprint = field(default_factory=Blueprint)
    baseline: str = ""  # The kind of baseline; "" for a model.
    normalised: bool = False
    training: Training | None = None  # None for a baseline.
    # What ran the model. Where several machines wrote one group, their values are joined by "+".
    device: str = ""
    precision: str = ""
    versions: Mapping[str, str] = field(default_factory=dict)  # By library.

    @property
    def is_imported(self) -> bool:
        return self.blueprint.architecture == IMPORTED

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Provenance":
        """From the flat form in a group's attributes."""
        training = {entry.name: record[entry.name] for entry in fields(Training) if entry.name in record}
        return cls(
            blueprint=Blueprint(**record["blueprint"]),
            baseline=record["baseline"],
            normalised=record["normalised"],
            training=Training(**training) if training else None,
            device=record.get("device", ""),
            precision=record.get("precision", ""),
            versions={name.removesuffix("_version"): record[name] for name in record if name.endswith("_version")},
        )

    def as_record(self) -> dict[str, Any]:
        record = asdict(self)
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
