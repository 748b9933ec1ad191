"""`Work`, the unit that an analysis plans, and the code that finds out which of it is left to do and runs that.

A *cell*, in the public names here, is one result: a set of tables, stored under a hash of all that determines them. So
a result that the store has under that address is finished, and only the others are computed.

The *store* is the folder of vectors and results. The *worker cache* holds values that one piece of work leaves in its
process for the next.
"""

import errno
import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from probestore.common.errors import FULL_DISK_REMEDY, ProbestoreError
from probestore.store.records import Notes, Result

if TYPE_CHECKING:
    from probestore.analysis.engine.selection import Selection


@dataclass(frozen=True)
class Output:
    """The contents of one result, ready to be stored. For a result with scores, `Analysis.output` makes it.

    Parameters
    ----------
    tables
        The result's tables, by name.
    notes
        Small facts about the result, which can be read without opening its tables.

    Examples
    --------
    >>> import pandas as pd
    >>> from probestore.analysis import Output
    >>> output = Output({"means": pd.DataFrame({"mean": [0.1, 0.2]})})
    >>> list(output.tables)
    ['means']
    """

    tables: Mapping[str, pd.DataFrame]
    notes: Notes = field(default_factory=Notes)


Compute = Callable[[Path, Sequence[Result]], Iterable[Output]]


@dataclass(frozen=True)
class Work:
    """Results that one task on a worker computes together, because they share what it loads.

    `Analysis.plan` returns these. A *cell* is one result, as `Analysis.cell` and `Analysis.cell_for` name it.

    Parameters
    ----------
    cells
        All the results that the work can give.
    compute
        A function that takes the store's folder and those of `cells` that are missing, and yields an `Output` for each.
        It is sent to a worker, so it should hold addresses, never arrays.
    needs
        Other work, whose results this reads. That runs first.
    memory
        The bytes that it takes at its peak.
    notice
        A message for the user, shown before the work starts.
    then
        A function that plans further work from these results, such as scoring the layer that proved best. It is called
        with a new `Selection`, once all the work that was first planned has run.
    divisible
        Whether its results take little longer one by one than together. Near the end of a run, such work is divided
        among the workers.
    shares
        Any hashable value that says what this work has in common with other work, such as the vectors that both read.
        Work with equal values runs in a row, and usually in one process, so that it can use the worker cache.
    leaves
        The bytes that it leaves in the worker cache, where they stay during later work.

    Examples
    --------
    >>> from functools import partial
    >>> from probestore import api
    >>> from probestore.analysis import Analysis, Work
    >>> class Width(Analysis):
    ...     def plan(self, selection):
    ...         for layer in selection.stored_layers(self.name, self.needs):
    ...             yield Work((self.cell_for(layer),), partial(self.compute, layer), memory=layer.memory)
    ...     def compute(self, layer, root, cells):
    ...         scores = {"width": layer.vectors("test").shape[1]}
    ...         yield self.output(cells[0], self.rows(layer, "test", scores))
    >>> tables = api.analyse(task=Width(), model="bert", language="eng", layers=[1], workers=0, quiet=True)
    >>> set(api.results("width")["metric"])
    {'width'}
    """

    cells: tuple[Result, ...]
    compute: Compute
    needs: tuple["Work", ...] = ()
    memory: int = 0
    notice: str = ""
    then: Callable[["Selection"], Iterable["Work"]] | None = None
    divisible: bool = False
    shares: Hashable = None
    leaves: int = 0

    def every_cell(self) -> Iterator[Result]:
        """Yield the results of all the work that this needs, and then its own."""
        for needed in self.needs:
            yield from needed.every_cell()
        yield from self.cells

    @property
    def name(self) -> str:
        """What messages call the work: its task, followed by its first result's model, layer and so on."""
        result = self.cells[0]
        parts = [result.task]
        for dimension, value in result.slot.without("seed").values.items():
            parts.append(f"layer {value}" if dimension == "layer" else str(value))
        return " ".join(parts)


@dataclass(frozen=True)
class Pending:
    """Work that has results left to compute.

    Attributes
    ----------
    work
        The work as it was planned.
    results
        Those of its results that are to be computed.
    needs
        The keys of the other pending work that must run first. A key is the address of a work's first result.
    overwrites
        Whether some of `results` are stored already, and are to be replaced.
    """

    work: Work
    results: list[Result]
    needs: list[str]
    overwrites: bool


def find_pending(root: Path, planned: Iterable[Work], force: bool = False) -> dict[str, Pending]:
    """Return the work that is left to do, by key, each after all the work that it needs.

    With `force`, all the planned work is returned. Otherwise a stored result is computed again only if a result that it
    reads is pending, or was written after it. So scores always follow from the stored predictions.
    """
    todo: dict[str, Pending] = {}
    last_written: dict[str, float] = {}  # For each work that has been visited, when its newest result was written.

    def visit(work: Work) -> str:
        """Add the work, and all that it needs, to `todo` unless it is finished. Return its key."""
        key = work.cells[0].address
        if key in last_written:
            return key
        needs = [visit(needed) for needed in work.needs]
        pending_needs = [need for need in needs if need in todo]
        written_at = _times_written(root, work.cells)
        last_written[key] = max(written_at.values(), default=0)

        up_to_date = set()
        if not force and not pending_needs:
            inputs_written_at = max((last_written[need] for need in needs), default=0)
            up_to_date = {address for address, time in written_at.items() if time >= inputs_written_at}
        results = [result for result in work.cells if result.address not in up_to_date]
        if results:
            todo[key] = Pending(work, results, pending_needs, overwrites=len(up_to_date) < len(written_at))
        return key

    for work in planned:
        visit(work)
    return _order_for_sharing(todo)


def _times_written(root: Path, results: Iterable[Result]) -> dict[str, float]:
    """Return, by address, when each of the results that are stored was written."""
    times = {}
    for result in results:
        entry = result.find(root)
        if entry:
            times[result.address] = entry.written
    return times


def _order_for_sharing(todo: Mapping[str, Pending]) -> dict[str, Pending]:
    """Return `todo` with work that has equal `shares` in a row. Only work that waits for no other can move forward."""
    batches: dict[Hashable, dict[str, Pending]] = {}
    for key, pending in todo.items():
        can_move = pending.work.shares is not None and not pending.needs
        batch_key = ("shares", pending.work.shares) if can_move else key
        batches.setdefault(batch_key, {})[key] = pending

    ordered: dict[str, Pending] = {}
    for batch in batches.values():
        ordered |= batch
    return ordered


@lru_cache(maxsize=1)
def _find_thread_pools(module_count: int) -> Any:
    """Return a controller of the thread pools of the loaded libraries, such as NumPy's BLAS.

    Searching the libraries is slow. `module_count` is only the cache's key, so that a new import repeats the search.
    """
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def compute_and_store(root: Path, compute: Compute, results: Sequence[Result], overwrite: bool) -> str | None:
    """Compute results and write them to the store.

    Return None, or the message of a failure that the user can mend. Any other failure is raised.
    """
    try:
        # With more than one thread, floating-point sums would depend on the number of cores.
        with _find_thread_pools(len(sys.modules)).limit(limits=1):
            for result, output in zip(results, compute(root, results), strict=True):
                result.write(root, output.tables, output.notes, again=overwrite)
    except ProbestoreError as error:
        return str(error)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        return f"The disk of {root} is full. {FULL_DISK_REMEDY}"
    return None


def first_failure(outcomes: Iterable[str | None]) -> str | None:
    """Return the first message among the outcomes of some work, or None if all of it succeeded."""
    for outcome in outcomes:
        if outcome:
            return outcome
    return None


def run_here(root: Path, todo: Mapping[str, Pending]) -> Iterator[str | None]:
    """Run each work in this process, and yield the message of its failure, or None.

    Work that needs some that failed is not run, and yields the same message.
    """
    outcomes: dict[str, str | None] = {}
    for key, pending in todo.items():
        outcome = first_failure(outcomes[need] for need in pending.needs)
        if outcome is None:
            try:
                outcome = compute_and_store(root, pending.work.compute, pending.results, pending.overwrites)
            except Exception as error:
                error.add_note(f"This happened in {pending.work.name}. Finished work is kept.")
                raise
        outcomes[key] = outcome
        yield outcome
