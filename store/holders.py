"""Which weights each model name stands for, and which text each split name. All other versions are set aside.

Versions stay where they are, under their own hashes, so one write of this file sets one aside and brings another back.
"""

from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from probestore.store import files
from probestore.store.locks import lock

FILE = "probestore-holders.json"
Text = dict[str, str]  # One version of a split: the hash of its words, of its sentences, or both, by unit.
Import = dict[str, str]  # One version of imported vectors: the hash of their values, by split.
N = TypeVar("N")


@dataclass(frozen=True)
class Lineage:
    """Where a model comes from. A folder is given as `settings.portable` writes it."""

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
    folder: str = field(default="", compare=False)  # As `settings.portable` writes it, or IN_MEMORY.
    # Its hash as it was last given, where `revision` is another: format 1's, or that of the same model in memory.
    also_known_as: str = field(default="", compare=False)
    lineage: Lineage = field(default_factory=Lineage, compare=False)

    @classmethod
    def from_record(cls, record: Mapping[str, Any]) -> "Weights":
        return cls(**{**record, "lineage": Lineage(**record.get("lineage", {}))})

    @classmethod
    def of(cls, identity: Mapping[str, Any], source: str = "") -> "Weights":
        """From a group's identity, or from the settings of a cell that a model filled."""
        source = identity.get("source", source)
        is_service = identity["revision"] == source
        return cls(identity["revision"], "" if is_service else identity.get("options", ""), source)


@dataclass(frozen=True, order=True)
class SplitName:
    corpus: str
    language: str
    split: str


@dataclass(frozen=True, order=True)
class ImportName:
    """The imported vectors whose splits must come from one import."""

    model: str
    corpus: str
    language: str
    unit: str
    pooling: str


@dataclass
class Holders:
    """Each name's versions, its holder first. A name that format 1 wrote has none until it is written again."""

    models: dict[str, list[Weights]] = field(default_factory=dict)
    texts: dict[SplitName, list[Text]] = field(default_factory=dict)
    imports: dict[ImportName, list[Import]] = field(default_factory=dict)
    # Names of models that were removed, and that would now fit others. A command that deletes refuses them.
    retired: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, root: Path) -> "Holders":
        record = files.read_attributes_if_there(root / FILE)
        if record is None:
            return cls()
        return cls(
            {name: [Weights.from_record(own) for own in versions] for name, versions in record["models"].items()},
            {SplitName(*entry["name"]): entry["versions"] for entry in record["texts"]},
            {ImportName(*entry["name"]): entry["versions"] for entry in record.get("imports", [])},
            set(record.get("retired", [])),
        )

    def as_record(self) -> dict[str, Any]:
        imports = [{"name": list(astuple(name)), "versions": self.imports[name]} for name in sorted(self.imports)]
        return {
            "imports": imports,
            "retired": sorted(self.retired),
            "models": {name: [asdict(own) for own in self.models[name]] for name in sorted(self.models)},
            "texts": [{"name": list(astuple(name)), "versions": self.texts[name]} for name in sorted(self.texts)],
        }

    def lineage(self, name: str) -> Lineage:
        return self.models[name][0].lineage if name in self.models else Lineage()

    def members(self, series: str) -> list[str]:
        """The models of a series, in the order of their steps."""
        found = [name for name in self.models if series and self.lineage(name).series == series]
        return sorted(found, key=lambda name: (self.lineage(name).step, name))

    def holds_model(self, name: str, weights: Weights) -> bool:
        return name not in self.models or self.models[name][0] == weights

    def holds_text(self, name: SplitName, unit: str, text_hash: str) -> bool:
        versions = self.texts.get(name, [])
        return not any(unit in version for version in versions) or versions[0].get(unit) == text_hash

    def holds_import(self, name: ImportName, split: str, values: str) -> bool:
        return name not in self.imports or self.imports[name][0].get(split) == values

    def give_import(self, name: ImportName, values: Import) -> None:
        self.imports[name] = _with_first(self.imports.get(name, []), values)

    def give_model(self, name: str, weights: Weights) -> None:
        self.retired -= {name, weights.lineage.series}
        self.models[name] = [weights, *(old for old in self.models.get(name, []) if old != weights)]

    def give_text(self, name: SplitName, text: Text) -> None:
        self.texts[name] = _with_first(self.texts.get(name, []), text)

    def keep_only(
        self,
        models: Set[tuple[str, Weights | None]],
        texts: Set[tuple[SplitName, str]],
        imports: Set[tuple[ImportName, str]],
    ) -> None:
        """Forget the versions that nothing is stored of. A holder stays while it keeps others aside."""
        for model, all_weights in list(self.models.items()):
            stored = [weights for weights in all_weights if (model, weights) in models]
            self.models[model] = list(dict.fromkeys([all_weights[0], *stored]))
            if not stored:
                del self.models[model]
        self.texts = _still_stored(self.texts, texts)
        self.imports = _still_stored(self.imports, imports)
        if not self.models:
            self.retired.clear()


def _with_first(versions: list[dict[str, str]], new: dict[str, str]) -> list[dict[str, str]]:
    """Put a version first. Its parts come and go together, though a command may give only some of them.

    So `{"word": a}` brings back `{"word": a, "sentence": b}` whole, joins a first version that has only sentences, and
    replaces `{"word": c, "sentence": b}` whole. The same goes for the splits of an import.
    """
    agreeing = [old for old in versions if all(old.get(part, value) == value for part, value in new.items())]
    sharing_a_part = [old for old in agreeing if not old.keys().isdisjoint(new)]
    current = [old for old in versions[:1] if old in agreeing]
    known: dict[str, str] = next(iter(sharing_a_part or current), {})
    return [known | new, *(old for old in versions if old != known)]


def _still_stored(
    by_name: Mapping[N, list[dict[str, str]]], stored: Set[tuple[N, str]]
) -> dict[N, list[dict[str, str]]]:
    """Keep the versions that have a part among the `stored` hashes, and each first version that hides one."""
    found = {}
    for name, (first, *others) in by_name.items():
        kept = [version for version in (first, *others) if any((name, value) in stored for value in version.values())]
        if kept:
            found[name] = [first, *(version for version in kept if version != first)]
    return found


@contextmanager
def editing(root: Path) -> Iterator[Holders]:
    """Gives the holders, and stores any change in one step. No name changes hands meanwhile."""
    with lock(root, "the names of models and splits"):
        holders = Holders.read(root)
        before = holders.as_record()
        yield holders
        if holders.as_record() == before:
            return
        if holders == Holders():
            (root / FILE).unlink()
        else:
            files.write_json(root / FILE, {"attributes": holders.as_record()})
