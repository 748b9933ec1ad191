"""`Store`, the public class for reading a store.

The queries themselves are in `store/query/reader.py`. This file adds what `store/` cannot know: the loose
spellings of languages and models, the installed analyses, and how to fit a probe again.
"""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from probestore.common.errors import ProbestoreError, UnknownNameError
from probestore.common.spellings import singular_or_plural
from probestore.core.resources.models import hub_id
from probestore.core.resources.names import resolve_name
from probestore.core.resources.stored_models import expand_series_or_glob, find_model_from_folder, find_models_to_delete
from probestore.core.settings import comma_lists, registry
from probestore.declarations.declaration import Declaration
from probestore.store.query import Reader
from probestore.store.repository import Lookup, Repository, locate_store


def open_repository(path: str | Path, required: bool = True) -> Repository:
    """Open a store in a folder or at an address. Unless it is `required`, its folder may be new or empty."""
    repository = Repository(locate_store(path), _LooseLookup())
    if not repository.exists() and required:
        raise ProbestoreError(f"There is no store at {repository}. Run `probestore extract` first, or pass --store.")
    return repository


class _LooseLookup(Lookup):
    """Finds stored things by the names that users type, such as `Swahili` for `swa`, or a model's folder."""

    def resolve(self, repository: Repository, kind: str, name: Any, present: Sequence[Any]) -> Any:
        """Return the one of the `present` names that `name` means. `kind` is "model", "language" and so on."""
        if kind != "model" or name in present:
            return resolve_name(kind, name, present)
        if not str(name).strip():
            raise UnknownNameError.with_choices(kind, name, present)
        if "/" in str(name):
            name = find_model_from_folder(repository, str(name))
        try:
            return resolve_name(kind, name, present)
        except UnknownNameError:
            # It may be the label that a study gave a model for its tables.
            labels = repository.model_labels()
            labelled = {model for model, label in labels.items() if label.casefold() == str(name).casefold()}
            matches = {model for model in present if hub_id(str(model)) in labelled}
            if len(matches) != 1:
                raise
            return matches.pop()

    def members(self, repository: Repository, name: str) -> list[str]:
        """Return the models that a glob, or the name of a series (one training run's checkpoints), stands for."""
        return expand_series_or_glob(repository, name)

    def is_one_model(self, repository: Repository, text: str) -> bool:
        return comma_lists.is_one_model(text, repository.path)

    def models_to_delete(self, repository: Repository, name: str, stored: Collection[str]) -> list[str]:
        return find_models_to_delete(repository, name, stored)

    def installed(self) -> Mapping[str, Declaration]:
        return registry.declarations()


class Store(Reader):
    """A folder of vectors and results.

    Wherever a call takes a model, language or other name, it may be left out if only one fits.
    Keywords work in the singular and the plural: `language` is `languages`.

    Parameters
    ----------
    path
        The folder that `extract` wrote, or an address that `copy` uploaded to, such as `s3://bucket/study`.

    Examples
    --------
    >>> from probestore import Store
    >>> "pos" in Store("features").tasks()
    True
    """

    def __init__(self, path: str | Path = "features") -> None:
        super().__init__(open_repository(path))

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
        feature: str | None = None,
    ) -> Any:
        """Return the probe behind a stored score, as a fitted scikit-learn estimator that includes its scaling.

        On its first use it is fitted again from the stored vectors and the same seed, and checked against the stored
        predictions. A built-in probe is then kept in the store, and needs no vectors after that.

        Parameters
        ----------
        task
            A probing task that has been analysed.
        model, language, corpus, label_column, feature
            Which score's probe. Each may be left out if only one fits. `label_column` is the corpus's column of labels,
            and `feature` is a morphological one, such as `Number`.
        layer, pooling
            By default the best on dev, as in `results`. The probe's `origin_` says which they are.
        seed
            From 0 to one less than the number of seeds.
        probe
            A name from the `probe` column of the results. For an estimator with code of your own, give the estimator.

        Returns
        -------
        sklearn.base.BaseEstimator
            Its `predict` takes one layer of what `Store.words`, `Store.sentences` or `api.embed` returns, and gives
            labels or numbers. Its `pipeline_` does the same for an array, with scikit-learn's own classes alone.

        Examples
        --------
        >>> import probestore
        >>> store = probestore.open_store("features")
        >>> probe = store.probe("pos", "albert", "swa", layer=4)
        >>> words = store.words("albert", language="swa", split="test", layer=4)
        >>> len(probe.predict(words)) == words.sizes["word"]
        True
        """
        from probestore.analysis.supervised import fitted_probes  # It loads scikit-learn, which is slow.

        where = {"model": model, "language": language, "layer": layer, "corpus": corpus, "pooling": pooling}
        where |= {"probe": probe, "label_column": label_column, "feature": feature}
        return fitted_probes.get_probe(self._repository, task, seed, where)
