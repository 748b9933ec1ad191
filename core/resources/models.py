"""Turn what a user gives as `--model` into a `Model`, and say which languages a model was trained on.

A model can be given as a Hugging Face Hub id, a short name such as `xlm-r`, a folder, `openai:NAME`, or any of these as
NAME=PATH. Its facts (languages, base model, tokenizer options) come from `models.toml` beside this file, for the
built-in models. A *study*, which is a run's settings, can override them with `[model.NAME]` tables in its TOML file.
The *store* is the folder of vectors and results. Nothing here loads a model or reaches the hub.
"""

import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError, UnknownNameError, join_names
from probestore.common.globs import expand_pattern, is_pattern
from probestore.core.resources.language_codes import variety_code
from probestore.core.resources.model_files import why_incomplete
from probestore.core.resources.python_objects import LoadedModel
from probestore.core.resources.template_names import CHAT, add_suffix, split_argument, split_suffix
from probestore.core.resources.watched_files import WatchedFiles
from probestore.store.records import IN_MEMORY, Training, is_hidden

SERVICE_PREFIX = "openai:"  # Starts the source of a model behind an OpenAI-compatible API.
DEFAULT_MODEL = "FacebookAI/xlm-roberta-base"
# Matches the name of a checkpoint's folder or revision, such as `checkpoint-500`, and captures its training step.
_STEP = re.compile(r"(?:checkpoint|ckpt|(?:global[-_]?)?step|iter)[-_]?(\d{1,15})(?:-tokens\w+)?", re.IGNORECASE)

ModelTables = Mapping[str, Mapping[str, Any]]  # A study's `[model.NAME]` tables, by NAME.


@dataclass(frozen=True)
class Model:
    """A model that the user named: where it is, and what is known about it. It holds no weights.

    Attributes
    ----------
    name
        The name that its vectors and results are stored under.
    source
        A hub id with any @REVISION, an absolute folder, `openai:` followed by a service's model, or `IN_MEMORY`,
        which stands in for the path of a model that was given as a Python object.
    kind
        A label for how it was trained, such as "general" or "community", which reports show beside its scores.
    max_length
        A limit on the tokens of one input, if its files do not state the right one.
    tokenizer
        Keyword arguments for loading its tokenizer.
    template
        "chat", a prompt with `{text}` in it, or "" if it reads each text as it is.
    languages, base_languages
        The languages that it was trained on, and those that its base models were trained on.
    loaded
        The user's own Python objects, for a model that was given in memory. Before it runs, it is saved to a
        temporary folder, which becomes its `source`.
    series, step
        For a checkpoint of a training run: the name of the run, and the training step.
    base
        The source of the model that it was trained from.
    base_of
        For a step 0 that the user did not list: the run's first checkpoint, whose base model it is.
    weights_from, tokenizer_from
        The models that provide what it lacks: the weights under a LoRA adapter, or a tokenizer.
        `extract/models/loading/origins.py` fills these in.
    files
        For a folder whose files have been hashed: their hash, with a check of whether they have changed since.
    """

    name: str
    source: str
    kind: str = ""
    max_length: int | None = None
    tokenizer: dict[str, Any] = field(default_factory=dict)
    template: str = ""
    languages: list[str] = field(default_factory=list)
    base_languages: list[str] = field(default_factory=list)
    trust_remote_code: bool = False
    loaded: LoadedModel | None = None
    series: str = ""
    step: int | None = None
    base: str = ""
    base_of: "Model | None" = None
    weights_from: "BaseCheckpoint | None" = None
    tokenizer_from: "BaseCheckpoint | None" = None
    files: WatchedFiles | None = field(default=None, compare=False)

    def require_unchanged(self) -> None:
        """Raise if the model's files, or those that it takes from a base model, have changed since they were hashed."""
        watched = [self.files] + [base.files for base in self.base_checkpoints]
        if any(files and files.have_changed() for files in watched):
            raise ProbestoreError(
                f"The files of {self.name} changed while it was in use, so nothing more of it is stored. Repeat the "
                "command on a folder that no other program writes to, such as a copy."
            )

    def with_template(self, template: str) -> "Model":
        """Return this model in a template, under a name that ends in `+chat` or `+template`.

        A checkpoint's name starts with that of its series, so there the series gets the ending.
        """
        _, suffix = split_suffix(self.series or self.name)
        is_named_for_chat = bool(suffix) and self.template == CHAT
        if is_named_for_chat and template != CHAT:
            raise ProbestoreError(
                f"{self.name} asks for its chat template, and --template gives every model another. Run them in "
                "separate commands, or give each its own template in a study."
            )
        series = self.series and add_suffix(self.series, template)
        name = add_suffix(self.name, template)
        if self.series and self.name.startswith(f"{self.series}/"):
            name = series + self.name.removeprefix(self.series)
        base_of = self.base_of and self.base_of.with_template(template)
        return replace(self, name=name, series=series, template=template, base_of=base_of)

    @property
    def base_checkpoints(self) -> list["BaseCheckpoint"]:
        """The models that provide its weights and its tokenizer, in that order, where it has none itself."""
        return [base for base in (self.weights_from, self.tokenizer_from) if base]

    @property
    def hub_id_or_folder(self) -> str:
        """The first argument of `from_pretrained`: the folder, or the hub id without its @REVISION."""
        return self.source if self.is_local else _without_revision(self.source)

    @property
    def requested_revision(self) -> str | None:
        """The REVISION of a hub model that was given as ID@REVISION, and otherwise None."""
        if self.is_local or self.source.startswith(SERVICE_PREFIX):
            return None
        return self.source.partition("@")[2] or None

    @property
    def is_deleted(self) -> bool:
        """Whether a checkpoint of a run has lost files since it was found. Training deletes old ones as it goes."""
        return bool(self.series) and self.is_local and bool(why_incomplete(Path(self.source)))

    @property
    def run_folder(self) -> Path | None:
        """The folder of the training run, such as `run` for `run/checkpoint-500`. None for any other model."""
        folder = Path(self.source)
        if self.is_local and parse_step(folder.name) is not None:
            return folder.parent
        return None

    @property
    def is_local(self) -> bool:
        """Whether its source is a folder."""
        return Path(self.source).is_absolute()

    @property
    def training(self) -> Training:
        """What the store records of its training."""
        return Training(self.kind, self.languages, self.base_languages)


@dataclass(frozen=True)
class BaseCheckpoint:
    """A model that provides another with weights or with a tokenizer."""

    source: str  # A hub id or an absolute folder.
    commit: str  # Its commit on the hub, or "" for a folder.
    content: str  # A hash of the files that it provides.
    files: WatchedFiles | None = field(default=None, compare=False)  # For a folder: tells if its files have changed.


def parse_step(name: str) -> int | None:
    """Return the training step in a folder's or revision's name, such as `checkpoint-500` or `step1000`, or None."""
    match = _STEP.fullmatch(name)
    return int(match[1]) if match else None


# The built-in models.


@cache
def _built_in_models() -> dict[str, dict[str, Any]]:
    """Return the facts in `models.toml`, by hub id."""
    return tomllib.loads(Path(__file__).with_name("models.toml").read_text("utf-8"))


def _built_in_facts(model_id: str) -> dict[str, Any]:
    return _built_in_models().get(model_id, {})


def _without_revision(source: str) -> str:
    return source.partition("@")[0]


def _normalise_name(name: str) -> str:
    """Drop case, spaces, hyphens and underscores, so that `XLM-R` and `xlmr` are equal."""
    return re.sub(r"[\s_-]", "", name).casefold()


def hub_id(name: str) -> str:
    """Expand a built-in model's short name to its hub id, keeping any @REVISION and `+chat`. Others are unchanged."""
    without_suffix, suffix = split_suffix(name)
    short_name, at_sign, revision = without_suffix.partition("@")
    for model_id, facts in _built_in_models().items():
        spellings = [model_id, model_id.split("/")[-1], facts["label"], *facts.get("aliases", [])]
        if _normalise_name(short_name) in map(_normalise_name, spellings):
            return model_id + at_sign + revision + suffix
    return name


def built_in_label(name: str) -> str:
    """Return the label that reports show for a built-in model's hub id, or "" for any other name."""
    return _built_in_facts(name).get("label", "")


def known_base(source: str) -> str:
    """Return the hub id of the model that a built-in model was adapted from, or "" if there is none."""
    return _built_in_facts(_without_revision(source)).get("base", "")


def _built_in_languages(model_id: str) -> list[str]:
    """Return the languages that a built-in model was trained on. Any other model gives an empty list."""
    facts = _built_in_facts(model_id)
    if "languages_as" in facts:  # It names another built-in model with the same languages.
        return _built_in_languages(facts["languages_as"])
    return facts.get("languages", "").split()


def _inherited_languages(base: str) -> list[str]:
    """Return the languages of a built-in base model, followed by those of each model that it descends from."""
    if base not in _built_in_models():
        return []
    return _built_in_languages(base) + _inherited_languages(_built_in_facts(base).get("base", ""))


# Reading `--model`.


def is_path(text: str) -> bool:
    """Return whether `text` is a path and not a hub id: it exists, starts with . ~ or /, or has several slashes."""
    return text.startswith((".", "~", "/")) or _without_revision(text).count("/") > 1 or Path(text).exists()


def path_or_glob_exists(path: str, folder: Path = Path()) -> bool:
    """Return whether a path exists, or is a glob that matches something. A relative path starts from `folder`."""
    if not path:
        return False
    full_path = folder / Path(path).expanduser()
    return full_path.exists() or (is_pattern(full_path) and bool(expand_pattern(full_path)))


def split_name_and_source(text: str, folder: Path = Path()) -> tuple[str, str]:
    """Split NAME=PATH into the name and the source. The name is "" if none is given.

    A path may itself hold an =, as in `runs/lr=0.1`. So the longest ending of `text` that exists in `folder` is taken
    as the source. If none exists, `text` is split at its last =.
    """
    if "=" in text:
        if path_or_glob_exists(text.strip(), folder):
            return "", text.strip()
        for equals_sign in re.finditer("=", text):
            source = text[equals_sign.end() :].strip()
            if path_or_glob_exists(source, folder):
                return text[: equals_sign.start()].strip(), source
    if Path(text).is_dir():
        return "", text
    name, _, source = text.rpartition("=")
    return name.strip(), source.strip()


def source_of_base(base: str, tables: ModelTables) -> str:
    """Return the hub id or the absolute folder of a base model, which may be named by one of the study's `tables`.

    The folder need not exist, unless weights or a tokenizer are later taken from it.
    """
    base = tables.get(base, {}).get("path", base)
    if base and is_path(base):
        return str(Path(base).expanduser().resolve())
    return hub_id(base)


def find_model_table(name: str, tables: ModelTables) -> dict[str, Any]:
    """Return a copy of the study's `[model.NAME]` table for a model, without `steps`. It is empty if there is none.

    `steps` lists a training run's checkpoints, which `series.py` expands. If ID@REVISION has no table of its own, the
    table of ID is returned, less that table's `path`.
    """
    tables_by_id: dict[str, Mapping[str, Any]] = {}
    for table_name, table in tables.items():
        tables_by_id.setdefault(hub_id(table_name), table)
    if hub_id(name) in tables_by_id:
        facts = dict(tables_by_id[hub_id(name)])
    else:
        facts = dict(tables_by_id.get(hub_id(_without_revision(name)), {}))
        facts.pop("path", None)
    facts.pop("steps", None)
    return facts


def parse_model(text: str | LoadedModel, tables: ModelTables) -> Model:
    """Return the `Model` for a hub id, short name, folder, NAME=PATH or loaded model, with the study's facts."""
    if isinstance(text, LoadedModel):
        facts = find_model_table(text.name, tables)
        facts.pop("path", None)
        base = source_of_base(facts.pop("base", ""), tables)
        return Model(text.name, IN_MEMORY, base_languages=_inherited_languages(base), loaded=text, base=base, **facts)
    name, source = split_name_and_source(text)
    return build_model(name, source, tables)


def build_model(name: str, source: str, tables: ModelTables) -> Model:
    """Return the `Model` at `source`, with its built-in facts and then those of the study's `tables`.

    If `name` is "", the model is named after its hub id or its folder. `source` may then also be the name of a table
    that gives a `path`.
    """
    study_facts = _find_study_facts(name, source, tables)
    path = study_facts.pop("path", None)
    if path and not name:
        name = source
        source = path
    _require_recorded_place(name, source)
    if split_argument(source)[1]:
        raise ProbestoreError(f'{source} is no path. Leave its ending out, and add template = "chat" to its table.')
    folder = _find_folder(source) if source else None
    if not folder and not all(source.split("@")):  # The source is empty, or lacks the ID or the REVISION.
        raise ProbestoreError(
            f"The model '{name or source}' names nothing. Give a hub id, ID@REVISION, a folder, or NAME=PATH."
        )
    source = folder or hub_id(source)
    default_name = Path(folder).name if folder else source
    built_in = _built_in_facts(_without_revision(source))
    base = source_of_base(study_facts.pop("base", known_base(source)), tables)
    model = Model(
        name=name or default_name,
        source=source,
        kind=built_in.get("kind", ""),
        max_length=built_in.get("max_length"),
        tokenizer=built_in.get("tokenizer", {}) | study_facts.pop("tokenizer", {}),
        languages=_built_in_languages(_without_revision(source)),
        base_languages=_inherited_languages(base),
        base=base,
    )
    return replace(model, **study_facts)


def _find_study_facts(name: str, source: str, tables: ModelTables) -> dict[str, Any]:
    """Return a copy of the study's table for a model, or {} if there is none.

    A folder given without NAME= may use the table named after the folder, such as `[model.best]` for `runs/best`. It
    does not if that table has a `path`: the table then describes the model at that path, which may be another.
    """
    facts = find_model_table(name or source, tables)
    if facts or name or not Path(source).is_dir():
        return facts
    folder_table = tables.get(Path(source).resolve().name, {})
    return {} if "path" in folder_table else dict(folder_table)


def _require_recorded_place(name: str, source: str) -> None:
    """Raise if `source` is a placeholder that a store recorded instead of a model's path.

    A path is *hidden* behind a placeholder if `probestore copy` kept it out of a copied store, or if the folder has
    since been overwritten with other weights. A model that was given as a Python object never had a path.
    """
    if is_hidden(source):
        raise ProbestoreError(f"The store does not say where the model {name} is. Give its folder as {name}=PATH.")
    if source == IN_MEMORY:
        raise ProbestoreError(
            f"The model {name} was given in memory. Repeat that call, or give its folder as {name}=PATH."
        )


def _find_folder(source: str) -> str | None:
    """Return the absolute folder that `source` names, or None for a hub id or a service. Raise for a missing folder."""
    path = Path(source).expanduser()
    if path.is_dir():
        return str(path.resolve())
    if not source.startswith(SERVICE_PREFIX) and is_path(source):
        raise ProbestoreError(
            f"The model folder {source} does not exist. Give a folder that holds config.json, or a hub id."
        )
    return None


def resolve_model(name: str, present: Sequence[str]) -> str:
    """Return the name, among the stored names in `present`, that the user means by `name`.

    Raise if none matches, or if several do.
    """
    without_suffix, suffix = split_suffix(name)
    full_name = name.partition("=")[0].strip() + suffix if "=" in name else hub_id(name)
    # A folder's model is stored under the last part of its path. A hub id is not shortened like that, since the same
    # name under another owner is another model.
    folder_name = Path(without_suffix).expanduser().resolve().name + suffix if is_path(without_suffix) else ""
    for spelling in (name, full_name, folder_name):
        if spelling in present:
            return spelling
    matches = set()
    for stored in present:
        without_owner = stored.split("/")[-1]
        if _normalise_name(name) in (_normalise_name(stored), _normalise_name(without_owner)):
            matches.add(stored)
    if len(matches) > 1:
        raise ProbestoreError(f"The model '{name}' could be any of {join_names(sorted(matches))}. Give its full name.")
    if not matches:
        raise UnknownNameError.with_choices("model", name, present)
    return matches.pop()


# Which languages a model has seen.


def coverage_mark(training: Training, language: str) -> str:
    """Return whether a model was trained on a language: `seen`, `base-only` or `unseen`, or "" if that is unknown.

    `base-only` means that only a model that it was adapted from saw the language. Languages are compared by ISO 639-3
    code. A script or a dialect's suffix is ignored, so `arb_Latn` is seen if `arb_Arab` is. A code that covers several
    languages stands for the standard one only: `ara` (Arabic) matches `arb` (Standard), but not `arz` (Egyptian).
    """
    code = variety_code(language)
    if code is None or not training.languages:
        return ""
    if code in map(variety_code, training.languages):
        return "seen"
    if code in map(variety_code, training.base_languages):
        return "base-only"
    return "unseen"


def training_facts(training: Training, language: str) -> dict[str, str]:
    """Return the columns `model_kind` and `coverage`, which stand beside a model's scores in a language."""
    return {"model_kind": training.model_kind, "coverage": coverage_mark(training, language)}
