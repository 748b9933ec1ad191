"""See what multilingual language models know about a language, layer by layer.

`open_store` reads a store. `probestore.api` has one call for each command, `probestore.analysis` what an analysis of
your own needs, and `probestore.reports.charts` one function for each figure.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from probestore.common.errors import ProbestoreError
from probestore.core.settings import registry

if TYPE_CHECKING:
    from collections.abc import Sequence
    from pathlib import Path

    from probestore import api
    from probestore.analysis.base import Analysis
    from probestore.api.store import Store
    from probestore.core.settings.study import Study
    from probestore.core.tasks.probing_tasks import Task

__all__ = ["Analysis", "ProbestoreError", "Store", "Study", "api", "open_store"]


def __getattr__(name: str) -> Any:
    """Import a public name when it is first used, so that `--help` does not wait for pandas."""
    if name in ("api", "Store"):
        import probestore.api.store

        return probestore.api if name == "api" else probestore.api.store.Store
    if name in ("analysis", "Analysis"):
        import probestore.analysis

        return probestore.analysis if name == "analysis" else probestore.analysis.Analysis
    if name == "Study":
        from probestore.core.settings.study import Study

        return Study
    raise AttributeError(f"module 'probestore' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__


def _load_built_in_analyses(user_tasks: Sequence[Task]) -> list[Analysis]:
    from probestore.analysis.analyses.built_in import built_in_analyses

    return built_in_analyses(user_tasks)


# The registry is in a lower layer than the analyses, so it cannot import them itself.
registry.set_built_in(_load_built_in_analyses)


def open_store(path: str | Path = "features") -> Store:
    """Open a store for reading.

    Parameters
    ----------
    path
        The folder that `extract` wrote, or an address that `copy` uploaded to, such as `s3://bucket/study`.

    Returns
    -------
    Store
        Its lookups accept short model names, and any unambiguous code or name of a language.

    Examples
    --------
    >>> import probestore
    >>> store = probestore.open_store("features")
    >>> store.words("bert", language="Swahili", split="test").dims
    ('layer', 'word', 'dim')
    """
    from probestore.api.store import Store

    return Store(path)
