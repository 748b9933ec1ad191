"""What `--model` names, and what is known of each model's training."""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from probestore.errors import ProbestoreError, UnknownNameError, listing
from probestore.store.provenance import IN_MEMORY, Training
from probestore.studies.in_memory import LoadedModel
from probestore.studies.languages import variety

SERVICE = "openai:"
DEFAULT_MODEL = "FacebookAI/xlm-roberta-base"


@dataclass(frozen=True)
class Model:
    name: str  # In the store.
    source: str  # A hub id, an absolute folder, `openai:` and a service's model, or IN_MEMORY.
    kind: str = ""
    max_length: int | None = None
    tokenizer: dict[str, Any] = field(default_factory=dict)
    languages: list[str] = field(default_factory=list)
    base_languages: list[str] = field(default_factory=list)
    trust_remote_code: bool = False
    loaded: LoadedModel | None = None  # The user's objects. To run, it gets a temporary folder for a `source`.

    @property
    def is_service(self) -> bool:
        return self.source.startswith(SERVICE)

    @property
    def is_local(self) -> bool:
        return Path(self.source).is_absolute()

    @property
    def training(self) -> Training:
        return Training(self.kind, self.languages, self.base_languages)


@cache
def _built_in() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("models.toml").read_text("utf-8"))


def _squash(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def hub_id(name: str) -> str:
    """The hub id behind a short name; any other name as it is."""
    for full, facts in _built_in().items():
        if _squash(name) in map(_squash, [full, full.split("/")[-1], facts["label"], *facts.get("aliases", [])]):
            return full
    return name


def display_name(name: str) -> str:
    return _built_in().get(name, {}).get("label", name)


def _languages(name: str) -> list[str]:
    facts = _built_in().get(name, {})
    return _languages(facts["languages_as"]) if "languages_as" in facts else facts.get("languages", "").split()


def is_path(text: str) -> bool:
    """Whether `text` can only be a place on disk, and no hub id."""
    return text.startswith((".", "~", "/")) or text.count("/") > 1 or Path(text).exists()


def _folder(text: str) -> str | None:
    path = Path(text).expanduser()
    if path.is_dir():
        return str(path.resolve())
    if not text.startswith(SERVICE) and is_path(text):
        raise ProbestoreError(
            f"The model folder {text} does not exist. Give a folder that holds config.json, or a hub id."
        )
    return None


def parse_model(text: str | LoadedModel, declared: Mapping[str, Mapping[str, Any]]) -> Model:
    """Read a hub id, short name, folder or NAME=PATH, and add what a study `declared` about it."""
    if isinstance(text, LoadedModel):
        options = {name: own for name, own in declared.get(text.name, {}).items() if name != "path"}
        inherited = _inherited(hub_id(options.pop("base", "")))
        return Model(text.name, IN_MEMORY, base_languages=inherited, loaded=text, **options)
    name, _, source = ("", "", text) if Path(text).is_dir() else map(str.strip, text.rpartition("="))
    options = dict(next((facts for key, facts in declared.items() if hub_id(key) == hub_id(name or source)), {}))
    if not (options or name) and Path(source).is_dir() and "path" not in declared.get(Path(source).resolve().name, {}):
        options = dict(declared.get(Path(source).resolve().name, {}))  # Under the name that the folder is stored by.
    if (path := options.pop("path", None)) and not name:
        name, source = source, path
    if source == IN_MEMORY:
        raise ProbestoreError(
            f"The model {name} was given in memory. Repeat that call, or give its folder as {name}=PATH."
        )
    if not source:
        raise ProbestoreError(f"The model '{text}' names nothing. Give a hub id, a folder, or NAME=PATH.")
    folder = _folder(source)
    source = folder or hub_id(source)
    facts = _built_in().get(source, {})
    model = Model(
        name=name or (Path(folder).name if folder else source),
        source=source,
        kind=facts.get("kind", ""),
        max_length=facts.get("max_length"),
        tokenizer=facts.get("tokenizer", {}) | options.pop("tokenizer", {}),
        languages=_languages(source),
        base_languages=_inherited(hub_id(options.pop("base", facts.get("base", "")))),
    )
    return replace(model, **options)


def _inherited(base: str) -> list[str]:
    return _languages(base) + _inherited(_built_in()[base].get("base", "")) if base in _built_in() else []


def resolve_model(name: str, present: Sequence[str]) -> str:
    """The stored model that `name` means."""
    before, equals, _ = name.partition("=")
    # A folder is stored under its last part. Another owner's hub id is another model.
    folder = Path(name).expanduser().resolve().name if is_path(name) else ""
    for spelling in (name, before.strip() if equals else hub_id(name), folder):
        if spelling in present:
            return spelling
    matches = {stored for stored in present if _squash(name) in (_squash(stored), _squash(stored.split("/")[-1]))}
    if len(matches) > 1:
        raise ProbestoreError(f"The model '{name}' could be any of {listing(sorted(matches))}. Give its full name.")
    if not matches:
        raise UnknownNameError.among("model", name, present)
    return matches.pop()


def coverage_mark(training: Training, language: str) -> str:
    """`seen`, `base-only` (seen only before adaptation) or `unseen`; "" if there is no telling."""
    code = variety(language)
    if code is None or not training.languages:
        return ""
    if code in map(variety, training.languages):
        return "seen"
    return "base-only" if code in map(variety, training.base_languages) else "unseen"


def training_facts(training: Training, language: str) -> dict[str, str]:
    """The columns that stand beside a model's scores in a language."""
    return {"model_kind": training.model_kind, "coverage": coverage_mark(training, language)}
