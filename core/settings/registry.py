"""Finding analyses by name: the built-in ones, and the plug-ins that other packages install.

A study (a run's settings) must know the analyses, but they live in `analysis/`, which `core/` may not import. So they
subclass `AnalysisBase`, and the package's `__init__.py` tells this module how to load the built-in ones.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any, ClassVar

from probestore.common.errors import ProbestoreError, summarise_error

if TYPE_CHECKING:  # `--help` loads this file, and must not wait for pandas.
    from probestore.core.tasks.probing_tasks import Task
    from probestore.declarations.declaration import Declaration

ENTRY_POINTS = "probestore.analyses"
ANY_UNIT = "any"
# Stored studies may have tasks of their own under these names, so such a task takes the built-in one's place.
_REPLACEABLE_NAMES = {
    "relation",
    "tree",
    "morphology",
    "similarity",
    "conditional",
    "erasure",
    "likelihood",
    "minimal-pairs",
    "steering",
}


@dataclass(frozen=True)
class Needs:
    """What `extract` must store for an analysis.

    Parameters
    ----------
    unit
        `word` or `sentence`, for vectors that need no labels. `any` takes the units of the other analyses that are
        named or, if there are none, those that `extract` stores by default.
    task
        The name of a probing task, for its labelled examples and their baselines.
    layers
        Layers to store, whichever `--layers` are asked for.
    pooling
        A pooling to store beside the usual ones, unless `--pooling` names any.

    Examples
    --------
    >>> from probestore.analysis import Needs
    >>> Needs(task="pos", layers=(0,))
    Needs(unit='', task='pos', layers=(0,), pooling='')
    """

    unit: str = ""
    task: str = ""
    layers: tuple[int, ...] = ()
    pooling: str = ""


class AnalysisBase:
    """The part of `probestore.Analysis` that a study uses. That class documents and implements each member."""

    command: ClassVar[str]
    position: ClassVar[int]

    @property
    def name(self) -> str:
        raise NotImplementedError

    @property
    def needs(self) -> Needs:
        raise NotImplementedError

    @property
    def declaration(self) -> Declaration:
        raise NotImplementedError


_load_built_in: Callable[[Sequence[Task]], Sequence[AnalysisBase]]


def set_built_in(load: Callable[[Sequence[Task]], Sequence[AnalysisBase]]) -> None:
    """Register the function that returns the built-in analyses, given a study's own probing tasks."""
    global _load_built_in
    _load_built_in = load


def is_analysis(value: Any) -> bool:
    """Tell whether a value is an analysis, or the class of one."""
    value_class = value if isinstance(value, type) else type(value)
    return issubclass(value_class, AnalysisBase)


def instantiate(analysis: Any) -> AnalysisBase:
    """Return an analysis object, given one or its class."""
    return analysis() if isinstance(analysis, type) else analysis


def available(user_tasks: Sequence[Task] = ()) -> dict[str, AnalysisBase]:
    """Return every analysis that can be named, with its default settings, in the order of the report's sections.

    Each of `user_tasks`, the probing tasks that a study declares, gives an analysis too.
    """
    analyses = [*_load_built_in(user_tasks), *_plug_ins(tuple(sys.path))]
    by_name: dict[str, AnalysisBase] = {}
    for analysis in sorted(analyses, key=lambda analysis: analysis.position):
        by_name.setdefault(analysis.name, analysis)
    return by_name


def reserved_names() -> set[str]:
    """Return the names that a user's task may not have, in lower case."""
    return {name.casefold() for name in available()} - _REPLACEABLE_NAMES


def is_built_in(analysis: object) -> bool:
    return type(analysis) in _built_in_classes()


def declarations() -> dict[str, Declaration]:
    """Return what each installed analysis declares about itself, by its name."""
    return {name: analysis.declaration for name, analysis in available().items()}


@cache
def _built_in_classes() -> set[type]:
    return {type(analysis) for analysis in _load_built_in(())}


@lru_cache(maxsize=1)
def _plug_ins(search_path: tuple[str, ...]) -> list[AnalysisBase]:
    """Load the installed plug-ins. A broken one is left out with a warning, so that it stops no other work.

    `search_path` is only the cache's key: plug-ins are looked for again when Python's path changes.
    """
    from importlib.metadata import entry_points

    from probestore.common.messages import warn

    plug_ins = []
    taken_names = {analysis.name.casefold() for analysis in _load_built_in(())}
    for entry_point in entry_points(group=ENTRY_POINTS):
        try:
            loaded = entry_point.load()
            if not is_analysis(loaded):
                raise ProbestoreError("it is not a probestore.Analysis")
            analysis = instantiate(loaded)
            name = analysis.declaration.name.casefold()
            if name in taken_names:
                raise ProbestoreError(f"another analysis is named '{name}'")
        except Exception as error:  # Another package's code can raise anything.
            warn(f"The plug-in {entry_point.value} is left out: {summarise_error(error)}.")
            continue
        taken_names.add(name)
        plug_ins.append(analysis)
    return plug_ins
