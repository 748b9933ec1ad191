"""Which of a store's models a folder, a glob or a series's name means. The folders need not be there any more."""

from collections.abc import Collection
from fnmatch import fnmatchcase
from pathlib import Path

from probestore.errors import ProbestoreError
from probestore.store import settings
from probestore.store.holders import Holders
from probestore.studies.models import hub_id, is_path, name_and_source
from probestore.studies.series import is_glob


def models_behind(root: Path, holders: Holders, text: str) -> list[str]:
    """List the models of a series or a glob, for a query. The list is empty if `text` means a single model."""
    if text in holders.models or not text.strip():
        return []
    if members := holders.members(text):
        return members
    name, source = name_and_source(text)
    if is_glob(source):
        return _matching(root, holders, holders.models, text)
    series = [name] if name else _series_at(root, holders, source)
    return [] if name in holders.models else [model for one in series for model in holders.members(one)]


def exact_models(root: Path, holders: Holders, text: str, stored: Collection[str]) -> list[str]:
    """List the `stored` models that a command may delete for `text`, with no guess at what was meant.

    It takes a model's or a series's name as it is stored, a built-in short name, a glob, or the path that a model or
    a run was extracted from.
    """
    if text in stored:
        return [text]
    if text in holders.retired:
        example = f", such as '{text}/*' for the series" if holders.members(text) else ""
        raise ProbestoreError(f"The model {text} has been removed. To delete another, give its own name{example}.")
    if members := holders.members(text):
        return members
    if hub_id(text) in stored:
        return [hub_id(text)]
    _, source = name_and_source(text)
    if is_glob(source):
        return _matching(root, holders, stored, text)
    is_spelt_as_path = len(Path(source).parts) > 1 or source.startswith((".", "~"))
    return _extracted_from(root, holders, text) if is_spelt_as_path else holders.members(hub_id(text))


def _extracted_from(root: Path, holders: Holders, text: str) -> list[str]:
    """List the model that came from the folder of a PATH or NAME=PATH, or else the checkpoints that stood in it."""
    given, source = name_and_source(text)
    place, folders = Path(source).expanduser().resolve(), _folders(root, holders)
    name = model_from_folder(root, text)
    if name in folders and folders[name] == place:
        return [name]
    checkpoints = []
    for model, folder in folders.items():
        series = holders.lineage(model).series
        if series and folder and folder.parent == place and given in ("", series):
            checkpoints.append(model)
    name = given or place.name
    if not checkpoints and folders.get(name):
        raise ProbestoreError(f"The store's {name} is from {folders[name]}, not {place}. If you mean it, give {name}.")
    return checkpoints or holders.members(hub_id(text))


def _matching(root: Path, holders: Holders, models: Collection[str], text: str) -> list[str]:
    """List the models whose name, folder or run's folder fits a GLOB or NAME=GLOB."""
    name, pattern = name_and_source(text)
    whole, folders = str(Path(pattern).expanduser().resolve()), _folders(root, holders)
    found = []
    for model in models:
        folder = folders.get(model)
        places = [folder, folder.parent if holders.lineage(model).series else folder] if folder else []
        fits = fnmatchcase(model, pattern) or any(place.match(whole) for place in places)
        if fits and (not name or model.startswith(f"{name}/")):
            found.append(model)
    return found


def _series_at(root: Path, holders: Holders, source: str) -> list[str]:
    """Find series by their name in another spelling, or by the folder that their checkpoints were in."""
    place, folders = Path(source).expanduser().resolve(), _folders(root, holders)
    if hub_id(source) in folders or place in folders.values():
        return []
    runs = {(holders.lineage(model).series, folder and folder.parent) for model, folder in folders.items()}
    by_name = {series for series, _ in runs if series.casefold() == hub_id(source).casefold()}
    by_folder = {series for series, run in runs if series and run == place}
    has_moved = is_path(source) and place.name not in folders
    return sorted(by_name or by_folder or ([place.name] if has_moved else []))


def model_from_folder(root: Path, text: str) -> str:
    """Return the model that was extracted from a folder, and never another of the same name. Otherwise `text`."""
    given, location = name_and_source(text)
    folder, holders = Path(location).expanduser().resolve(), Holders.read(root)
    name = given or folder.name
    folders = [settings.folder_of(root, weights.folder) for weights in holders.models.get(name, [])]
    if folder in folders[:1]:
        return name
    for checkpoint, place in () if given else _folders(root, holders).items():
        if place == folder and holders.lineage(checkpoint).series:
            return checkpoint
    if folder in folders:
        raise ProbestoreError(
            f"The model from {location} is set aside, and {name} now means other weights. Repeat its `extract` to "
            "bring it back, or delete it with `probestore prune`."
        )
    return text


def _folders(root: Path, holders: Holders) -> dict[str, Path | None]:
    """Map each model to the folder that its current version came from."""
    return {model: settings.folder_of(root, versions[0].folder) for model, versions in holders.models.items()}
