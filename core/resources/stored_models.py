"""Which of a store's models a folder, a glob or a series's name means. The folders need not be there any more."""

import os
import shlex
from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path

from probestore.common.errors import ProbestoreError, listing
from probestore.core.resources.models import hub_id, is_path, name_and_source
from probestore.core.resources.series import is_glob
from probestore.store.repository import Repository


def models_behind(repository: Repository, text: str) -> list[str]:
    """List the models of a series or a glob, for a query. The list is empty if `text` means a single model."""
    versions = repository.versions
    if text in versions.models or not text.strip():
        return []
    if members := versions.members(text):
        return members
    name, source = name_and_source(text)
    if is_glob(source):
        return _matching(repository, versions.models, text)
    series = [name] if name else _series_at(repository, source)
    return [] if name in versions.models else [model for one in series for model in versions.members(one)]


def exact_models(repository: Repository, text: str, stored: Collection[str]) -> list[str]:
    """List the `stored` models that a command may delete for `text`, with no guess at what was meant.

    It takes a model's or a series's name as it is stored, a built-in short name, a glob, or the path that a model or
    a run was extracted from.
    """
    if text in stored:
        return [text]
    versions = repository.versions
    if text in versions.retired:
        example = f", such as {shlex.quote(f'{text}/*')} for the series" if versions.members(text) else ""
        raise ProbestoreError(f"The model {text} has been removed. To delete another, give its own name{example}.")
    if members := versions.members(text):
        return members
    if hub_id(text) in stored:
        return [hub_id(text)]
    _, source = name_and_source(text)
    # What a name means must not depend on the working folder.
    is_spelt_as_path = bool({"/", os.sep} & set(source)) or source.startswith((".", "~"))
    if is_glob(source):
        return (
            _matching(repository, stored, text)
            if is_spelt_as_path
            else [model for model in stored if fnmatchcase(model, text)]
        )
    return _extracted_from(repository, text) if is_spelt_as_path else versions.members(hub_id(text))


def _extracted_from(repository: Repository, text: str) -> list[str]:
    """List the model that came from the folder of a PATH or NAME=PATH, or else the checkpoints that stood in it."""
    given, source = name_and_source(text)
    versions = repository.versions
    place, folders = Path(source).expanduser().resolve(), _folders(repository)
    models = [model for model, folder in folders.items() if folder == place and given in ("", model)]
    if models[1:]:
        raise ProbestoreError(f"{listing(models)} all came from {source}. Name the one that you mean.")
    if models:
        return models
    for model, folder in folders.items():
        series = versions.lineage(model).series
        if series and folder and folder.parent == place and given in ("", series):
            models.append(model)
    name = given or place.name
    if not models and folders.get(name):
        raise ProbestoreError(f"The store's {name} is from {folders[name]}, not {place}. If you mean it, give {name}.")
    return models or versions.members(hub_id(text))


def _matching(repository: Repository, models: Collection[str], text: str) -> list[str]:
    """List the models whose name, folder or run's folder fits a GLOB or NAME=GLOB."""
    name, pattern = name_and_source(text)
    versions = repository.versions
    whole, folders = str(Path(pattern).expanduser().resolve()), _folders(repository)
    found = []
    for model in models:
        folder = folders.get(model)
        places = [folder, folder.parent if versions.lineage(model).series else folder] if folder else []
        fits = fnmatchcase(model, pattern) or any(place.match(whole) for place in places)
        if fits and (not name or model.startswith(f"{name}/")):
            found.append(model)
    return found


def _series_at(repository: Repository, source: str) -> list[str]:
    """Find series by their name in another spelling, or by the folder that their checkpoints were in."""
    place, folders = Path(source).expanduser().resolve(), _folders(repository)
    versions = repository.versions
    if hub_id(source) in folders or place in folders.values():
        return []
    runs = {(versions.lineage(model).series, folder and folder.parent) for model, folder in folders.items()}
    by_name = {series for series, _ in runs if series.casefold() == hub_id(source).casefold()}
    by_folder = {series for series, run in runs if series and run == place}
    has_moved = is_path(source) and place.name not in folders
    return sorted(by_name or by_folder or ([place.name] if has_moved else []))


def model_from_folder(repository: Repository, text: str) -> str:
    """Return the model that was extracted from a folder, and never another of the same name. Otherwise `text`."""
    given, location = name_and_source(text)
    folder, versions = Path(location).expanduser().resolve(), repository.versions
    name = given or folder.name
    folders = [repository.folder_of(weights.folder) for weights in versions.models.get(name, [])]
    if folder in folders[:1]:
        return name
    for checkpoint, place in () if given else _folders(repository).items():
        if place == folder and versions.lineage(checkpoint).series:
            return checkpoint
    if folder in folders:
        raise ProbestoreError(
            f"The model from {location} is set aside, and {name} now means other weights. `probestore info` gives "
            "the hash that `probestore restore` brings it back by, and `probestore prune` deletes it."
        )
    return text


def _folders(repository: Repository) -> dict[str, Path | None]:
    """Map each model to the folder that its current version came from."""
    return {
        model: repository.folder_of(weights.folder) for model, weights in repository.versions.current_models.items()
    }
