"""Finding analyses by name: the built-in ones, and those that other packages install.

Both are found when first asked for, so that nothing below `analysis/` imports it or names an analysis.
"""

import pkgutil
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any, Protocol

from probestore.common.errors import ProbestoreError, first_line
from probestore.common.messages import warn
from probestore.core.tasks import probing_tasks
from probestore.core.tasks.probing_tasks import Task
from probestore.declarations.declaration import Declaration

ENTRY_POINTS = "probestore.analyses"
ANY_UNIT = "any"
_BUILT_IN = "probestore.analysis.analyses"
# The first release let a user's task have these names, so such a task takes the built-in one's place.
YIELDING_NAMES = {"relation", "tree", "morphology", "similarity", "conditional", "erasure"}


@dataclass(frozen=True)
class Needs:
    """What `extract` must store for an analysis.

    Parameters
    ----------
    unit
        `word` or `sentence`, for vectors that need no labels. `any` takes those of the other analyses that are named
        or, if there are none, those that `extract` stores by default.
    task
        The name of a probing task, for its labelled examples and their baselines.
    layers
        Those to store whichever `--layers` are asked for.
    pooling
        One to store beside the usual ones, unless `--pooling` names any.
    """

    unit: str = ""
    task: str = ""
    layers: tuple[int, ...] = ()
    pooling: str = ""


class Named(Protocol):
    """The part of `probestore.Analysis` that a study uses."""

    @property
    def name(self) -> str: ...

    @property
    def command(self) -> str: ...

    @property
    def needs(self) -> Needs: ...

    @property
    def declaration(self) -> Declaration: ...


def is_analysis(value: Any) -> bool:
    """Whether it is an analysis, or the class of one."""
    base = import_module("probestore.analysis").Analysis
    return issubclass(value if isinstance(value, type) else type(value), base)


def available(own_tasks: Sequence[Task] = ()) -> dict[str, Named]:
    """Every analysis that can be named, with its default settings. `own_tasks` are a study's probing tasks."""
    probing = list({task.name: task for task in (*probing_tasks.BUILT_IN, *own_tasks)}.values())
    found = [analysis for kind in _built_in() for analysis in kind.offered(probing)]
    found += _plug_ins(tuple(sys.path))
    by_name: dict[str, Named] = {}
    for analysis in sorted(found, key=lambda analysis: analysis.position):
        by_name.setdefault(analysis.name, analysis)
    return by_name


def reserved_names() -> set[str]:
    """Those that no task of a user's can have, in lower case."""
    return {name.casefold() for name in available()} - YIELDING_NAMES


def built_in() -> list[Named]:
    found = [analysis for kind in _built_in() for analysis in kind.offered(probing_tasks.BUILT_IN)]
    return sorted(found, key=lambda analysis: analysis.position)


def is_built_in(analysis: object) -> bool:
    return type(analysis) in _built_in()


def declarations() -> dict[str, Declaration]:
    return {name: analysis.declaration for name, analysis in available().items()}


@cache
def _built_in() -> list[Any]:
    """The analysis that each file of `analysis/analyses/` defines."""
    names = [module.name for module in pkgutil.iter_modules(import_module(_BUILT_IN).__path__)]
    modules = [import_module(f"{_BUILT_IN}.{name}") for name in names]
    return [
        value
        for module in modules
        for value in vars(module).values()
        if isinstance(value, type) and value.__module__ == module.__name__ and is_analysis(value)
    ]


@lru_cache(maxsize=1)
def _plug_ins(search_path: tuple[str, ...]) -> list[Any]:
    """Looked for again when Python's `search_path` changes. One that is broken must not stop other work."""
    found, taken = [], {analysis.name.casefold() for analysis in built_in()}
    for entry in entry_points(group=ENTRY_POINTS):
        try:
            loaded = entry.load()
            if not is_analysis(loaded):
                raise ProbestoreError("it is no probestore.Analysis")
            analysis = loaded() if isinstance(loaded, type) else loaded
            if (name := analysis.declaration.name.casefold()) in taken:
                raise ProbestoreError(f"another analysis is named '{name}'")
        except Exception as error:  # Another package's code can raise anything.
            warn(f"The plug-in {entry.value} is left out: {first_line(error)}.")
            continue
        taken.add(name)
        found.append(analysis)
    return found
