"""What `--model` names, and what is known of each model's training."""

import glob
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError, UnknownNameError, listing
from probestore.core.resources.languages import variety
from probestore.core.resources.model_files import what_is_unwritten
from probestore.core.resources.python_objects import LoadedModel
from probestore.core.resources.watched_files import WatchedFiles
from probestore.store.records import IN_MEMORY, Training, is_hidden

SERVICE = "openai:"
DEFAULT_MODEL = "FacebookAI/xlm-roberta-base"
# The name of a checkpoint's folder or revision.
_STEP = re.compile(r"(?:checkpoint|ckpt|(?:global[-_]?)?step|iter)[-_]?(\d{1,15})(?:-tokens\w+)?", re.IGNORECASE)

Declared = Mapping[str, Mapping[str, Any]]  # A study's `[model.NAME]` tables.


@dataclass(frozen=True)
class Model:
    name: str  # In the store.
    source: str  # A hub id with any @REVISION, an absolute folder, `openai:` and a service's model, or IN_MEMORY.
    kind: str = ""
    max_length: int | None = None
    tokenizer: dict[str, Any] = field(default_factory=dict)
    languages: list[str] = field(default_factory=list)
    base_languages: list[str] = field(default_factory=list)
    trust_remote_code: bool = False
    loaded: LoadedModel | None = None  # The user's objects. To run, it gets a temporary folder for a `source`.
    series: str = ""
    step: int | None = None
    base: str = ""  # The source of the model that it was trained from.
    # The models that it takes its weights (as an adapter) or its tokenizer from. `origins.py` finds them.
    weights_from: "BaseCheckpoint | None" = None
    tokenizer_from: "BaseCheckpoint | None" = None
    files: WatchedFiles | None = field(default=None, compare=False)  # For a user's folder, once it has been hashed.

    def require_unchanged(self) -> None:
        """Stop if its files, or those that it borrows, are no longer the ones that its hash was taken from."""
        lenders = filter(None, [self.weights_from, self.tokenizer_from])
        watched = [self.files, *(lender.files for lender in lenders)]
        if any(files and files.have_changed() for files in watched):
            raise ProbestoreError(
                f"The files of {self.name} changed while it was in use, so nothing more of it is stored. Repeat the "
                "command on a folder that no other program writes to, such as a copy."
            )

    @property
    def repository(self) -> str:
        """What the libraries take beside a revision: the hub id, or the folder."""
        return self.source if self.is_local else self.source.partition("@")[0]

    @property
    def wanted_revision(self) -> str | None:
        return None if self.is_local or self.is_service else self.source.partition("@")[2] or None

    @property
    def is_deleted(self) -> bool:
        """Whether a checkpoint has lost files since it was found. A Trainer deletes old ones as it goes."""
        return bool(self.series) and self.is_local and bool(what_is_unwritten(Path(self.source)))

    @property
    def run_folder(self) -> Path | None:
        """The folder that it is a checkpoint in."""
        folder = Path(self.source)
        return folder.parent if self.is_local and step_in(folder.name) is not None else None

    @property
    def is_service(self) -> bool:
        return self.source.startswith(SERVICE)

    @property
    def is_local(self) -> bool:
        return Path(self.source).is_absolute()

    @property
    def training(self) -> Training:
        return Training(self.kind, self.languages, self.base_languages)


@dataclass(frozen=True)
class BaseCheckpoint:
    source: str  # As a model's.
    commit: str  # "" for a folder.
    content: str  # A fingerprint of the files that it provides.
    files: WatchedFiles | None = field(default=None, compare=False)  # For a folder.


def step_in(name: str) -> int | None:
    """From the name of a folder or a revision, such as `checkpoint-500` or `step1000`."""
    match = _STEP.fullmatch(name)
    return int(match[1]) if match else None


@cache
def _built_in() -> dict[str, dict[str, Any]]:
    return tomllib.loads(Path(__file__).with_name("models.toml").read_text("utf-8"))


def _squash(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def hub_id(name: str) -> str:
    """The hub id behind a short name; any other name as it is."""
    short, at, revision = name.partition("@")
    for full, facts in _built_in().items():
        if _squash(short) in map(_squash, [full, full.split("/")[-1], facts["label"], *facts.get("aliases", [])]):
            return full + at + revision
    return name


def built_in_label(name: str) -> str:
    return _built_in().get(name, {}).get("label", "")


def known_base(source: str) -> str:
    """The hub id of the model that a built-in one was adapted from; "" if there is none."""
    return _built_in().get(source.partition("@")[0], {}).get("base", "")


def _languages(name: str) -> list[str]:
    facts = _built_in().get(name, {})
    return _languages(facts["languages_as"]) if "languages_as" in facts else facts.get("languages", "").split()


def is_path(text: str) -> bool:
    """Whether `text` can only be a place on disk, and no hub id."""
    return text.startswith((".", "~", "/")) or text.partition("@")[0].count("/") > 1 or Path(text).exists()


def _folder(text: str) -> str | None:
    path = Path(text).expanduser()
    if path.is_dir():
        return str(path.resolve())
    if not text.startswith(SERVICE) and is_path(text):
        raise ProbestoreError(
            f"The model folder {text} does not exist. Give a folder that holds config.json, or a hub id."
        )
    return None


def name_and_source(text: str, folder: Path = Path()) -> tuple[str, str]:
    """The two parts of NAME=PATH; the name is "" if none is given. A path from `folder` may hold an = of its own."""
    for at in (-1, *(at for at, letter in enumerate(text) if letter == "=")) if "=" in text else ():
        if is_there(source := text[at + 1 :].strip(), folder):
            return text[: max(at, 0)].strip(), source
    name, _, source = ("", "", text) if Path(text).is_dir() else map(str.strip, text.rpartition("="))
    return name, source


def is_there(path: str, folder: Path = Path()) -> bool:
    """Whether a path from `folder` exists, or any that it is a glob for."""
    own = Path(path).expanduser()
    return bool(path) and ((folder / own).exists() or bool(glob.glob(str(own), root_dir=folder)))  # noqa: PTH207


def source_of_base(base: str, declared: Declared) -> str:
    """It need not exist, unless something is borrowed from it."""
    base = declared.get(base, {}).get("path", base)
    return str(Path(base).expanduser().resolve()) if base and is_path(base) else hub_id(base)


def facts_of(name: str, declared: Declared) -> dict[str, Any]:
    """A revision takes those of its hub id, unless it has its own."""
    by_id = {hub_id(key): facts for key, facts in reversed(list(declared.items()))}
    of_every_revision = {
        key: own for key, own in by_id.get(hub_id(name.partition("@")[0]), {}).items() if key != "path"
    }
    return {key: own for key, own in by_id.get(hub_id(name), of_every_revision).items() if key != "steps"}


def parse_model(text: str | LoadedModel, declared: Declared) -> Model:
    """Read a hub id, short name, folder or NAME=PATH, and add what a study `declared` about it."""
    if isinstance(text, LoadedModel):
        options = {name: own for name, own in facts_of(text.name, declared).items() if name != "path"}
        base = source_of_base(options.pop("base", ""), declared)
        return Model(text.name, IN_MEMORY, base_languages=_inherited(base), loaded=text, base=base, **options)
    return named_model(*name_and_source(text), declared)


def named_model(name: str, source: str, declared: Declared) -> Model:
    """With no `name`, it takes that of its source."""
    options = facts_of(name or source, declared)
    if not (options or name) and Path(source).is_dir() and "path" not in declared.get(Path(source).resolve().name, {}):
        options = dict(declared.get(Path(source).resolve().name, {}))  # Under the name that the folder is stored by.
    if (path := options.pop("path", None)) and not name:
        name, source = source, path
    if is_hidden(source):
        raise ProbestoreError(f"The store does not say where the model {name} is. Give its folder as {name}=PATH.")
    if source == IN_MEMORY:
        raise ProbestoreError(
            f"The model {name} was given in memory. Repeat that call, or give its folder as {name}=PATH."
        )
    folder = _folder(source) if source else None
    if not (folder or (source and all(source.split("@")))):
        raise ProbestoreError(
            f"The model '{name or source}' names nothing. Give a hub id, ID@REVISION, a folder, or NAME=PATH."
        )
    source = folder or hub_id(source)
    facts = _built_in().get(source.partition("@")[0], {})
    base = source_of_base(options.pop("base", known_base(source)), declared)
    model = Model(
        name=name or (Path(folder).name if folder else source),
        source=source,
        kind=facts.get("kind", ""),
        max_length=facts.get("max_length"),
        tokenizer=facts.get("tokenizer", {}) | options.pop("tokenizer", {}),
        languages=_languages(source.partition("@")[0]),
        base_languages=_inherited(base),
        base=base,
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
