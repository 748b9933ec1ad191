"""Which of a store's models a folder, a glob or a series's name means. The folders need not be there any more."""

from fnmatch import fnmatchcase
from pathlib import Path

from probestore.errors import ProbestoreError
from probestore.store import settings
from probestore.store.holders import Holders, Weights
from probestore.store.provenance import IN_MEMORY
from probestore.studies.models import hub_id, is_path, name_and_source
from probestore.studies.series import is_glob


def models_behind(root: Path, to_delete: bool, holders: Holders, text: str) -> list[str]:
    """Those of a series or a glob; none if `text` means a single model."""
    if text in holders.models:
        return []
    if members := holders.members(text):
        return members
    name, source = name_and_source(text)
    if is_glob(source):
        named = (model for model in holders.models if not name or model.startswith(f"{name}/"))
        return [model for model in named if _matches(root, holders, model, source)]
    series = [name] if name else _series_at(root, holders, source, to_delete)
    return [] if name in holders.models else [model for own in series for model in holders.members(own)]


def _matches(root: Path, holders: Holders, model: str, pattern: str) -> bool:
    """Whether the pattern is for a model's name, for its folder, or for that of its run."""
    folder = _folder_of(root, holders.models[model][0])
    places = [folder, folder.parent if holders.lineage(model).series else folder] if folder else []
    whole = str(Path(pattern).expanduser().resolve())
    return fnmatchcase(model, pattern) or any(place.match(whole) for place in places)


def _series_at(root: Path, holders: Holders, source: str, to_delete: bool) -> list[str]:
    """By their name in another spelling, or by the folder that their checkpoints were in."""
    place = Path(source).expanduser().resolve()
    folders = {model: _folder_of(root, versions[0]) for model, versions in holders.models.items()}
    if hub_id(source) in folders or place in folders.values():
        return []
    runs = {(holders.lineage(model).series, folder and folder.parent) for model, folder in folders.items()}
    by_name = {series for series, _ in runs if series.casefold() == hub_id(source).casefold()}
    by_folder = {series for series, run in runs if series and run == place}
    has_moved = is_path(source) and place.name not in folders and not to_delete
    return sorted(by_name or by_folder or ([place.name] if has_moved else []))


def model_from_folder(root: Path, text: str, to_delete: bool) -> str:
    """A folder means the model that was extracted from it, and never another of the same name."""
    given, location = name_and_source(text)
    folder, holders = Path(location).expanduser().resolve(), Holders.read(root)
    name = given or folder.name
    folders = [_folder_of(root, weights) for weights in holders.models.get(name, [])]
    if folder in folders[:1]:
        return name
    for checkpoint, (weights, *_) in () if given else holders.models.items():
        if weights.lineage.series and _folder_of(root, weights) == folder:
            return checkpoint
    if folder in folders:
        raise ProbestoreError(
            f"The model from {location} is set aside, and {name} now means other weights. Repeat its `extract` to "
            "bring it back, or delete it with `probestore prune`."
        )
    if to_delete and folders and folders[0] and folder.is_dir():
        raise ProbestoreError(f"The store's {name} is from {folders[0]}, not {folder}. If you mean it, give {name}.")
    return text


def _folder_of(root: Path, weights: Weights) -> Path | None:
    return settings.located(root, weights.folder) if weights.folder not in ("", IN_MEMORY) else None
