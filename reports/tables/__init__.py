"""Results laid out for reading. A table is a DataFrame of text and of the cells in `reports/cells.py`."""

from probestore.reports.tables.comparisons import comparison
from probestore.reports.tables.coverage_tables import coverage_counts, seen_and_unseen
from probestore.reports.tables.grids import across_tasks, grid
from probestore.reports.tables.long_tables import detailed, listed, plain, summary

__all__ = [
    "across_tasks",
    "comparison",
    "coverage_counts",
    "detailed",
    "grid",
    "listed",
    "plain",
    "seen_and_unseen",
    "summary",
]
