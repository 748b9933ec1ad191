"""From a study file and flags to one validated `Study`."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from probestore.errors import ProbestoreError, UnknownNameError, listing
from probestore.studies.corpora import CORPORA
from probestore.studies.schema import CorpusSettings, Study, spell_keys

_BUILT_IN = Path(__file__).with_name("builtin")
# Tables whose settings apply to one command alone.
STAGES = ("finetune", "generate", "coverage")


def load_study(study: str | Path | None, overrides: Mapping[str, Any], stage: str | None = None) -> Study:
    path = _find(study)
    settings = _read(path) if path else {}
    sections = {name: settings.pop(name, {}) for name in STAGES}
    source = f"{path.name}: " if path else ""
    given = {name: value for name, value in overrides.items() if value is not None and value not in ([], ())}
    try:
        # The file alone first, so that its mistakes are told as its own.
        Study(**settings)
        for section in sections.values():
            Study(**_apply(settings, section))
        source = ""
        return Study(**_apply(_apply(settings, sections.get(stage or "", {})), given))
    except ValidationError as error:
        raise ProbestoreError(source + _explain(error.errors()[0])) from None


def _find(study: str | Path | None) -> Path | None:
    if study is None:
        return Path("study.toml") if Path("study.toml").is_file() else None
    built_in = {path.stem: path for path in sorted(_BUILT_IN.glob("*.toml"))}
    if Path(study).is_file():
        return Path(study)
    if str(study).lower() not in built_in:
        raise UnknownNameError(f"There is no study '{study}'. Give a TOML file, or one of: {listing(built_in)}.")
    return built_in[str(study).lower()]


def _read(path: Path) -> dict[str, Any]:
    try:
        return _anchored(tomllib.loads(path.read_text("utf-8-sig")), path.parent.resolve())
    except UnicodeDecodeError:
        raise ProbestoreError(f"{path} is not UTF-8, as TOML must be whatever --encoding says. Save it so.") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise ProbestoreError(f"{path} is not a valid study file: {error}. See docs/studies.md.") from None


def _anchored(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Make paths relative to the study file, so that it runs from anywhere."""

    def anchor(text: Any) -> Any:
        if not isinstance(text, str) or text in CORPORA:
            return text
        name, equals, path = text.rpartition("=")
        return f"{name}{equals}{folder / path.strip()}" if path and (folder / path.strip()).exists() else text

    table = spell_keys(table)
    for key, value in table.items():
        if key in ("data", "prompts", "path", "models"):
            table[key] = [anchor(text) for text in value] if isinstance(value, list) else anchor(value)
        elif key in STAGES:
            table[key] = _anchored(value, folder)
        elif key == "corpora":
            table[key] = [_anchored(corpus, folder) for corpus in value]
        elif key == "model" and isinstance(value, dict):
            table[key] = {name: _anchored(facts, folder) for name, facts in value.items()}
    return table


def _apply(settings: dict[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Lay `changes` over `settings`. A change also reaches into the list of corpora."""
    merged = {**settings, **changes}
    for one, other in (("workers", "scheduler"), ("scheduler", "workers")):
        if one in changes and other not in changes:
            merged.pop(other, None)
    if "corpora" in changes or not merged.get("corpora"):
        return merged
    if "data" in changes:
        return {**merged, "corpora": []}
    corpora = merged["corpora"]
    if "corpus" in changes:
        names = [CorpusSettings(**corpus).name for corpus in corpora]
        if changes["corpus"] not in names:
            raise UnknownNameError.among("corpus", changes["corpus"], names)
        corpora = [corpus for corpus, name in zip(corpora, names, strict=True) if name == changes["corpus"]]
    if "tasks" in changes:
        corpora = [corpus for corpus in corpora if _serves(corpus, merged)] or corpora
    shared = {name: value for name, value in changes.items() if name in CorpusSettings.model_fields}
    narrowed = [{"tasks": _serves(corpus, merged)} if "tasks" in changes else {} for corpus in corpora]
    return {
        **merged,
        "corpora": [c | shared | (n if n.get("tasks") else {}) for c, n in zip(corpora, narrowed, strict=True)],
    }


def _serves(corpus: Mapping[str, Any], settings: Mapping[str, Any]) -> list[str]:
    """Those of the tasks asked for that a corpus is declared for, directly or through their labels."""
    study = Study(**{name: settings[name] for name in ("tasks", "task", "of") if name in settings})
    own = study.task_names(CorpusSettings(**corpus))

    def needs(names: list[str]) -> set[str]:
        return {task.column for task in study.probing_tasks(names)} | {
            "parallel" for name in names if name in ("language", "retrieval")
        }

    return [name for name in study.task_names() if not own or needs([name]) & needs(own)]


def _explain(error: Mapping[str, Any]) -> str:
    setting = ".".join(str(part) for part in error["loc"] if isinstance(part, str))
    if error["type"] == "extra_forbidden":
        close = difflib.get_close_matches(str(error["loc"][-1]), Study.model_fields, 1)
        hint = f"Did you mean '{close[0]}'?" if close else "docs/studies.md lists them."
        return f"There is no setting '{setting}'. {hint}"
    if isinstance(cause := error.get("ctx", {}).get("error"), ProbestoreError):
        return str(cause)
    if cause:
        return f"{setting or 'Settings'}: {cause}."
    return f"{setting} cannot be {error['input']!r}. {error['msg']}."
