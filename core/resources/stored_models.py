"""Find which of a store's models a user means by a folder, a glob or the name of a series.

The *store* is the folder of vectors and results, which a `Repository` reads. A *series* is the checkpoints of one
training run. The store records the folder that each model came from, so these lookups work even after the folders have
been deleted. The `text` that the functions take is what the user typed: a name, a path or a glob, perhaps written as
`NAME=PATH`.

`repository.versions` records the weights that each model's name has stood for. The *current* ones are in use, and the
rest are *set aside*: hidden until `prune` deletes them. `versions.members(series)` lists a series' checkpoints, and
`versions.lineage(model).series` is a model's series, or "".
"""

import os
import shlex
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path

from probestore.common.errors import ProbestoreError, join_names
from probestore.core.resources.models import hub_id, is_path, split_name_and_source
from probestore.core.resources.series import BASE_STEP, is_glob
from probestore.core.resources.template_names import split_argument, split_suffix
from probestore.store.repository import Repository


def expand_series_or_glob(repository: Repository, text: str) -> list[str]:
    """Return the stored models of a series or a glob. The list is empty if `text` means a single model, or none."""
    versions = repository.versions
    if text in versions.models or not text.strip():
        return []
    checkpoints = versions.members(text)
    if checkpoints:
        return checkpoints

    name, source, suffix = _parse(text)
    if is_glob(source):
        return _match_glob(repository, versions.models, text)
    if name and name + suffix in versions.models:
        return []
    series_names = [name + suffix] if name else _find_series(repository, source, suffix)
    models: list[str] = []
    for series in series_names:
        models += versions.members(series)
    return models


def find_models_to_delete(repository: Repository, text: str, stored: Collection[str]) -> list[str]:
    """Return the `stored` models that a command may delete for `text`, with no guess at what the user meant.

    `text` must be a model's or a series's name as it is stored, a built-in short name, a glob, or the path that a
    model or a training run was extracted from.
    """
    if text in stored:
        return [text]
    versions = repository.versions
    checkpoints = versions.members(text)
    # `retired` has the names of removed models that now match other models, as `run` matches the checkpoints of a
    # series `run` once the single model `run` is gone. Repeating the command must not delete those checkpoints.
    if text in versions.retired:
        example = f", such as {shlex.quote(f'{text}/*')} for the series" if checkpoints else ""
        raise ProbestoreError(f"The model {text} has been removed. To delete another, give its own name{example}.")
    if checkpoints:
        return checkpoints
    if hub_id(text) in stored:  # `hub_id` expands a built-in short name, such as `xlm-r`.
        return [hub_id(text)]

    _, source, _ = _parse(text)
    # Only text that is written as a path is taken for one, so that a name means the same in every working folder.
    is_written_as_path = "/" in source or os.sep in source or source.startswith((".", "~"))
    if is_glob(source):
        if is_written_as_path:
            return _match_glob(repository, stored, text)
        return [model for model in stored if fnmatchcase(model, text)]
    if is_written_as_path:
        return _find_models_from_path(repository, text)
    return versions.members(hub_id(text))


def find_model_from_folder(repository: Repository, text: str) -> str:
    """Return the model that was extracted from the folder `text`, and never another model of the same name.

    Return `text` itself if no model came from there. Raise if one did, but other weights have since been extracted
    under that model's name. A model is named after its folder, so `a/best` and a later `b/best` are both `best`.
    """
    explicit_name, location, suffix = _parse(text)
    folder = Path(location).expanduser().resolve()
    name = (explicit_name or folder.name) + suffix
    versions = repository.versions
    # A name has a version for each set of weights that it has stood for. The current version comes first.
    version_folders = [repository.folder_of(weights.folder) for weights in versions.models.get(name, [])]
    if version_folders and version_folders[0] == folder:
        return name
    if not explicit_name:
        for checkpoint, checkpoint_folder in _get_model_folders(repository, suffix).items():
            if checkpoint_folder == folder and versions.lineage(checkpoint).series:
                return checkpoint
    if folder in version_folders:
        raise ProbestoreError(
            f"The model from {location} is set aside, and {name} now means other weights. `probestore info` gives "
            "the hash that `probestore restore` brings it back by, and `probestore prune` deletes it."
        )
    return text


def _find_models_from_path(repository: Repository, text: str) -> list[str]:
    """Return the model that came from a PATH or NAME=PATH, or else the checkpoints that came from its subfolders."""
    explicit_name, source, suffix = _parse(text)
    explicit_name = explicit_name and explicit_name + suffix
    path = Path(source).expanduser().resolve()
    versions = repository.versions
    folders = _get_model_folders(repository, suffix)

    models = [model for model, folder in folders.items() if folder == path and explicit_name in ("", model)]
    if len(models) > 1:
        raise ProbestoreError(f"{join_names(models)} all came from {source}. Name the one that you mean.")
    if models:
        return models

    checkpoints = []
    for model, folder in folders.items():
        series = versions.lineage(model).series
        if series and folder and folder.parent == path and explicit_name in ("", series):
            checkpoints.append(model)
    if checkpoints:
        return checkpoints

    name = explicit_name or path.name + suffix
    if folders.get(name):
        raise ProbestoreError(f"The store's {name} is from {folders[name]}, not {path}. If you mean it, give {name}.")
    return versions.members(hub_id(text))  # A hub id has a slash too.


def _match_glob(repository: Repository, models: Collection[str], text: str) -> list[str]:
    """Return the `models` whose name, folder or training run's folder matches a GLOB or NAME=GLOB."""
    name, pattern, suffix = _parse(text)
    absolute_pattern = str(Path(pattern).expanduser().resolve())
    versions = repository.versions
    folders = _get_model_folders(repository, suffix)
    matches = []
    for model in models:
        if name and not model.startswith((f"{name}/", f"{name}{suffix}/")):
            continue
        if suffix and model not in folders:
            continue
        paths = []
        folder = folders.get(model)
        if folder:
            paths.append(folder)
            if versions.lineage(model).series:
                paths.append(folder.parent)
        if fnmatchcase(model, pattern) or any(path.match(absolute_pattern) for path in paths):
            matches.append(model)
    return matches


def _find_series(repository: Repository, source: str, suffix: str) -> list[str]:
    """Return the series that `source` names in another spelling, or whose checkpoints were in the folder `source`.

    Their names must end in `suffix`, which is `+chat`, `+template` or nothing.
    """
    path = Path(source).expanduser().resolve()
    folders = _get_model_folders(repository, suffix)
    if hub_id(source) + suffix in folders or path in folders.values():  # It is a single model.
        return []

    versions = repository.versions
    by_name = set()
    by_folder = set()
    for model, folder in folders.items():
        series = versions.lineage(model).series
        if series.casefold() == (hub_id(source) + suffix).casefold():
            by_name.add(series)
        if series and folder and folder.parent == path:
            by_folder.add(series)
    if by_name or by_folder:
        return sorted(by_name or by_folder)
    # The training run's folder may have moved since. A series is named after that folder.
    if is_path(source) and path.name + suffix not in folders:
        return [path.name + suffix]
    return []


def _parse(text: str) -> tuple[str, str, str]:
    """Return the three parts of `NAME=SOURCE+chat`. The name and the suffix may be ""."""
    without_suffix, suffix = split_argument(text)
    name, source = split_name_and_source(without_suffix)
    return name, source, suffix


def _get_model_folders(repository: Repository, suffix: str) -> dict[str, Path | None]:
    """Return the folder, or None, that each model's current version came from, for the models that have this suffix.

    One folder may be stored raw and in templates. Its bare path means only the first, and `PATH+chat` only that one.
    """
    versions = repository.versions
    folders = {}
    for model, weights in versions.current_models.items():
        _, own_suffix = split_suffix(weights.lineage.series or model) if weights.template else (model, "")
        if own_suffix == suffix:
            folders[model] = repository.folder_of(weights.folder)

    # A base model that is a series's step 0 counts as lying in the run's folder. So the run's path and globs mean it
    # too, and the base's own path does not.
    for model in folders:
        lineage = versions.lineage(model)
        later = versions.members(lineage.series)[1:2] if lineage.step == 0 else []
        weights = versions.current_models[model]
        if later and versions.lineage(later[0]).base in {weights.source, weights.folder} - {""}:
            checkpoint_folder = folders.get(later[0])
            folders[model] = checkpoint_folder and checkpoint_folder.with_name(BASE_STEP)
    return folders
