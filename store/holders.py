"""Which weights each model name stands for, and which text each split name. All other versions are set aside.

Versions stay where they are, under their own hashes, so one write of this file sets one aside and brings another back.
"""

from collections.abc import Iterator, Mapping, Set
from contextlib import contextmanager
from dataclasses import asdict, astuple, dataclass, field
from pathlib import Path
from typing import Any

from probestore.store import files
from probestore.store.locks import lock

FILE = "probestore-holders.json"
Text = dict[str, str]  # One version of a split: the hash of its words, of its sentences, or both, by unit.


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


@dataclass
class Holders:
    """Each name's versions, its holder first. A name that format 1 wrote has none until it is written again."""

    models: dict[str, list[Weights]] = field(default_factory=dict)
    texts: dict[SplitName, list[Text]] = field(default_factory=dict)

    @classmethod
    def read(cls, root: Path) -> "Holders":
        record = files.read_attributes_if_there(root / FILE)
        if record is None:
            return cls()
        return cls(
            {name: [Weights.from_record(own) for own in versions] for name, versions in record["models"].items()},
            {SplitName(*entry["name"]): entry["versions"] for entry in record["texts"]},
        )

    def as_record(self) -> dict[str, Any]:
        return {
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

    def give_model(self, name: str, weights: Weights) -> None:
        self.models[name] = [weights, *(old for old in self.models.get(name, []) if old != weights)]

    def give_text(self, name: SplitName, text: Text) -> None:
        """A version's words and sentences come and go together, though a command may read only one of them.

        So `{"word": a}` brings back `{"word": a, "sentence": b}` whole, and joins a holder that has only sentences.
        """
        versions = self.texts.get(name, [])
        agreeing = [old for old in versions if all(old.get(unit, own) == own for unit, own in text.items())]
        sharing_a_unit = [old for old in agreeing if not old.keys().isdisjoint(text)]
        holder = [old for old in versions[:1] if old in agreeing]
        known: Text = next(iter(sharing_a_unit or holder), {})
        self.texts[name] = [known | text, *(old for old in versions if old != known)]

    def keep_only(self, models: Set[tuple[str, Weights | None]], texts: Set[tuple[SplitName, str]]) -> None:
        """Forget the versions that nothing is stored of. A holder stays while it keeps others aside."""
        for model, all_weights in list(self.models.items()):
            stored = [weights for weights in all_weights if (model, weights) in models]
            self.models[model] = list(dict.fromkeys([all_weights[0], *stored]))
            if not stored:
                del self.models[model]
        for name, versions in list(self.texts.items()):
            kept = [text for text in versions if any((name, own) in texts for own in text.values())]
            self.texts[name] = [versions[0], *(text for text in kept if text != versions[0])]
            if not kept:
                del self.texts[name]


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
