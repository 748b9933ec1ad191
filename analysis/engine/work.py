"""The one cell runner: compute the cells that the store lacks, and nothing else."""

import errno
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from probestore.common.errors import FOR_A_FULL_DISK, ProbestoreError
from probestore.store.records import Notes, Result

if TYPE_CHECKING:
    from probestore.analysis.engine.selection import Selection


@dataclass(frozen=True)
class Output:
    """What a cell holds."""

    tables: Mapping[str, pd.DataFrame]
    notes: Notes = field(default_factory=Notes)


Compute = Callable[[Path, Sequence[Result]], Iterable[Output]]


@dataclass(frozen=True)
class Work:
    """Cells that one task computes together, as they share what it loads.

    Parameters
    ----------
    cells
        All that it can fill.
    compute
        Takes the store's folder and those of the cells that are missing, and yields an `Output` for each.
        It travels to a worker, so it carries addresses, never arrays.
    needs
        Work whose cells it reads.
    memory
        Bytes at its peak.
    notice
        Something to tell the user before it starts.
    then
        Plans work that depends on what this gives. It gets a new `Selection`, once all that was planned has run.
    divisible
        Whether its cells take little longer apart than together. Then workers share out the last of such work.
    shares
        Work with equal keys runs one after another, and usually in one process, so that `leftovers` can serve it.
    leaves
        Bytes that it keeps in `leftovers`, where they stay beside later work.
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
        """Its own, after those of all that it needs."""
        for other in self.needs:
            yield from other.every_cell()
        yield from self.cells

    @property
    def name(self) -> str:
        cell = self.cells[0]
        place = cell.slot.without("seed").values
        return " ".join(
            [cell.task, *(f"layer {value}" if key == "layer" else str(value) for key, value in place.items())]
        )


@dataclass(frozen=True)
class Pending:
    work: Work
    cells: list[Result]
    needs: list[str]  # The keys of other pending work.
    again: bool  # Whether some of the cells are stored, and are to be replaced.


def pending(root: Path, wanted: Iterable[Work], force: bool = False) -> dict[str, Pending]:
    """The work that is left, by key, each after all that it needs. With `force`, all of it.

    A cell is also redone if one that it reads is, or has been since, so that scores always follow from the stored fits.
    """
    found: dict[str, Pending] = {}
    newest: dict[str, float] = {}  # For each work visited, when its last cell was written.

    def visit(work: Work) -> str:
        key = work.cells[0].address
        if key in newest:
            return key
        needs = [visit(other) for other in work.needs]
        waiting = [need for need in needs if need in found]
        read_at = max((newest[need] for need in needs), default=0)
        written = {cell.address: entry.written for cell in work.cells if (entry := cell.find(root))}
        newest[key] = max(written.values(), default=0)
        kept = set() if force or waiting else {address for address, time in written.items() if time >= read_at}
        if cells := [cell for cell in work.cells if cell.address not in kept]:
            found[key] = Pending(work, cells, waiting, again=len(kept) < len(written))
        return key

    for work in wanted:
        visit(work)
    return _with_sharers_in_a_row(found)


def _with_sharers_in_a_row(todo: Mapping[str, Pending]) -> dict[str, Pending]:
    """Work that needs no other can safely move forward."""
    rows: dict[Hashable, dict[str, Pending]] = {}
    for key, entry in todo.items():
        can_move = entry.work.shares is not None and not entry.needs
        rows.setdefault(("shares", entry.work.shares) if can_move else key, {})[key] = entry
    return {key: entry for row in rows.values() for key, entry in row.items()}


def fill(root: Path, compute: Compute, cells: Sequence[Result], again: bool) -> str | None:
    """Compute and store cells. Returns in words a failure that the user can mend; any other is raised."""
    from threadpoolctl import threadpool_limits

    try:
        # One thread, or sums would depend on the worker's size.
        with threadpool_limits(1):
            for cell, output in zip(cells, compute(root, cells), strict=True):
                cell.write(root, output.tables, output.notes, again=again)
    except ProbestoreError as error:
        return str(error)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        return f"The disk of {root} is full. {FOR_A_FULL_DISK}"
    return None


def run_here(root: Path, todo: Mapping[str, Pending]) -> Iterator[str | None]:
    """Run the work in this process, and yield the failure of each, or None."""
    failures: dict[str, str | None] = {}
    for key, entry in todo.items():
        earlier = next(filter(None, (failures[need] for need in entry.needs)), None)
        try:
            failures[key] = earlier or fill(root, entry.work.compute, entry.cells, entry.again)
        except Exception as error:
            error.add_note(f"This happened in {entry.work.name}. Finished work is kept.")
            raise
        yield failures[key]
