"""The one cell runner: compute the cells that the store lacks, and nothing else."""

import errno
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from probestore.errors import ProbestoreError, first_line
from probestore.store.cells import Cell

# A cell's tables, and notes about it.
Output = tuple[dict[str, pd.DataFrame], dict[str, Any]]


@dataclass(frozen=True)
class Work:
    """Cells that one task computes together, as they share what it loads.

    `compute(root, cells)` yields an output for each cell. It carries addresses, never arrays.
    """

    cells: tuple[Cell, ...]
    compute: Callable[[Path, Sequence[Cell]], Iterator[Output]]
    needs: tuple["Work", ...] = ()
    memory: int = 0  # Bytes at its peak.

    @property
    def name(self) -> str:
        cell = self.cells[0]
        place = (
            f"layer {value}" if key == "layer" else str(value) for key, value in cell.slot.items() if key != "seed"
        )
        return " ".join([cell.task, *place])


@dataclass(frozen=True)
class Pending:
    work: Work
    cells: list[Cell]
    needs: list[str]


def pending(root: Path, wanted: Iterable[Work]) -> dict[str, Pending]:
    """The work that is left, by key, each after all that it needs."""
    found: dict[str, Pending | None] = {}

    def visit(work: Work) -> str | None:
        key = work.cells[0].address
        if key not in found:
            needs = [need for other in work.needs if (need := visit(other))]
            cells = [cell for cell in work.cells if not cell.is_done(root)]
            found[key] = Pending(work, cells, needs) if cells else None
        return key if found[key] else None

    for work in wanted:
        visit(work)
    return {key: entry for key, entry in found.items() if entry}


def execute(root: Path, name: str, compute: Any, cells: Sequence[Cell], *earlier: str | None) -> str | None:
    """Compute and store cells. Returns a failure in words, so that one cell cannot stop the rest."""
    from threadpoolctl import threadpool_limits

    if failure := next(filter(None, earlier), None):
        return failure
    try:
        # One thread, or sums would depend on the worker's size.
        with threadpool_limits(1):
            for cell, (tables, notes) in zip(cells, compute(root, cells), strict=True):
                cell.write(root, tables, **notes)
    except ProbestoreError as error:
        return str(error)
    except Exception as error:  # A user's estimator can raise anything.
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return f"The disk of {root} is full. Free some space and repeat the command: finished work is kept."
        return f"{name} failed with {type(error).__name__}: {first_line(error)}."
    return None


def run_here(root: Path, wanted: Iterable[Work]) -> list[str]:
    """For work too light to start a cluster for. Returns what failed."""
    todo = pending(root, wanted).values()
    return list(filter(None, (execute(root, entry.work.name, entry.work.compute, entry.cells) for entry in todo)))
