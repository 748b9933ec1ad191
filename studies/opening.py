"""Opening a store with what it does not know itself: names of languages and models, and the installed analyses."""

from pathlib import Path

from probestore.store.index import Index
from probestore.store.reader import Reader
from probestore.studies import registry
from probestore.studies.names import resolve


def open_index(path: str | Path) -> Index:
    return Index(path, resolve, registry.declarations)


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
