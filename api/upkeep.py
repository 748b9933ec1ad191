"""The calls that check a store, or change what it holds.

A *store* is the folder of vectors and results. When a model's name gets new weights, or a corpus's name new text, the
work of the earlier version is *set aside*: hidden, but kept until `prune`. A model's *baselines* are stored beside it,
such as its copy with random weights.
"""

import pandas as pd

from probestore.api.calls import open_for_writing
from probestore.api.store import open_repository
from probestore.common.errors import ProbestoreError, join_names
from probestore.common.messages import quietly, say, size_in_words
from probestore.common.spellings import parse_layers, require_local_folder, singular_or_plural, split_at_commas
from probestore.core.settings.keyword_types import Layers, Location, Names
from probestore.store import maintenance
from probestore.store.repository import find_address


def verify(*, store: Location = "features", check_only: bool = False, quiet: bool = False) -> pd.DataFrame:
    """Read and check every file of a store. Damaged ones are moved to its folder `damaged`, to be written again.

    Parameters
    ----------
    store
        The store's folder or, for `verify` and `copy`, its address.
    check_only
        Change nothing. A store at an address is never changed.
    quiet
        Show only warnings and errors.

    Returns
    -------
    pandas.DataFrame
        A row for each damaged or missing file: `path`, `problem`, and the command that is its `cure`.

    Examples
    --------
    >>> from probestore import api
    >>> api.verify(check_only=True).empty
    True
    """
    with quietly(quiet):
        return maintenance.verify(open_repository(store), check_only)


@singular_or_plural
def remove(
    *,
    store: Location = "features",
    model: Names | None = None,
    corpus: Names | None = None,
    task: Names | None = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> pd.DataFrame:
    """Remove every version of models or corpora, with their baselines and results, or only the results of some tasks.

    Parameters
    ----------
    store, quiet
        As in `verify`.
    model, corpus
        What to remove, by exact name, by glob or, for a model, by its path. Given both, those models on those corpora.
    task
        Remove only these tasks' results, with the predictions behind them, and keep the vectors.
    dry_run
        Only list what would be deleted.

    Returns
    -------
    pandas.DataFrame
        What was deleted, by `model` and `corpus`, with its `bytes`. `groups` counts the sets of vectors (one for each
        split and pooling), and `cells` counts the results.

    Examples
    --------
    >>> from probestore import api
    >>> api.remove(model="albert", dry_run=True)[["model", "corpus"]]
        model  corpus
    0  albert  sample
    """
    with quietly(quiet):
        deleted = maintenance.remove(open_for_writing(store, required=True), dry_run, model, corpus, task)
        if len(deleted):
            verb = "This would remove" if dry_run else "Removed"
            say(f"{verb} {_describe_removed(deleted)} ({size_in_words(deleted['bytes'].sum())}).")
        return deleted


def _describe_removed(deleted: pd.DataFrame) -> str:
    """Return text such as `xlm-r on news, and results of mbert on news`."""
    has_vectors = deleted["groups"] > 0
    phrases = []
    if has_vectors.any():
        phrases.append(_list_models_on_corpora(deleted[has_vectors]))
    if not has_vectors.all():
        phrases.append(f"results of {_list_models_on_corpora(deleted[~has_vectors])}")
    return ", and ".join(phrases)


@singular_or_plural
def prune(
    *,
    store: Location = "features",
    vectors: bool = False,
    model: Names | None = None,
    corpus: Names | None = None,
    dry_run: bool = False,
    quiet: bool = False,
) -> pd.DataFrame:
    """Delete what is set aside or, with `vectors`, delete vectors and keep every result.

    Parameters
    ----------
    store, quiet
        As in `verify`.
    vectors
        Delete vectors, whether they are set aside or not, and nothing else.
    model, corpus
        Only these. By default, all.
    dry_run
        Only list what would be deleted.

    Returns
    -------
    pandas.DataFrame
        What was deleted, by `model` and `corpus`, with its `bytes`.

    Examples
    --------
    >>> from probestore import api
    >>> deleted = api.prune(vectors=True, model="albert")
    >>> "albert" in set(api.results("pos")["model"])
    True
    """
    with quietly(quiet):
        delete = maintenance.prune_vectors if vectors else maintenance.prune
        deleted = delete(open_for_writing(store, required=True), dry_run, corpus=corpus, model=model)
        size = size_in_words(deleted["bytes"].sum())
        if deleted.empty:
            say("There are no such vectors." if vectors else "Nothing is set aside. `prune --vectors` deletes vectors.")
        elif dry_run:
            say(f"This would free {size}, of {_list_models_on_corpora(deleted)}.")
        elif vectors:
            say(f"Freed {size}, of {_list_models_on_corpora(deleted)}. Every result is kept.")
        else:
            say(f"Freed {size}, of {_list_models_on_corpora(deleted)}.")
        return deleted


def _list_models_on_corpora(deleted: pd.DataFrame) -> str:
    """Return text such as `xlm-r on news, mbert on news`. A row may lack its model, its corpus or both."""
    phrases = []
    for model, corpus in zip(deleted["model"], deleted["corpus"], strict=True):
        names = [name for name in (model, corpus) if name]
        phrases.append(" on ".join(names) or "no one model")
    return join_names(phrases, 12)


def restore(versions: Names, *, name: str | None = None, store: Location = "features", quiet: bool = False) -> None:
    """Bring back versions of models, texts or imported vectors that were set aside, with their results.

    The original files are not needed.

    Parameters
    ----------
    versions
        Their hashes, from the column `versions` of `Store.set_aside`.
    name
        Make a model of its own of that version, under this name. The current version then stays as it is.
    store, quiet
        As in `verify`.

    Examples
    --------
    >>> from probestore import api, open_store
    >>> plan = api.extract(model="albert=./bert", task="pos", language="swa")  # Sets the stored albert aside.
    >>> api.restore(open_store().set_aside()["versions"].iloc[0], name="first-albert")
    >>> "first-albert" in set(api.results("pos")["model"])
    True
    """
    with quietly(quiet):
        hashes = [str(version) for version in split_at_commas(versions)]
        maintenance.restore(open_for_writing(store, required=True), hashes, name)


@singular_or_plural
def copy(
    *,
    to: Location,
    store: Location = "features",
    model: Names | None = None,
    corpus: Names | None = None,
    language: Names | None = None,
    layer: Layers | None = None,
    vectors: bool = True,
    dry_run: bool = False,
    quiet: bool = False,
) -> None:
    """Copy part of a store, with its baselines and results. What is set aside is not copied.

    Parameters
    ----------
    to
        The store to copy into, new or not: a folder, or an address such as `s3://bucket/study` or
        `hf://datasets/owner/name`.
    store, quiet
        As in `verify`.
    model, corpus, language
        What to copy. By default, all.
    layer
        Take only these layers' vectors. The results of all layers are copied.
    vectors
        If false, leave out the vectors. The copy still gives every result, prediction and report.
    dry_run
        Only say how large the vectors are, and whose text the copy would hold.

    Examples
    --------
    >>> from probestore import api
    >>> api.copy(to="small", model="albert", language="swa", vectors=False)
    >>> set(api.results("pos", store="small")["model"])
    {'albert'}
    """
    layers = None if layer is None else parse_layers(layer)
    if layers and not vectors:
        raise ProbestoreError("--layers chooses among the vectors, so leave out either it or --no-vectors.")
    address = find_address(to)
    where = {"corpus": corpus, "model": model, "language": language}
    with quietly(quiet):
        part = maintenance.select_part(open_repository(store), layers if vectors else [], where)
        if address or dry_run:
            say(part.describe())
        if dry_run:
            return
        if address:
            maintenance.upload(part, address)
        else:
            maintenance.copy(part, require_local_folder(to))
