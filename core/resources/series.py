"""The models behind one `--model` that names several: a run's folder, a glob, or a study's list of steps."""

import glob
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError
from probestore.common.messages import counted, say, warn
from probestore.core.resources import model_files
from probestore.core.resources.models import (
    SERVICE,
    Declared,
    Model,
    is_path,
    name_and_source,
    named_model,
    parse_model,
    step_in,
)
from probestore.core.resources.python_objects import LoadedModel

STEP_FIELD = re.compile(r"\{step(?::(0\d)d?)?\}")  # Such as {step} or {step:06}.


def is_glob(text: str) -> bool:
    return bool(re.search(r"[*?\[]", text)) and not text.startswith(SERVICE) and not Path(text).expanduser().exists()


def models_named(given: str | LoadedModel, declared: Declared) -> list[Model]:
    """Checkpoints come in the order of their steps, without those that are still being written."""
    if isinstance(given, LoadedModel):
        return [parse_model(given, declared)]
    return _models_at(*name_and_source(given), declared)


def _models_at(name: str, source: str, declared: Declared) -> list[Model]:
    if not name and declared.get(source, {}).keys() & {"path", "steps"}:
        name, source = source, declared[source].get("path", "")
        if "steps" in declared[name]:
            return _declared_series(name, declared)
    if is_glob(source):
        return _matches(name, source, declared)
    folder = Path(source).expanduser().resolve()
    checkpoints = _checkpoints_in(folder) if source else []
    if checkpoints and not model_files.weight_files(folder):
        return _run(name or folder.name, checkpoints, declared)
    if checkpoints:
        pattern = f"{source.rstrip('/')}/{checkpoints[0].name.rstrip('0123456789')}*"
        say(
            f"{source} is itself a model. For the {counted(len(checkpoints), 'checkpoint')} in it, give "
            f"--model {shlex.quote(pattern)}."
        )
    return [named_model(name, source, declared)]


def _checkpoints_in(folder: Path) -> list[Path]:
    found = [path for path in folder.iterdir() if _is_checkpoint(path)] if folder.is_dir() else []
    return sorted(found, key=lambda path: (step_in(path.name), path.name))


def _is_checkpoint(path: Path) -> bool:
    return step_in(path.name) is not None and path.is_dir()


def _matches(name: str, pattern: str, declared: Declared) -> list[Model]:
    """Checkpoints make a series for each run. Any other folder counts as if it were given alone."""
    parts = Path(pattern).expanduser().absolute().parts
    paths = sorted(path for path in map(Path, glob.glob(str(Path(*parts)))) if path.is_dir())  # noqa: PTH207
    fixed = next(at for at, part in enumerate(parts) if glob.has_magic(part) and not Path(*parts[: at + 1]).exists())

    def named(path: Path) -> str:
        """By all that the pattern leaves open, so that `runs/*/final` gives names that differ."""
        open_part = "/".join(path.parts[fixed:])
        return "/".join(filter(None, [name, open_part])) or path.resolve().name

    models: list[Model] = []
    for run in dict.fromkeys(path.parent for path in paths if _is_checkpoint(path)):
        models += _run(named(run), [path for path in _checkpoints_in(run) if path in paths], declared)
    for path in (path for path in paths if not _is_checkpoint(path)):
        if model_files.weight_files(path) or _checkpoints_in(path):
            models += _models_at(named(path), str(path), declared)
    if not models:
        raise ProbestoreError(f"No model's folder matches {pattern}. Check the pattern.")
    return models


def _run(series: str, checkpoints: Sequence[Path], declared: Declared) -> list[Model]:
    sources = [(step_in(path.name) or 0, f"{series}/{path.name}", str(path)) for path in checkpoints]
    return _series(series, sources, declared)


def _declared_series(series: str, declared: Declared) -> list[Model]:
    steps, path = declared[series]["steps"], declared[series].get("path", "")
    by_step = steps if isinstance(steps, Mapping) else {step: _at_step(path, step) for step in steps}
    sources = [
        (step, source if "@" in source and not is_path(source) else f"{series}/checkpoint-{step}", source)
        for step, source in sorted(by_step.items())
    ]
    return _series(series, sources, declared)


def _at_step(path: str, step: int) -> str:
    return STEP_FIELD.sub(lambda field: format(step, field[1] or ""), path)


def _series(series: str, sources: Sequence[tuple[int, str, str]], declared: Declared) -> list[Model]:
    """`sources` has each checkpoint's step, name and source. They take what is declared of the series."""
    shared: dict[str, Any] = {key: own for key, own in declared.get(series, {}).items() if key not in ("path", "steps")}
    models = []
    for step, name, source in _finished(sources):
        facts = {**declared, name: shared | dict(declared.get(name, {}))} if shared else declared
        model = named_model(name, source, facts)
        models.append(replace(model, name=model.source if model.wanted_revision else name, series=series, step=step))
    if not models:
        raise ProbestoreError(f"No checkpoint of {series} is whole yet. Repeat the command once one has been saved.")
    return models


def _finished(sources: Sequence[tuple[int, str, str]]) -> Iterator[tuple[int, str, str]]:
    earlier = None
    for step, name, source in sources:
        folder = Path(source).expanduser()
        if is_path(source):
            # Only the last can be in the middle of being saved. Others may have been tidied by hand.
            is_last = step == sources[-1][0]
            if lacking := model_files.what_is_unwritten(folder, earlier if is_last else None):
                warn(f"{name} is left out, as {lacking}. The same command takes it once it is whole.")
                continue
            earlier = folder
        yield step, name, source


def check_series(named: Sequence[Sequence[Model]]) -> None:
    """A series is one run, with one model at each step. `named` has the models of each `--model`."""
    runs: dict[str, set[Path | None]] = {}
    for models in named:
        for series in {model.series for model in models} - {""}:
            folders = {model.run_folder for model in models if model.series == series}
            if runs.setdefault(series, folders) != folders:
                raise ProbestoreError(f"Two runs would be stored as '{series}'. Tell them apart with NAME=PATH.")
    holders: dict[tuple[str, int | None], Model] = {}
    for model in (model for models in named for model in models if model.series):
        if (other := holders.setdefault((model.series, model.step), model)).name != model.name:
            raise ProbestoreError(
                f"{other.name} and {model.name} are both step {model.step} of {model.series}. Choose with a glob."
            )
