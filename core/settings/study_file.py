"""Finding a study file, which holds a run's settings as TOML, and reading it as unchecked settings."""

import tomllib
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError, UnknownNameError, join_names
from probestore.common.spellings import as_list
from probestore.core.resources.known_corpora import CORPORA
from probestore.core.resources.models import path_or_glob_exists, split_name_and_source
from probestore.core.resources.series import STEP_FIELD
from probestore.core.resources.template_names import split_argument
from probestore.core.settings.setting_groups import COMMAND_TABLES
from probestore.core.settings.study import normalise_settings

_BUILT_IN_FOLDER = Path(__file__).with_name("builtin")
_KEYS_WITH_PATHS = ("data", "prompts", "path", "models", "base")


def find_study_file(study: str | Path | None) -> Path | None:
    """Return the file for a path or a built-in study's name. With neither, return `./study.toml` if it exists."""
    if study is None:
        return Path("study.toml") if Path("study.toml").is_file() else None
    if Path(study).is_file():
        return Path(study)
    built_in = {path.stem: path for path in sorted(_BUILT_IN_FOLDER.glob("*.toml"))}
    if str(study).lower() not in built_in:
        raise UnknownNameError(f"There is no study '{study}'. Give a TOML file, or one of: {join_names(built_in)}.")
    return built_in[str(study).lower()]


def read_study_file(path: Path) -> dict[str, Any]:
    """Return a study file's settings. Its paths are taken from its own folder, so that it runs from anywhere."""
    try:
        return _with_absolute_paths(tomllib.loads(path.read_text("utf-8-sig")), path.parent.resolve())
    except UnicodeDecodeError:
        raise ProbestoreError(f"{path} is not UTF-8, as TOML must be whatever --encoding says. Save it so.") from None
    except RecursionError:
        raise ProbestoreError(f"{path} is nested too deeply to be a study file. See docs/studies.md.") from None
    except (ValueError, TypeError, AttributeError) as error:
        reason = str(error).rstrip(".")
        raise ProbestoreError(f"{path} is not a valid study file: {reason}. See docs/studies.md.") from None


def _with_absolute_paths(table: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return a table of settings, and the tables inside it, with each path that exists in `folder` made absolute."""
    table = normalise_settings(table)
    for key, value in table.items():
        if key in _KEYS_WITH_PATHS and isinstance(value, list):
            table[key] = [_absolute(entry, folder) for entry in value]
        elif key in _KEYS_WITH_PATHS:
            table[key] = _absolute(value, folder)
        elif key == "steps" and isinstance(value, dict):  # The paths of a training run's checkpoints, by step.
            table[key] = {step: _absolute(path, folder) for step, path in value.items()}
        elif key in COMMAND_TABLES:  # Settings for one command alone, such as `[finetune]`.
            table[key] = _with_absolute_paths(value, folder)
        elif key == "corpora":
            table[key] = [_corpus_with_absolute_paths(corpus, folder) for corpus in as_list(value)]
        elif key == "model":
            table[key] = {name: _with_absolute_paths(facts, folder) for name, facts in value.items()}
    return table


def _corpus_with_absolute_paths(corpus: Any, folder: Path) -> Any:
    if isinstance(corpus, dict):
        return _with_absolute_paths(corpus, folder)
    return _absolute(corpus, folder)


def _absolute(value: Any, folder: Path) -> Any:
    """Make `PATH` or `NAME=PATH` absolute if that path is in `folder`. Leave anything else, such as a hub id."""
    if not isinstance(value, str) or value in CORPORA:
        return value
    without_suffix, suffix = split_argument(value, folder)  # Such as `+chat`.
    name, path = split_name_and_source(without_suffix, folder)
    # A path may hold `{step}`, which stands for each checkpoint's step.
    if path.startswith("~") or not path_or_glob_exists(STEP_FIELD.sub("*", path), folder):
        return value
    absolute = f"{folder / path}{suffix}"
    return f"{name}={absolute}" if name else absolute
