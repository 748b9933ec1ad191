"""Expand one `--model` into all the models that it stands for.

Most values stand for one model. A training run's folder, a glob, or a `[model.NAME]` table with `steps` stands for
several. Such a table is part of a *study*, the TOML file of a command's settings, and its other entries are *facts*
about the model, such as its languages.

The checkpoints of one training run form a *series*: each `Model` in it has the run's name in `series`, and its training
step in `step`. `Study.named_models` calls this module.
"""

import glob
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from probestore.common.errors import ProbestoreError
from probestore.common.messages import counted, say, warn
from probestore.core.resources import model_files
from probestore.core.resources.models import (
    SERVICE_PREFIX,
    Model,
    ModelTables,
    build_model,
    is_path,
    parse_model,
    parse_step,
    source_of_base,
    split_name_and_source,
)
from probestore.core.resources.python_objects import LoadedModel
from probestore.core.resources.template_names import CHAT, PROMPT_SUFFIX, split_argument, split_suffix

STEP_FIELD = re.compile(r"\{step(?::(0\d)d?)?\}")  # Matches {step} or {step:06} in a table's `path`.

BASE_STEP = "checkpoint-0"  # Ends the name of a base model that stands as a series's step 0.
# A series's other facts, such as its languages, are about its training, which its base model has not had.
_FACTS_SHARED_WITH_BASE = ("max_length", "tokenizer", "template")


class _Checkpoint(NamedTuple):
    """One member of a series, before it is made a `Model`."""

    step: int
    name: str
    source: str


def is_glob(text: str) -> bool:
    """Return whether `text` is a pattern. `openai:NAME` or an existing path is not one, even with a * in it."""
    has_wildcard = bool(re.search(r"[*?\[]", text))
    return has_wildcard and not text.startswith(SERVICE_PREFIX) and not Path(text).expanduser().exists()


def expand_model_argument(argument: str | LoadedModel, tables: ModelTables) -> list[Model]:
    """Return the models that one `--model` stands for. `tables` are the study's `[model.NAME]` tables.

    Checkpoints come in the order of their steps. Those that are still being written are left out, with a warning.

    A folder that has weights of its own is one model, even if it also holds checkpoints. `MODEL+chat` is that model in
    its chat template.
    """
    if isinstance(argument, LoadedModel):
        return [parse_model(argument, tables)]
    name, source = split_name_and_source(argument)
    without_suffix, suffix = split_argument(argument)
    if not suffix or tables.get(source, {}).keys() & {"path", "steps"}:
        return _expand_source(name, source, tables)
    if suffix == PROMPT_SUFFIX:
        raise ProbestoreError(f"The name {argument} does not say which prompt. Give {without_suffix} with --template.")
    return [model.with_template(CHAT) for model in expand_model_argument(without_suffix, tables)]


def _expand_source(name: str, source: str, tables: ModelTables) -> list[Model]:
    """Return the models at a source: a table's name, a glob, a run's folder or one model. `name` may be ""."""
    table = tables.get(source, {})
    if not name and "steps" in table:
        return _series_from_table(source, tables)
    if not name and "path" in table:
        name = source
        source = table["path"]
    if is_glob(source):
        return _expand_glob(name, source, tables)
    folder = Path(source).expanduser().resolve()
    checkpoints = _list_checkpoint_folders(folder) if source else []
    if checkpoints and not model_files.weight_files(folder):
        return _series_from_folders(name or folder.name, checkpoints, tables)
    if checkpoints:
        pattern = f"{source.rstrip('/')}/{checkpoints[0].name.rstrip('0123456789')}*"
        say(
            f"{source} is itself a model. For the {counted(len(checkpoints), 'checkpoint')} in it, give "
            f"--model {shlex.quote(pattern)}."
        )
    return [build_model(name, source, tables)]


def _list_checkpoint_folders(run: Path) -> list[Path]:
    """List the folders such as `checkpoint-500` in a run's folder, in the order of their steps."""
    if not run.is_dir():
        return []
    folders = [path for path in run.iterdir() if _is_checkpoint_folder(path)]
    return sorted(folders, key=lambda path: (parse_step(path.name), path.name))


def _is_checkpoint_folder(path: Path) -> bool:
    return parse_step(path.name) is not None and path.is_dir()


def _expand_glob(name: str, pattern: str, tables: ModelTables) -> list[Model]:
    """Return the models in the folders that match a pattern.

    Matching checkpoints form one series for each run. Any other folder is treated as if it had been given alone.
    """
    absolute_pattern = Path(pattern).expanduser().absolute()
    matches = map(Path, glob.glob(str(absolute_pattern)))  # noqa: PTH207
    folders = sorted(path for path in matches if path.is_dir())
    fixed_parts = _count_fixed_parts(absolute_pattern)

    def name_for(folder: Path) -> str:
        """Name a folder by its path from the first wildcard on, so that `runs/*/final` gives names that differ."""
        parts = list(folder.parts[fixed_parts:])
        if name:
            parts.insert(0, name)
        return "/".join(parts) or folder.resolve().name

    models: list[Model] = []
    runs = dict.fromkeys(folder.parent for folder in folders if _is_checkpoint_folder(folder))
    for run in runs:
        checkpoints = [folder for folder in _list_checkpoint_folders(run) if folder in folders]
        # The base model stands for a folder that the run lacks, and only if the pattern would match that folder.
        wants_base = (run / BASE_STEP).match(str(absolute_pattern))
        series = _series_from_folders(name_for(run), checkpoints, tables)
        models += [model for model in series if wants_base or not model.base_of]
    for folder in folders:
        if _is_checkpoint_folder(folder):
            continue
        if model_files.weight_files(folder) or _list_checkpoint_folders(folder):
            models += _expand_source(name_for(folder), str(folder), tables)
    if not models:
        raise ProbestoreError(f"No model's folder matches {pattern}. Check the pattern.")
    return models


def _count_fixed_parts(pattern: Path) -> int:
    """Count the parts of a pattern before its first wildcard. An existing folder such as `run[1]` is no wildcard."""
    for position, part in enumerate(pattern.parts):
        if glob.has_magic(part) and not Path(*pattern.parts[: position + 1]).exists():
            return position
    return len(pattern.parts)


def _series_from_folders(series: str, folders: Sequence[Path], tables: ModelTables) -> list[Model]:
    """Return the models of a series whose checkpoints are in `folders`."""
    checkpoints = []
    for folder in folders:
        checkpoints.append(_Checkpoint(parse_step(folder.name) or 0, f"{series}/{folder.name}", str(folder)))
    return _build_series(series, checkpoints, tables)


def _series_from_table(series: str, tables: ModelTables) -> list[Model]:
    """Return the models of a table's `steps`: either a source for each step, or a list of steps to put in `path`."""
    steps = tables[series]["steps"]
    if isinstance(steps, Mapping):
        source_by_step = steps
    else:
        path = tables[series].get("path", "")
        source_by_step = {step: _fill_in_step(path, step) for step in steps}
    checkpoints = []
    for step, source in sorted(source_by_step.items()):
        is_hub_revision = "@" in source and not is_path(source)
        name = source if is_hub_revision else f"{series}/checkpoint-{step}"
        checkpoints.append(_Checkpoint(step, name, source))
    return _build_series(series, checkpoints, tables)


def _fill_in_step(path: str, step: int) -> str:
    return STEP_FIELD.sub(lambda field: format(step, field[1] or ""), path)


def _build_series(series: str, checkpoints: Sequence[_Checkpoint], tables: ModelTables) -> list[Model]:
    """Return a model for each complete checkpoint. The facts in its own table override the series' facts."""
    series_facts = dict(tables.get(series, {}))
    series_facts.pop("path", None)
    series_facts.pop("steps", None)
    models = []
    for step, name, source in _skip_incomplete(checkpoints):
        checkpoint_tables = dict(tables)
        if series_facts:
            checkpoint_tables[name] = series_facts | dict(tables.get(name, {}))
        model = build_model(name, source, checkpoint_tables)
        if model.requested_revision:  # A hub checkpoint is stored as ID@REVISION, with any `+chat` of its series.
            _, suffix = split_suffix(series)
            name = model.source + suffix
        models.append(replace(model, name=name, series=series, step=step))
    if not models:
        raise ProbestoreError(f"No checkpoint of {series} is whole yet. Repeat the command once one has been saved.")
    return [*_start_at_base(models[0], series_facts, tables), *models]


def _start_at_base(first: Model, series_facts: Mapping[str, Any], tables: ModelTables) -> Iterator[Model]:
    """Yield a series's base model as its step 0, if it has no such step and a study or an adapter names the base.

    The `_name_or_path` in a config.json is not enough: a model that was trained from scratch has one too.
    """
    base = first.base
    if not base and first.is_local:
        adapter_config = model_files.read_json_or_empty(Path(first.source, model_files.ADAPTER_CONFIG))
        base = source_of_base(str(adapter_config.get("base_model_name_or_path") or ""), {})
    if first.step == 0 or not base or (is_path(base) and model_files.why_incomplete(Path(base))):
        return
    name = f"{first.series}/{BASE_STEP}"
    facts = {key: value for key, value in series_facts.items() if key in _FACTS_SHARED_WITH_BASE}
    facts |= tables.get(name, {})
    yield replace(build_model(name, base, {name: facts}), name=name, series=first.series, step=0, base_of=first)


def _skip_incomplete(checkpoints: Sequence[_Checkpoint]) -> Iterator[_Checkpoint]:
    """Yield the checkpoints, but warn of and leave out each folder that is not completely saved."""
    previous_folder = None
    for checkpoint in checkpoints:
        if is_path(checkpoint.source):
            folder = Path(checkpoint.source).expanduser()
            # Only the last checkpoint can be in the middle of being saved, so only its files are compared with those of
            # the one before. From earlier checkpoints, the user may have deleted files on purpose.
            is_last = checkpoint.step == checkpoints[-1].step
            reason = model_files.why_incomplete(folder, previous_folder if is_last else None)
            if reason:
                warn(f"{checkpoint.name} is left out, as {reason}. The same command takes it once it is whole.")
                continue
            previous_folder = folder
        yield checkpoint


def check_series(models_by_argument: Sequence[Sequence[Model]]) -> None:
    """Raise if two runs would share the name of a series, or if a series would have two models at one step.

    `models_by_argument` holds what `expand_model_argument` returned for each `--model`.
    """
    run_folders_by_series: dict[str, set[Path | None]] = {}
    for models in models_by_argument:
        for series in {model.series for model in models if model.series}:
            run_folders = {model.run_folder for model in models if model.series == series}
            if run_folders_by_series.setdefault(series, run_folders) != run_folders:
                raise ProbestoreError(f"Two runs would be stored as '{series}'. Tell them apart with NAME=PATH.")
    model_by_step: dict[tuple[str, int | None], Model] = {}
    for model in chain.from_iterable(models_by_argument):
        if not model.series:
            continue
        first = model_by_step.setdefault((model.series, model.step), model)
        if first.name != model.name:
            raise ProbestoreError(
                f"{first.name} and {model.name} are both step {model.step} of {model.series}. Choose with a glob."
            )
