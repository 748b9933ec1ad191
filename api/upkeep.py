"""The calls that check a store, or change what it holds."""

import pandas as pd

from probestore.api.calls import folder
from probestore.keyword_types import Location, Names
from probestore.messages import quietly
from probestore.spellings import as_list, singular_or_plural
from probestore.studies.opening import open_index


def verify(*, store: Location = "features", quiet: bool = False) -> pd.DataFrame:
    """Read and check every file of a store. Damaged ones are cleared away, to be written again.

    Parameters
    ----------
    store
        The store's folder.
    quiet
        Show only warnings and errors.

    Returns
    -------
    pandas.DataFrame
        A row for each damaged or missing file: `path`, `problem`, and the command that is its `cure`.
    """
    from probestore.store import verification

    with quietly(quiet):
        return verification.verify(open_index(store))


@singular_or_plural
def remove(
    *,
    store: Location = "features",
    model: Names | None = None,
    corpus: Names | None = None,
    task: Names | None = None,
    quiet: bool = False,
) -> None:
    """Remove models or corpora, with their baselines and results, or only the results of some tasks.

    Parameters
    ----------
    store, quiet
        As in `verify`.
    model, corpus
        What to remove. Given both, those models on those corpora.
    task
        Remove only these tasks' results, with their fits, and keep the vectors.
    """
    from probestore.store import editing

    with quietly(quiet):
        if task is None:
            editing.remove(open_index(store), corpus=corpus, model=model)
        else:
            editing.remove_results(open_index(store), as_list(task), corpus=corpus, model=model)


@singular_or_plural
def copy(
    *,
    to: Location,
    store: Location = "features",
    model: Names | None = None,
    corpus: Names | None = None,
    language: Names | None = None,
    quiet: bool = False,
) -> None:
    """Copy part of a store, with its baselines and results.

    Parameters
    ----------
    to
        The store to copy into, new or not.
    store, quiet
        As in `verify`.
    model, corpus, language
        What to copy. By default, all.
    """
    from probestore.store import editing

    with quietly(quiet):
        editing.copy(open_index(store), folder(to), corpus=corpus, model=model, language=language)
