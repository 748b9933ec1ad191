"""See what multilingual language models know about a language, layer by layer.

`open_store` reads a store. `probestore.api` has one call for each command, and
`probestore.reports.charts` one for each figure.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from probestore.errors import ProbestoreError

if TYPE_CHECKING:
    from pathlib import Path

    from probestore.store.reader import Store

__all__ = ["ProbestoreError", "open_store"]


def open_store(path: str | Path = "features") -> Store:
    """Open a store for reading.

    Parameters
    ----------
    path
        The folder that `extract` wrote.

    Returns
    -------
    Store
        Its lookups accept short model names, and any unambiguous code or name of a language.
    """
    # Imported here so that `--help` does not wait for pandas.
    from probestore.store.reader import Store
    from probestore.studies.names import resolve

    return Store(path, resolve)
