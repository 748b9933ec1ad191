"""See what multilingual language models know about a language, layer by layer.

`open_store` reads a store. `probestore.api` has one call for each command, `probestore.analysis` what an analysis of
your own needs, and `probestore.reports.charts` one function for each figure.
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from probestore.common.errors import ProbestoreError

if TYPE_CHECKING:
    from pathlib import Path

    from probestore import api
    from probestore.analysis.base import Analysis
    from probestore.api.store import Store
    from probestore.core.settings.study import Study

__all__ = ["Analysis", "ProbestoreError", "Store", "Study", "api", "open_store"]

# These load when they are first used, so that `--help` does not wait for pandas.
_HOMES = {"Analysis": "analysis.base", "Store": "api.store", "Study": "core.settings.study"}


def __getattr__(name: str) -> Any:
    if name in ("api", "analysis"):
        return import_module(f"probestore.{name}")
    if name in _HOMES:
        return getattr(import_module(f"probestore.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'probestore' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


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
    from probestore.api.store import Store

    return Store(path)
