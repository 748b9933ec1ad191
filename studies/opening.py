"""Opening a store with what it does not know itself: names of languages and models, and the installed analyses."""

from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from probestore.errors import ProbestoreError
from probestore.spellings import local_folder, singular_or_plural
from probestore.store import settings
from probestore.store.holders import Holders, Weights
from probestore.store.index import Index
from probestore.store.provenance import IN_MEMORY
from probestore.store.reader import Reader
from probestore.studies import registry
from probestore.studies.models import hub_id, is_path, name_and_source
from probestore.studies.names import resolve
from probestore.studies.series import is_glob


def open_index(path: str | Path, to_delete: bool = False) -> Index:
    root = local_folder(path)
    members = partial(_models_behind, root.resolve(), to_delete)
    return Index(root, partial(_resolve_in, root.resolve(), to_delete), registry.declarations, members)


def _models_behind(root: Path, to_delete: bool, holders: Holders, text: str) -> list[str]:
    """The stored models that a series, a run's folder or a glob means; none if `text` is one model's name or folder."""
    name, source = name_and_source(text)
    folders = {own: _folder_of(root, versions[0]) for own, versions in holders.models.items()}
    place = Path(source).expanduser().resolve()
    if is_glob(source) and text not in holders.models:
        named = (own for own in holders.models if not name or own.startswith(f"{name}/"))
        return [own for own in named if fnmatchcase(own, source) or _matches(own, holders, folders[own], str(place))]
    if (name or hub_id(source)) in holders.models or (not name and place in folders.values()):
        return []
    series = {own: holders.lineage(own).series for own in holders.models if holders.lineage(own).series}
    wanted = (name or hub_id(source)).casefold()
    found = [own for own in series.values() if own.casefold() == wanted]
    if not (found or name):
        found = [series[own] for own in series if (folder := folders[own]) and folder.parent == place]
    if not (found or name or to_delete) and is_path(source):  # The store or the run has been moved.
        found = [own for own in series.values() if own == place.name and place.name not in holders.models]
    return [member for own in dict.fromkeys(found) for member in holders.members(own)]


def _folder_of(root: Path, weights: Weights) -> Path | None:
    return settings.located(root, weights.folder) if weights.folder not in ("", IN_MEMORY) else None


def _matches(model: str, holders: Holders, folder: Path | None, pattern: str) -> bool:
    """Whether the pattern is for a model's folder, or for that of its run."""
    places = [folder, folder.parent if holders.lineage(model).series else folder] if folder else []
    return any(place.match(pattern) for place in places)


def _resolve_in(root: Path, to_delete: bool, kind: str, name: Any, present: Sequence[Any]) -> Any:
    if kind == "model" and name not in present and "/" in str(name):
        name = _model_from_folder(root, str(name), to_delete)
    return resolve(kind, name, present)


def _model_from_folder(root: Path, text: str, to_delete: bool) -> str:
    """A folder means the model that was extracted from it, even if it is gone, and never another of the same name."""
    given, _, location = text.rpartition("=")
    folder = Path(location.strip()).expanduser().resolve()
    name = given.strip() or folder.name
    holders = Holders.read(root)
    versions = holders.models.get(name, [])
    folders = [_folder_of(root, weights) for weights in versions]
    if folder in folders[:1]:
        return name
    for other, (weights, *_) in () if given else holders.models.items():
        if weights.lineage.series and _folder_of(root, weights) == folder:
            return other
    if folder in folders:
        raise ProbestoreError(
            f"The model from {location} is set aside, and {name} now means other weights. Repeat its `extract` to "
            "bring it back, or delete it with `probestore prune`."
        )
    if to_delete and folders and folders[0] and folder.is_dir():
        raise ProbestoreError(f"The store's {name} is from {folders[0]}, not {folder}. If you mean it, give {name}.")
    return text


class Store(Reader):
    """A folder of vectors and results.

    Wherever a call takes a model, language or other name, it may be left out if only one fits.
    Keywords work in the singular and the plural: `language` is `languages`.

    Parameters
    ----------
    path
        The folder that `extract` wrote.
    """

    def __init__(self, path: str | Path = "features") -> None:
        super().__init__(open_index(path))

    @singular_or_plural
    def probe(
        self,
        task: str,
        model: str | None = None,
        language: str | None = None,
        layer: int | None = None,
        seed: int = 0,
        *,
        corpus: str | None = None,
        pooling: str | None = None,
        probe: Any = None,
        label_column: str | None = None,
    ) -> Any:
        """The probe behind a stored score, as a fitted scikit-learn estimator that holds its scaling.

        It is fitted again from the stored vectors and the same seed, and checked against the stored predictions.

        Parameters
        ----------
        task
            A probing task that has been analysed.
        model, language, corpus, label_column
            Which score.
        layer
            By default the best on dev.
        seed
            From 0 to one less than the number of seeds.
        pooling
            By default the one that `words` and `sentences` give.
        probe
            A name from the `probe` column of the results. For an estimator with code of your own, give the estimator.

        Returns
        -------
        sklearn.base.BaseEstimator
            Its `predict` takes one layer of `words`, `sentences` or `api.embed`, and gives labels or numbers.
        """
        # Looked up at run time, as the analyses are, since they stand above this layer.
        restoring = import_module("probestore.analysis.supervised.restoring")
        where = {"model": model, "language": language, "layer": layer, "corpus": corpus, "pooling": pooling}
        return restoring.restore(self._index, task, seed, where | {"probe": probe, "label_column": label_column})
